//! Kernel matrices and their products, for those who want no SVM.

mod arrays;
mod float32;
mod matrix;
mod operator;
pub(crate) mod ridge;

pub(crate) use arrays::zeros;
pub use float32::Float32;
use matrix::{LazyMatrix, split_range};
use ndarray::{Array, Array2, ArrayBase, ArrayView2, ArrayViewMut2, Data, Dimension, s};
pub use operator::{KernelOperator, RidgeSolution};

use crate::backend::{Compute, Usage};
use crate::data::{Element, IntoSamples, Samples};
use crate::error::{Error, Result};
use crate::kernel::{Gamma, Kernel};
use crate::numeric::simd::Real;
use crate::tuning::cpu::GRAM_TILE;

/// Computes kernel matrices `K(X, Y)`, and their products with coefficients.
///
/// Results have the element type of `x`. Float32 is computed in float32 where that is accurate, and float64
/// in float64 on the CPU, unless [`Device::Gpu`](crate::Device::Gpu) asks for the GPU's float32.
/// [`Samples`] count as float64, however they are stored: wrap them in [`Float32`] for float32.
///
/// The kernel does not depend on the samples, so `K(X, Y)` is the transpose of `K(Y, X)`, and the matrices of
/// different samples can be compared. For that reason the default gamma, [`Gamma::Scale`], is `1 / features` here,
/// as in scikit-learn's pairwise kernels. [`Kernel::fitted_to`] takes it from samples of your choice.
///
/// ```
/// use gramsvm::{Gram, Kernel};
///
/// let x = ndarray::array![[0.0, 0.0], [1.0, 1.0]];
/// let gram = Gram::new(Kernel::rbf(0.5));
/// let k = gram.compute(&x, &x)?;
/// assert!((k[[0, 1]] - (-1.0f64).exp()).abs() < 1e-12);
/// let sums = gram.product(&x, &x, &ndarray::array![1.0, 1.0])?;
/// assert!((sums[0] - k.row(0).sum()).abs() < 1e-12);
/// # Ok::<(), gramsvm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Gram {
    kernel: Kernel,
    compute: Compute,
}

/// A rectangle of a kernel matrix.
#[derive(Debug)]
pub struct Tile<'a, T> {
    /// The row of `x` that it starts at.
    pub first_row: usize,
    /// The row of `y` that it starts at.
    pub first_column: usize,
    /// The kernel values.
    pub values: ArrayView2<'a, T>,
}

impl Gram {
    /// For this kernel, on the device `auto`.
    pub fn new(kernel: Kernel) -> Self {
        let kernel =
            if kernel.gamma() == Some(Gamma::Scale) { kernel.with_gamma(Gamma::Auto) } else { kernel };
        Self { kernel, compute: Compute::default() }
    }

    /// Chooses the device, or with a [`Compute`] also the adapter, the threads and the device memory.
    pub fn device(self, compute: impl Into<Compute>) -> Self {
        Self { compute: compute.into(), ..self }
    }

    /// The matrix, with a row for each row of `x` and a column for each row of `y`.
    pub fn compute<'a, 'b, X: IntoSamples<'a>>(
        &self,
        x: X,
        y: impl IntoSamples<'b>,
    ) -> Result<Array2<X::Element>> {
        let x = x.into_samples()?;
        let y = y.into_samples()?;
        let mut matrix = zeros(x.n_rows(), y.n_rows())?;
        self.compute_into(&x, &y, matrix.view_mut())?;
        Ok(matrix)
    }

    /// Writes the same matrix into a row-major array of yours. It returns the device that it used.
    /// Fresh memory can cost more than the kernel values do.
    pub fn compute_into<'a, 'b, T: Element>(
        &self,
        x: impl IntoSamples<'a>,
        y: impl IntoSamples<'b>,
        mut out: ArrayViewMut2<'_, T>,
    ) -> Result<Usage> {
        let matrix = self.lazy::<T>(x.into_samples()?, y.into_samples()?)?;
        let (n_rows, n_columns) = matrix.shape();
        let has_shape = out.dim() == matrix.shape();
        let Some(out) = out.as_slice_mut().filter(|_| has_shape) else {
            return Err(Error::Data(format!(
                "the output must be a row-major array of {n_rows} by {n_columns}"
            )));
        };
        matrix.write(out, n_columns)?;
        Ok(matrix.usage())
    }

    /// The same, with rows `stride` apart.
    pub(crate) fn write<T: Element>(
        &self,
        x: Samples<'_>,
        y: Samples<'_>,
        out: &mut [T],
        stride: usize,
    ) -> Result<Usage> {
        let matrix = self.lazy::<T>(x, y)?;
        matrix.write(out, stride)?;
        Ok(matrix.usage())
    }

    /// Hands every tile of the matrix to `visit`, so that the matrix need not fit in memory. If `x` and `y`
    /// are equal, each tile above the diagonal is computed once and handed over twice.
    pub fn for_each_tile<'a, 'b, X: IntoSamples<'a>, E: From<Error>>(
        &self,
        x: X,
        y: impl IntoSamples<'b>,
        visit: impl FnMut(Tile<'_, X::Element>) -> Result<(), E>,
    ) -> Result<Usage, E> {
        self.tiles(x.into_samples()?, y.into_samples()?, visit)
    }

    /// The same, in an element type of the caller's choice.
    pub(crate) fn tiles<T: Element, E: From<Error>>(
        &self,
        x: Samples<'_>,
        y: Samples<'_>,
        mut visit: impl FnMut(Tile<'_, T>) -> Result<(), E>,
    ) -> Result<Usage, E> {
        let matrix = self.lazy::<T>(x, y)?;
        let (n_rows, n_columns) = matrix.shape();
        let stride = GRAM_TILE.min(n_columns);
        let mut buffer = Array2::zeros((GRAM_TILE.min(n_rows), stride));
        for rows in split_range(0..n_rows, GRAM_TILE) {
            let first_column = if matrix.is_symmetric() { rows.start } else { 0 };
            for columns in split_range(first_column..n_columns, GRAM_TILE) {
                matrix.write_tile(
                    rows.clone(),
                    columns.clone(),
                    buffer.as_slice_mut().unwrap_or_default(),
                    stride,
                )?;
                let values = buffer.slice(s![..rows.len(), ..columns.len()]);
                visit(Tile { first_row: rows.start, first_column: columns.start, values })?;
                if matrix.is_symmetric() && rows != columns {
                    visit(Tile { first_row: columns.start, first_column: rows.start, values: values.t() })?;
                }
            }
        }
        Ok(matrix.usage())
    }

    /// The matrix times a vector, or times a matrix with a row for each row of `y`. The kernel matrix is never stored.
    pub fn product<'a, 'b, X: IntoSamples<'a>, D: Dimension>(
        &self,
        x: X,
        y: impl IntoSamples<'b>,
        coefficients: &ArrayBase<impl Data<Elem: Element>, D>,
    ) -> Result<Array<X::Element, D>> {
        self.product_with_usage(x, y, coefficients).map(|(sums, _)| sums)
    }

    /// The same product, and the device that computed it.
    pub fn product_with_usage<'a, 'b, X: IntoSamples<'a>, D: Dimension>(
        &self,
        x: X,
        y: impl IntoSamples<'b>,
        coefficients: &ArrayBase<impl Data<Elem: Element>, D>,
    ) -> Result<(Array<X::Element, D>, Usage)> {
        let matrix = self.lazy::<X::Element>(x.into_samples()?, y.into_samples()?)?;
        let operator = KernelOperator::new(matrix);
        Ok((operator.product(coefficients)?, operator.usage()))
    }

    /// The matrix as an operator, for many products and for solving.
    pub fn operator<'a, X: IntoSamples<'a>>(
        &self,
        x: X,
        y: impl IntoSamples<'a>,
    ) -> Result<KernelOperator<'a, X::Element>> {
        let precision = X::Element::PRECISION;
        LazyMatrix::new(&self.kernel, &self.compute, x.into_samples()?, y.into_samples()?, precision, true)
            .map(KernelOperator::new)
    }

    /// `K(x, y)`, for results of type `T`.
    fn lazy<'a, T: Element>(&self, x: Samples<'a>, y: Samples<'a>) -> Result<LazyMatrix<'a>> {
        LazyMatrix::new(&self.kernel, &self.compute, x, y, T::PRECISION, false)
    }
}
