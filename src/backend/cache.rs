//! Keeps recent kernel columns where they are dear to compute. Results do not depend on what is kept.

use std::collections::HashMap;

use super::TrainingSet;
use super::rounding::fit_float32;
use crate::error::Result;
use crate::matrix::{KernelMatrix, Rounding};
use crate::numeric::simd::{Precision, Real, Values, vectorised};
use crate::threads;

/// Missing columns are computed this many values at a time: enough to share out, and only 8 MiB.
const BATCH_VALUES: usize = 1 << 20;
/// The rows of one task in a sum or a transposition.
const ROWS: usize = 512;
/// The rows whose support vectors' columns one of two problems can keep by default.
const MOST_PINNED: usize = 7000;

pub(super) struct Cached<'a> {
    set: &'a TrainingSet<'a>,
    focus: Vec<u32>,
    budget_bytes: usize,
    /// Many problems will come, over the same rows.
    is_reused: bool,
    /// Values are worth keeping even for one problem.
    is_dear: bool,
    /// The focus stays on all the rows, so that the columns outlast each problem.
    is_pinned: bool,
    /// That of the last block, and so of the rounds. Other products come once, and keep nothing.
    precision: Precision,
    single: Columns<f32>,
    double: Columns<f64>,
}

/// Columns over the rows in focus, each with the time of its last use.
#[derive(Default)]
struct Columns<T> {
    kept: HashMap<u32, (u64, Vec<T>)>,
    clock: u64,
    batch: Vec<T>,
}

impl<'a> Cached<'a> {
    pub fn new(set: &'a TrainingSet<'a>, budget_bytes: usize, is_reused: bool, is_dear: bool) -> Self {
        let (single, double) = Default::default();
        Self {
            set,
            focus: Vec::new(),
            budget_bytes,
            is_reused,
            is_dear,
            is_pinned: false,
            precision: set.lowest_safe_precision(),
            single,
            double,
        }
    }

    fn whole_product(
        &mut self,
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let (terms, budget) = ((columns, coefficients), self.budget_bytes);
        if precision == Precision::Single {
            self.double = Columns::default();
            return self.single.product(self.set, &self.focus, terms, budget);
        }
        self.single = Columns::default();
        self.double.product(self.set, &self.focus, terms, budget)
    }

    /// The positions of these rows in a pinned focus, if reading all its rows is cheaper than computing these.
    fn positions(&self, rows: &[u32], precision: Precision) -> Option<Vec<usize>> {
        let is_worth = precision == self.set.lowest_safe_precision()
            && rows.len() as f64 * self.set.cost() > 25.0 * self.focus.len() as f64;
        let mut focus = self.focus.iter().zip(0..);
        is_worth.then(|| {
            rows.iter().map(|row| focus.find(|&(sample, _)| sample == row).map(|(_, at)| at)).collect()
        })?
    }
}

impl KernelMatrix for Cached<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.precision = out.precision();
        match out {
            out if !self.is_dear => self.set.block(samples, out, stride),
            Values::Single(out) => self.single.block(self.set, &self.focus, samples, out, stride),
            Values::Double(out) => self.double.block(self.set, &self.focus, samples, out, stride),
        }
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        if !fit_float32(coefficients) {
            return self.set.product(rows, columns, coefficients, precision);
        }
        if !self.is_pinned && self.is_dear && precision == self.precision && rows == self.focus {
            return self.whole_product(columns, coefficients, precision);
        }
        let Some(positions) = self.is_pinned.then(|| self.positions(rows, precision)).flatten() else {
            return self.set.product(rows, columns, coefficients, precision);
        };
        let whole = self.whole_product(columns, coefficients, precision)?;
        Ok(positions.into_iter().map(|at| whole[at]).collect())
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Vec<f64> {
        self.set.precise_product(rows, columns, coefficients)
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.single.kept.clear();
        self.set.distrust_device()
    }

    fn set_active_rows(&mut self, rows: &[u32]) {
        if !self.is_pinned && rows != self.focus {
            self.is_pinned = self.is_reused && self.focus.is_empty() && rows.len() <= MOST_PINNED;
            self.focus = rows.to_vec();
            self.single.kept.clear();
            self.double.kept.clear();
        }
    }

    fn caches_columns(&self) -> bool {
        self.is_dear && !self.is_pinned
    }

    fn lowest_safe_precision(&self) -> Precision {
        self.set.lowest_safe_precision()
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.set.rounding(sample)
    }

    fn cost(&self) -> f64 {
        self.set.cost()
    }
}

impl<T: Real> Columns<T> {
    /// Reads what the kept columns and their mirror images hold, and computes the rest.
    fn block(
        &mut self,
        set: &TrainingSet<'_>,
        focus: &[u32],
        samples: &[u32],
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        let positions: Option<Vec<usize>> =
            samples.iter().map(|sample| focus.binary_search(sample).ok()).collect();
        let Some(positions) = positions else {
            return set.rectangle(samples, samples, T::values(out), stride);
        };
        let (kept, missing): (Vec<usize>, Vec<usize>) =
            (0..samples.len()).partition(|&at| self.kept.contains_key(&samples[at]));
        let fresh: Vec<u32> = missing.iter().map(|&at| samples[at]).collect();
        self.batch.resize(self.batch.len().max(fresh.len() * fresh.len()), T::zero());
        set.rectangle(&fresh, &fresh, T::values(&mut self.batch), fresh.len())?;
        threads::for_each(
            out.chunks_mut(stride).zip(samples),
            100.0 * (kept.len() * samples.len()) as f64,
            |(out, sample)| {
                if let Some((_, column)) = self.kept.get(sample) {
                    out.iter_mut().zip(&positions).for_each(|(out, &position)| *out = column[position]);
                }
            },
        );
        for (&row, computed) in missing.iter().zip(self.batch.chunks_exact(fresh.len().max(1))) {
            missing.iter().zip(computed).for_each(|(&column, &value)| out[row * stride + column] = value);
            kept.iter().for_each(|&column| out[row * stride + column] = out[column * stride + row]);
        }
        Ok(())
    }

    fn product(
        &mut self,
        set: &TrainingSet<'_>,
        rows: &[u32],
        terms: (&[u32], &[f64]),
        budget_bytes: usize,
    ) -> Result<Vec<f64>> {
        let (columns, coefficients) = terms;
        let missing = self.touch(columns);
        let mut admitted =
            self.make_room(missing.len(), budget_bytes / size_of::<T>() / rows.len().max(1), rows.len());
        let mut out = vec![0.0; rows.len()];
        let height = (BATCH_VALUES / missing.len().max(1)).max(ROWS);
        for (first, (rows, out)) in (0..).step_by(height).zip(rows.chunks(height).zip(out.chunks_mut(height)))
        {
            self.batch.resize(self.batch.len().max(rows.len() * missing.len()), T::zero());
            set.rectangle(rows, &missing, T::values(&mut self.batch), missing.len())?;

            let mut unkept = vec![T::zero(); (missing.len() - admitted.len()) * rows.len()];
            let fresh = admitted.iter_mut().map(|column| &mut column[first..][..rows.len()]);
            let mut fresh: Vec<&mut [T]> = fresh.chain(unkept.chunks_exact_mut(rows.len())).collect();
            transpose(&self.batch, &mut fresh);

            let mut fresh = fresh.iter();
            let source = |column| match self.kept.get(column) {
                Some((_, values)) => Some(&values[first..]),
                None => fresh.next().map(|values| &**values),
            };
            combine(&columns.iter().filter_map(source).collect::<Vec<_>>(), coefficients, out);
        }
        self.kept
            .extend(missing.into_iter().zip(admitted).map(|(column, values)| (column, (self.clock, values))));
        Ok(out)
    }

    /// Marks the kept ones of `columns` as in use, and returns the others.
    fn touch(&mut self, columns: &[u32]) -> Vec<u32> {
        self.clock += 1;
        let is_missing =
            |column: &u32| self.kept.get_mut(column).map(|(used, _)| *used = self.clock).is_none();
        columns.iter().copied().filter(is_missing).collect()
    }

    /// Buffers for up to `wanted` columns: new ones within `capacity`, then those longest out of use.
    fn make_room(&mut self, wanted: usize, capacity: usize, len: usize) -> Vec<Vec<T>> {
        let mut buffers: Vec<_> =
            (self.kept.len()..capacity).take(wanted).map(|_| vec![T::zero(); len]).collect();
        if buffers.len() < wanted {
            let mut idle: Vec<(u64, u32)> =
                self.kept.iter().map(|(&column, (used, _))| (*used, column)).collect();
            idle.retain(|&(used, _)| used < self.clock);
            idle.sort_unstable();
            idle.truncate(wanted - buffers.len());
            buffers.extend(
                idle.iter().filter_map(|(_, column)| self.kept.remove(column)).map(|(_, values)| values),
            );
        }
        buffers
    }
}

fn transpose<T: Real>(by_row: &[T], columns: &mut [&mut [T]]) {
    let (width, height) = (columns.len(), columns.first().map_or(0, |column| column.len()));
    threads::for_each(
        columns.chunks_mut(16).enumerate(),
        30.0 * (width * height) as f64,
        |(group, columns)| {
            for first in (0..height).step_by(64) {
                for (at, column) in columns.iter_mut().enumerate() {
                    let values = by_row[first * width + group * 16 + at..].iter().step_by(width);
                    column[first..height.min(first + 64)]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(to, &from)| *to = from);
                }
            }
        },
    );
}

/// Adds coefficient times column to `out`, four columns at a time.
fn combine<T: Real>(columns: &[&[T]], coefficients: &[f64], out: &mut [f64]) {
    let work = 8.0 * (columns.len() * out.len()) as f64;
    threads::for_each(out.chunks_mut(2 * ROWS).enumerate(), work, |(chunk, out)| {
        let span = chunk * 2 * ROWS..chunk * 2 * ROWS + out.len();
        vectorised(
            #[inline(always)]
            || {
                for (columns, coefficients) in columns.chunks(4).zip(coefficients.chunks(4)) {
                    let [a, b, c, d] = [0, 1, 2, 3].map(|at| &columns[at % columns.len()][span.clone()]);
                    let [p, q, r, s] =
                        [0, 1, 2, 3].map(|at| T::of(coefficients.get(at).copied().unwrap_or(0.0)));
                    for ((out, (&a, &b)), (&c, &d)) in
                        out.iter_mut().zip(a.iter().zip(b)).zip(c.iter().zip(d))
                    {
                        *out += ((p * a + q * b) + (r * c + s * d)).wide();
                    }
                }
            },
        );
    });
}
