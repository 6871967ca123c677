//! Asks a custom kernel for its values, a tile at a time.

use std::sync::Arc;

use ndarray::Array2;

use crate::data::Samples;
use crate::error::{Error, Result};
use crate::kernel::KernelFunction;
use crate::threads;
use crate::tuning::cpu::{CUSTOM_TILE_COLUMNS, CUSTOM_TILE_VALUES};

/// A custom kernel sees dense rows, and these take 128 MiB each.
const MAX_CUSTOM_FEATURES: usize = 1 << 24;

pub(crate) struct CustomKernel {
    function: Arc<dyn KernelFunction>,
    /// All zeros, and as long as the dense rows that the function sees.
    origin: Vec<f64>,
}

impl CustomKernel {
    pub fn new(function: Arc<dyn KernelFunction>, n_features: usize) -> Result<Self> {
        if n_features > MAX_CUSTOM_FEATURES {
            return Err(Error::TooLarge(format!(
                "a custom kernel takes at most {MAX_CUSTOM_FEATURES} features, not {n_features}"
            )));
        }
        Ok(Self { function, origin: vec![0.0; n_features] })
    }

    pub fn rows_per_block(&self) -> usize {
        self.function.rows_per_block().clamp(1, self.max_side())
    }

    /// The rows of a task, in a block of this shape.
    pub fn rows_per_task(&self, n_rows: usize, n_columns: usize) -> usize {
        let of_full_tile = CUSTOM_TILE_VALUES / n_columns.clamp(1, CUSTOM_TILE_COLUMNS);
        let of_even_share = n_rows.div_ceil(threads::available());
        of_full_tile.min(of_even_share).min(self.max_side()).max(self.rows_per_block())
    }

    /// Visits each value, with the positions of its row and its column.
    pub fn for_each_value(
        &self,
        (row_samples, rows): (&Samples<'_>, &[u32]),
        (column_samples, columns): (&Samples<'_>, &[u32]),
        mut visit: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let x = self.dense(row_samples, rows);
        let width = CUSTOM_TILE_COLUMNS.min(self.max_side());
        for (columns, first_column) in columns.chunks(width).zip((0..).step_by(width)) {
            let mut tile = Array2::zeros((rows.len(), columns.len()));
            self.function.block(x.view(), self.dense(column_samples, columns).view(), tile.view_mut())?;
            for (row, values) in tile.rows().into_iter().enumerate() {
                (first_column..).zip(values).for_each(|(column, &value)| visit(row, column, value));
            }
        }
        Ok(())
    }

    /// The most samples whose dense copy is no larger than a tile.
    fn max_side(&self) -> usize {
        (CUSTOM_TILE_VALUES / self.origin.len().max(1)).max(1)
    }

    fn dense(&self, samples: &Samples<'_>, rows: &[u32]) -> Array2<f64> {
        let mut dense = Array2::zeros((rows.len(), self.origin.len()));
        for (&row, mut out) in rows.iter().zip(dense.rows_mut()) {
            samples.row(row as usize).centred_into(&self.origin, out.as_slice_mut().unwrap_or_default());
        }
        dense
    }
}
