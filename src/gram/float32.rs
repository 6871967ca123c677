//! Asking for float32 results.

use crate::data::{IntoSamples, Samples};
use crate::error::Result;

/// Samples whose kernel matrices, products and Nyström features are float32, whatever their own element type.
/// Nothing is copied.
///
/// A [`Samples`] does not have its element type in its Rust type, so by itself it gives float64.
///
/// ```
/// use gramsvm::{Float32, Gram, IntoSamples, Kernel};
/// use ndarray::{Array2, array};
///
/// let x = array![[0.0f32, 0.0], [1.0, 1.0]];
/// let samples = x.view().into_samples()?;
/// let k: Array2<f32> = Gram::new(Kernel::rbf(0.5)).compute(Float32(&samples), &samples)?;
/// # Ok::<(), gramsvm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Float32<X>(pub X);

impl<'a, X: IntoSamples<'a>> IntoSamples<'a> for Float32<X> {
    type Element = f32;

    fn into_samples(self) -> Result<Samples<'a>> {
        self.0.into_samples()
    }
}
