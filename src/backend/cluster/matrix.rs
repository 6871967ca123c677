//! The kernel matrix of samples on a cluster.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::messages::{Parcel, Request, Terms};
use super::rows::Rows;
use super::sample_cache::SampleCache;
use super::set::ClusterSet;
use super::shards::ClusterShards;
use super::transport::Turn;
use crate::data::Samples;
use crate::error::{Error, Result};
use crate::matrix::{KernelMatrix, Rounding};
use crate::numeric::double_double::{CompensatedSum, DoubleDouble};
use crate::numeric::simd::{Precision, Values};
use crate::shards::Shards;
use crate::tuning::cluster::{MAX_LOCAL_COLUMN_COST, SAMPLE_CACHE_BYTES};
use crate::tuning::solver::{LARGEST_WORKING_SET, WORK_BETWEEN_TIME_CHECKS};

/// The coordinator computes blocks, and products over few rows. For other products, the columns go to the workers.
pub(crate) struct ClusterMatrix<'a> {
    set: &'a ClusterSet<'a>,
    /// They hold the cache of samples.
    shards: ClusterShards<'a>,
    /// The rows of the last product that the coordinator computed, which the next is often over too.
    local_rows: Option<(Vec<u32>, Rows)>,
}

impl<'a> ClusterMatrix<'a> {
    /// It keeps at most `cache_bytes` of samples, or else those of a few working sets.
    pub fn new(set: &'a ClusterSet<'a>, cache_bytes: usize) -> Self {
        let n_affordable = cache_bytes.min(SAMPLE_CACHE_BYTES) / set.workers.bytes_per_row();
        let n_quicker_here = (MAX_LOCAL_COLUMN_COST / set.layout.cost()) as usize;
        let max_local_rows = n_quicker_here.min(n_affordable).max(LARGEST_WORKING_SET);
        let cache = SampleCache::new(&set.workers, n_affordable.max(LARGEST_WORKING_SET));
        let problem = set.n_matrices.fetch_add(1, Relaxed);
        Self {
            set,
            shards: ClusterShards::new(&set.workers, problem, cache, max_local_rows),
            local_rows: None,
        }
    }

    fn fetch_and_prepare(&mut self, rows: &[u32]) -> Result<Rows> {
        self.set.layout.prepare(Arc::new(self.shards.cache.get(rows)?))
    }

    fn local_product(
        &mut self,
        rows: &[u32],
        columns: Samples<'_>,
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let (rows, prepared) = match self.local_rows.take() {
            Some((last_rows, prepared)) if last_rows == rows => (last_rows, prepared),
            _ => (rows.to_vec(), self.fetch_and_prepare(rows)?),
        };
        let all = prepared.resident.all_indices();
        let sums = prepared.product(&self.set.engine, &all, columns, coefficients, precision);
        self.local_rows = Some((rows, prepared));
        sums
    }

    fn remote_product(&self, rows: &[u32], terms: Terms<'_>) -> Result<Vec<f64>> {
        let workers = &self.set.workers;
        let list = workers.placement.of_list(rows);
        let request = |worker| Request::Product {
            rows: workers.indices(&list.share(worker, rows)),
            terms: terms.clone(),
        };
        let shares: Vec<Vec<f64>> = workers.ask(list.holders(), Turn::InOrder, request)?;
        Ok(list.join(&shares))
    }
}

impl KernelMatrix for ClusterMatrix<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        match self.fetch_and_prepare(samples)?.block(&self.set.engine, out, stride) {
            Err(Error::Overflow { row }) => Err(Error::Overflow { row: samples[row] as usize }),
            other => other,
        }
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let slice = self.set.workers.rows_per_message();
        let mut totals = vec![0.0; rows.len()];
        for (columns, coefficients) in columns.chunks(slice).zip(coefficients.chunks(slice)) {
            let columns = self.shards.cache.get(columns)?;
            let sums = if rows.len() <= self.shards.max_local_rows {
                self.local_product(rows, columns, coefficients, precision)?
            } else {
                let coefficients = Cow::Borrowed(coefficients);
                self.remote_product(rows, Terms { columns: Parcel::of(&columns), coefficients, precision })?
            };
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        Ok(totals)
    }

    fn small_product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let columns = self.shards.cache.get(columns)?;
        let rows = self.fetch_and_prepare(rows)?;
        rows.product(&self.set.engine, &rows.resident.all_indices(), columns, coefficients, precision)
    }

    /// The rows are few and the columns many, so here the rows travel, and each worker sums over its own columns.
    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        let workers = &self.set.workers;
        let list = workers.placement.of_list(columns);
        let mut sums = Vec::with_capacity(rows.len());
        for rows in rows.chunks(workers.rows_per_message()) {
            let samples = self.shards.cache.get(rows)?;
            let request = |worker| Request::PreciseProduct {
                rows: Parcel::of(&samples),
                columns: workers.indices(&list.share(worker, columns)),
                coefficients: list.share(worker, coefficients),
            };
            let partial_sums: Vec<Vec<DoubleDouble>> = workers.ask(list.holders(), Turn::InOrder, request)?;
            for position in 0..rows.len() {
                let mut sum = CompensatedSum::default();
                partial_sums.iter().for_each(|of_worker| sum.add(of_worker[position]));
                sums.push(sum.total().high);
            }
        }
        Ok(sums)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.set.workers.ask_all::<()>(|_| Request::DistrustDevice).map(drop)
    }

    fn rows_per_task(&self) -> Option<usize> {
        self.set.rows_per_task
    }

    fn shards(&mut self) -> Option<&mut dyn Shards> {
        Some(&mut self.shards)
    }

    /// The workers share a large product, and longer slices of it take fewer trips.
    fn work_between_time_checks(&self) -> f64 {
        WORK_BETWEEN_TIME_CHECKS * self.set.workers.placement.n_workers() as f64
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.set.lowest_safe_precision
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.set.rounding[sample as usize]
    }

    fn cost(&self) -> f64 {
        self.set.layout.cost()
    }
}
