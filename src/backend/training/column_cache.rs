//! Kernel columns over one set of rows. When it is full, the least recently used column makes room.

use std::collections::HashMap;

use super::column_store::ColumnStore;
use super::direct::DirectMatrix;
use crate::error::Result;
use crate::numeric::simd::{Real, vectorised};
use crate::threads;
use crate::tuning::cpu::{
    BAND_VALUES, COPY_COST, GATHER_COST, MIN_BAND_ROWS, ROWS_PER_COPY_TASK, STREAM_COST, TRANSPOSE_COLUMNS,
    TRANSPOSE_ROWS,
};

/// Every call must give the same `cached_rows`, in ascending order, until [`Self::clear`].
#[derive(Default)]
pub struct ColumnCache<T> {
    by_sample: HashMap<u32, Column>,
    store: ColumnStore<T>,
    n_slots_used: usize,
    /// Counts the products.
    clock: u64,
    /// Holds freshly computed values, row by row.
    scratch: Vec<T>,
}

struct Column {
    last_used: u64,
    slot: usize,
}

impl<T: Real> ColumnCache<T> {
    pub fn clear(&mut self) {
        self.by_sample.clear();
        self.n_slots_used = 0;
    }

    /// Writes `K(samples, samples)`. It computes only the values whose row and column are both uncached.
    pub fn block(
        &mut self,
        matrix: DirectMatrix<'_>,
        cached_rows: &[u32],
        samples: &[u32],
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        let Some(positions) = positions_in(cached_rows, samples) else {
            return matrix.rectangle(samples, samples, T::values(out), stride);
        };
        let (hits, misses): (Vec<usize>, Vec<usize>) =
            (0..samples.len()).partition(|&row| self.by_sample.contains_key(&samples[row]));
        let missing: Vec<u32> = misses.iter().map(|&row| samples[row]).collect();
        self.compute_into_scratch(matrix, &missing, &missing)?;

        // By symmetry, a cached column gives a whole row.
        let work = GATHER_COST * (hits.len() * samples.len()) as f64;
        threads::for_each(out.chunks_mut(stride).zip(samples), work, |(out, sample)| {
            if let Some(column) = self.by_sample.get(sample) {
                let values = self.store.column(column.slot);
                out.iter_mut().zip(&positions).for_each(|(out, &position)| *out = values[position]);
            }
        });
        for (&row, computed) in misses.iter().zip(self.scratch.chunks_exact(missing.len().max(1))) {
            for (&column, &value) in misses.iter().zip(computed) {
                out[row * stride + column] = value;
            }
            for &column in &hits {
                out[row * stride + column] = out[column * stride + row];
            }
        }
        Ok(())
    }

    /// `K(cached_rows, columns) coefficients`. It keeps as many of the missing columns as the budget allows.
    pub fn product(
        &mut self,
        matrix: DirectMatrix<'_>,
        cached_rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        budget_bytes: usize,
    ) -> Result<Vec<f64>> {
        let missing = self.mark_used(columns);
        let capacity = self.store.arrange(cached_rows.len(), budget_bytes);
        // The first of the missing columns get these slots. The others last only for one band of rows.
        let slots = self.make_room(missing.len(), capacity);
        let (admitted, transient_columns) = missing.split_at(slots.len());

        let positions = positions_in(cached_rows, &missing);
        let mut out = vec![0.0; cached_rows.len()];
        let height = (BAND_VALUES / missing.len().max(1)).max(MIN_BAND_ROWS);
        for (band, (rows, out)) in cached_rows.chunks(height).zip(out.chunks_mut(height)).enumerate() {
            let first_row = band * height;
            let starts = self.fill_scratch(matrix, rows, &missing, positions.as_deref())?;

            let mut transient = vec![T::zero(); transient_columns.len() * rows.len()];
            let stored = self
                .store
                .columns_mut(&slots)
                .into_iter()
                .map(|values| &mut values[first_row..][..rows.len()]);
            transpose(
                &self.scratch,
                &starts,
                &mut Vec::from_iter(stored.chain(transient.chunks_exact_mut(rows.len()))),
            );

            let stored = slots.iter().map(|&slot| &self.store.column(slot)[first_row..]);
            let mut fresh = stored.chain(transient.chunks_exact(rows.len()));
            let band_of = |sample: &u32| match self.by_sample.get(sample) {
                Some(column) => Some(&self.store.column(column.slot)[first_row..]),
                None => fresh.next(),
            };
            let bands: Vec<&[T]> = columns.iter().filter_map(band_of).collect();
            add_columns(&bands, coefficients, out);
        }
        for (&sample, slot) in admitted.iter().zip(slots) {
            self.by_sample.insert(sample, Column { last_used: self.clock, slot });
        }
        Ok(out)
    }

    /// Puts `K(rows, columns)` in the scratch, and returns where each row starts. By symmetry, a row that is cached as a
    /// column is read from there, at the columns' `positions` among the cached rows.
    fn fill_scratch(
        &mut self,
        matrix: DirectMatrix<'_>,
        rows: &[u32],
        columns: &[u32],
        positions: Option<&[usize]>,
    ) -> Result<Vec<usize>> {
        let width = columns.len();
        if width == 0 {
            return Ok(Vec::new());
        }
        let slot_of = |row: &u32| positions.and(self.by_sample.get(row)).map(|column| column.slot);
        let slots: Vec<Option<usize>> = rows.iter().map(slot_of).collect();
        let (hits, misses): (Vec<usize>, Vec<usize>) = (0..rows.len()).partition(|&row| slots[row].is_some());
        self.scratch.resize(self.scratch.len().max(rows.len() * width), T::zero());
        self.compute_into_scratch(matrix, &Vec::from_iter(misses.iter().map(|&row| rows[row])), columns)?;

        let mirrored = self.scratch[misses.len() * width..].chunks_exact_mut(width);
        let work = GATHER_COST * (hits.len() * width) as f64;
        threads::for_each(mirrored.zip(Vec::from_iter(slots.into_iter().flatten())), work, |(out, slot)| {
            let values = self.store.column(slot);
            out.iter_mut().zip(positions.unwrap_or_default()).for_each(|(out, &at)| *out = values[at]);
        });
        let mut starts = vec![0; rows.len()];
        for (place, row) in misses.into_iter().chain(hits).enumerate() {
            starts[row] = place * width;
        }
        Ok(starts)
    }

    fn compute_into_scratch(
        &mut self,
        matrix: DirectMatrix<'_>,
        rows: &[u32],
        columns: &[u32],
    ) -> Result<()> {
        self.scratch.resize(self.scratch.len().max(rows.len() * columns.len()), T::zero());
        matrix.rectangle(rows, columns, T::values(&mut self.scratch), columns.len())
    }

    /// Marks the cached ones of `columns` as in use now, and returns the others.
    fn mark_used(&mut self, columns: &[u32]) -> Vec<u32> {
        self.clock += 1;
        let mut missing = Vec::new();
        for &sample in columns {
            match self.by_sample.get_mut(&sample) {
                Some(column) => column.last_used = self.clock,
                None => missing.push(sample),
            }
        }
        missing
    }

    /// Ascending slots for up to `n_wanted` columns: new ones within `capacity`, and then those of the least recently used
    /// columns. A column that is in use now is never evicted.
    fn make_room(&mut self, n_wanted: usize, capacity: usize) -> Vec<usize> {
        let n_new = capacity.saturating_sub(self.n_slots_used).min(n_wanted);
        let mut slots: Vec<usize> = (self.n_slots_used..self.n_slots_used + n_new).collect();
        self.n_slots_used += n_new;
        if n_new == n_wanted {
            return slots;
        }
        let mut idle: Vec<(u64, u32)> = self
            .by_sample
            .iter()
            .filter(|(_, column)| column.last_used < self.clock)
            .map(|(&sample, column)| (column.last_used, sample))
            .collect();
        idle.sort_unstable();
        for (_, sample) in idle.into_iter().take(n_wanted - n_new) {
            slots.extend(self.by_sample.remove(&sample).map(|column| column.slot));
        }
        slots.sort_unstable();
        slots
    }
}

fn positions_in(cached_rows: &[u32], samples: &[u32]) -> Option<Vec<usize>> {
    samples.iter().map(|sample| cached_rows.binary_search(sample).ok()).collect()
}

/// Copies a matrix, whose rows have these starts, into its columns.
fn transpose<T: Real>(by_row: &[T], starts: &[usize], columns: &mut [&mut [T]]) {
    let width = columns.len();
    let height = columns.first().map_or(0, |column| column.len());
    let work = COPY_COST * (width * height) as f64;
    threads::for_each(columns.chunks_mut(TRANSPOSE_ROWS).enumerate(), work, |(group, columns)| {
        for first_row in (0..height).step_by(TRANSPOSE_COLUMNS) {
            let end_row = height.min(first_row + TRANSPOSE_COLUMNS);
            for (offset, column) in columns.iter_mut().enumerate() {
                let values = &by_row[group * TRANSPOSE_ROWS + offset..];
                for (to, &start) in column[first_row..end_row].iter_mut().zip(&starts[first_row..end_row]) {
                    *to = values[start];
                }
            }
        }
    });
}

/// Adds coefficient times column to `out`, four columns at a time.
fn add_columns<T: Real>(columns: &[&[T]], coefficients: &[f64], out: &mut [f64]) {
    let work = STREAM_COST * (columns.len() * out.len()) as f64;
    threads::for_each(out.chunks_mut(ROWS_PER_COPY_TASK).enumerate(), work, |(chunk, out)| {
        let first_row = chunk * ROWS_PER_COPY_TASK;
        let rows = first_row..first_row + out.len();
        vectorised(
            #[inline(always)]
            || {
                for (columns, coefficients) in columns.chunks(4).zip(coefficients.chunks(4)) {
                    // A last group of under four repeats its columns, with coefficients of zero.
                    let [a, b, c, d] =
                        [0, 1, 2, 3].map(|index| &columns[index % columns.len()][rows.clone()]);
                    let [p, q, r, s] =
                        [0, 1, 2, 3].map(|index| T::of(coefficients.get(index).copied().unwrap_or(0.0)));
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
