//! Kernels of the user's own.

use std::fmt;

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::cancel;
use crate::error::Result;

/// A kernel of your own. Closures are kernels too.
///
/// ```
/// let quadratic = gramsvm::Kernel::custom(|x: &[f64], y: &[f64]| {
///     1.0 / (1.0 + x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f64>())
/// });
/// ```
pub trait KernelFunction: Send + Sync {
    /// The kernel value of two samples. It must be finite and symmetric.
    fn value(&self, x: &[f64], y: &[f64]) -> f64;

    /// Writes the value of each row of `x` with each row of `y`. The library asks for all values through this, so
    /// replace it if many are quicker to compute together, or if they can fail, with [`Error::Kernel`](crate::Error::Kernel).
    fn block(
        &self,
        x: ArrayView2<'_, f64>,
        y: ArrayView2<'_, f64>,
        mut out: ArrayViewMut2<'_, f64>,
    ) -> Result<()> {
        let x = x.as_standard_layout();
        let y = y.as_standard_layout();
        for (x, out) in x.rows().into_iter().zip(out.rows_mut()) {
            cancel::check()?;
            for (y, out) in y.rows().into_iter().zip(out) {
                *out = self.value(x.as_slice().unwrap_or_default(), y.as_slice().unwrap_or_default());
            }
        }
        Ok(())
    }

    /// The fewest rows that are worth a call of [`Self::block`].
    fn rows_per_block(&self) -> usize {
        1
    }
}

impl<F: Fn(&[f64], &[f64]) -> f64 + Send + Sync> KernelFunction for F {
    fn value(&self, x: &[f64], y: &[f64]) -> f64 {
        self(x, y)
    }
}

impl fmt::Debug for dyn KernelFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KernelFunction")
    }
}
