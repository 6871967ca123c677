//! The training samples on a cluster, prepared for one kernel.

use std::sync::atomic::AtomicU64;

use super::messages::{Parcel, Prepared, Request};
use super::rows::SharedLayout;
use super::workers::Workers;
use crate::backend::device::{Compute, Device, Usage};
use crate::backend::engine::Engine;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::matrix::Rounding;
use crate::numeric::simd::Precision;
use crate::tuning::cluster::LAYOUT_ROWS;

/// What all the problems of a fit on a cluster share.
pub(crate) struct ClusterSet<'a> {
    pub workers: Workers<'a>,
    /// The coordinator's own. Its work is too small for a GPU.
    pub engine: Engine,
    /// For each row, the first one on its worker that equals it.
    pub first_copies: Vec<u32>,
    pub(super) layout: SharedLayout,
    pub(super) rounding: Vec<Rounding>,
    pub(super) lowest_safe_precision: Precision,
    pub(super) rows_per_task: Option<usize>,
    /// It numbers the matrices, whose shards the workers must tell apart.
    pub(super) n_matrices: AtomicU64,
}

impl<'a> ClusterSet<'a> {
    /// `kernel` must be resolved.
    pub fn new(mut workers: Workers<'a>, kernel: &Kernel, threads: Option<usize>) -> Result<Self> {
        let n_rows = workers.n_rows();
        let evenly_spaced: Vec<u32> = (0..n_rows as u32).step_by(n_rows.div_ceil(LAYOUT_ROWS)).collect();
        let layout_rows = workers.fetch(&evenly_spaced)?;
        let layout = SharedLayout::new(kernel, &layout_rows)?;
        let kernel = serde_json::to_string(kernel).map_err(|cause| Error::Cluster(cause.to_string()))?;
        let prepared: Vec<Prepared> = workers.set_up(|| Request::Prepare {
            kernel: kernel.clone(),
            layout_rows: Parcel::of(&layout_rows),
            n_training_rows: n_rows,
        })?;

        let placement = &workers.placement;
        let max_terms = prepared.iter().map(|share| share.max_terms).max().unwrap_or(0);
        let rounding: Vec<Vec<Rounding>> =
            prepared.iter().map(|share| rounding_for(share, max_terms)).collect();
        let mut first_copies = Vec::new();
        for (worker, share) in prepared.iter().enumerate() {
            let rows = placement.items_of(worker);
            first_copies.push(Vec::from_iter(share.first_copies.iter().map(|&first| rows[first as usize])));
        }
        Ok(Self {
            engine: Engine::new(&Compute { threads, ..Device::Cpu.into() }, Default::default())?,
            first_copies: placement.join(&first_copies),
            layout,
            rounding: placement.join(&rounding),
            lowest_safe_precision: precision_of_most_rows(&prepared, n_rows),
            rows_per_task: prepared.iter().filter_map(|share| share.rows_per_task).min(),
            n_matrices: AtomicU64::new(0),
            workers,
        })
    }

    /// The work of the whole matrix, as a rough size of a fit.
    pub fn work(&self) -> f64 {
        (self.workers.n_rows() as f64).powi(2) * self.layout.cost()
    }

    /// The work of all the machines, less that of any lost worker. The waits and bytes are the coordinator's own.
    pub fn usage(&self) -> Result<Usage> {
        let mut total = self.engine.usage();
        for usage in self.workers.ask_all::<Usage>(|_| Request::Usage)? {
            total.add(&usage);
        }
        let Usage { waits, round_bytes, bytes_uploaded, bytes_downloaded, .. } = *self.workers.lock_traffic();
        Ok(Usage { waits, round_bytes, bytes_uploaded, bytes_downloaded, ..total })
    }
}

/// A worker's worst errors allow for its own longest sparse row, but a column from elsewhere may have `max_terms`.
/// No worst error of the rounding model grows faster than `terms + 2`.
fn rounding_for(share: &Prepared, max_terms: usize) -> Vec<Rounding> {
    let growth = (max_terms + 2) as f64 / (share.max_terms + 2) as f64;
    share.rounding.iter().map(|&row| Rounding { worst_error: growth * row.worst_error, ..row }).collect()
}

/// Float32, if the workers that it suits hold half the rows. The other rows get what they need either way.
fn precision_of_most_rows(prepared: &[Prepared], n_rows: usize) -> Precision {
    let in_float32 = prepared.iter().filter(|share| share.lowest_safe_precision == Precision::Single);
    let n_in_float32: usize = in_float32.map(|share| share.rounding.len()).sum();
    if 2 * n_in_float32 >= n_rows { Precision::Single } else { Precision::Double }
}
