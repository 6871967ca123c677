//! A kernel matrix that is prepared once, for iterative methods.

use std::marker::PhantomData;

use ndarray::{Array, ArrayBase, Data, Dimension};

use super::arrays::{checked_columns, n_columns, to_array};
use super::matrix::LazyMatrix;
use super::ridge::{self, Limits, RidgeSystem, Solved};
use crate::backend::Usage;
use crate::data::{Element, checked_weights};
use crate::error::{Error, Result, require};
use crate::solver::{Monitor, Status};

/// `K(X, Y)`, from [`Gram::operator`](super::Gram::operator). Its samples are prepared once, and stay on the device.
/// Products have the element type `T`, which is that of `X`.
///
/// ```
/// use gramsvm::{Gram, Kernel};
/// use ndarray::array;
///
/// let x = array![[0.0], [1.0], [3.0]];
/// let y = array![1.0, 2.0, 0.0];
/// let operator = Gram::new(Kernel::Matern52 { gamma: 0.5.into() }).operator(&x, &x)?;
/// let c = operator.solve(&y, 0.1, 1e-9)?.coefficients;
/// let residual: ndarray::Array1<f64> = operator.product(&c)? + 0.1 * c - y;
/// assert!(residual.iter().all(|entry| entry.abs() < 1e-8));
/// # Ok::<(), gramsvm::Error>(())
/// ```
pub struct KernelOperator<'a, T = f64> {
    matrix: LazyMatrix<'a>,
    cache_bytes: Option<usize>,
    element: PhantomData<T>,
}

/// What [`KernelOperator::solve`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RidgeSolution<D: Dimension> {
    /// They have the shape of the targets.
    pub coefficients: Array<f64, D>,
    /// It has converged if `residual` is at most the tolerance.
    pub status: Status,
    /// The largest of any target's `‖b - (K + ridge I) c‖ / ‖b‖`, from a fresh product in float64.
    pub residual: f64,
    /// The products with the matrix, each of which serves all the targets.
    pub n_products: u64,
}

impl<'a, T: Element> KernelOperator<'a, T> {
    pub(super) fn new(matrix: LazyMatrix<'a>) -> Self {
        Self { matrix, cache_bytes: None, element: PhantomData }
    }

    /// Sets the most memory in which [`Self::solve`] may store a matrix whose values are dear. The default is that of
    /// [`Params::cache_bytes`](crate::Params::cache_bytes).
    #[must_use]
    pub fn cache_bytes(self, bytes: Option<usize>) -> Self {
        Self { cache_bytes: bytes, ..self }
    }

    /// The rows of `X` and of `Y`.
    pub fn shape(&self) -> (usize, usize) {
        self.matrix.shape()
    }

    /// The device, and all the work so far.
    pub fn usage(&self) -> Usage {
        self.matrix.usage()
    }

    /// The matrix times a vector or a matrix.
    pub fn product<D: Dimension>(
        &self,
        coefficients: &ArrayBase<impl Data<Elem: Element>, D>,
    ) -> Result<Array<T, D>> {
        let (n_rows, n_terms) = self.shape();
        let shape = coefficients.raw_dim();
        let by_output = checked_columns("coefficients", coefficients, n_terms)?;
        to_array(self.matrix.product(by_output, n_columns(&shape), self.matrix.precision())?, n_rows, shape)
    }

    /// The same for its transpose.
    pub fn transposed_product<D: Dimension>(
        &self,
        coefficients: &ArrayBase<impl Data<Elem: Element>, D>,
    ) -> Result<Array<T, D>> {
        let (n_terms, n_rows) = self.shape();
        let shape = coefficients.raw_dim();
        let by_output = checked_columns("coefficients", coefficients, n_terms)?;
        to_array(self.matrix.transposed_product(by_output, n_columns(&shape))?, n_rows, shape)
    }

    /// Solves `(K + ridge I) c = b` for a vector or matrix of targets `b`, to a relative residual of `tol`. `X` and `Y`
    /// must be equal.
    pub fn solve<D: Dimension>(
        &self,
        targets: &ArrayBase<impl Data<Elem: Element>, D>,
        ridge: f64,
        tol: f64,
    ) -> Result<RidgeSolution<D>> {
        self.solve_weighted(targets, None, ridge, tol)
    }

    /// The same with each row's ridge divided by its weight. The residual is weighted too.
    pub fn solve_weighted<D: Dimension>(
        &self,
        targets: &ArrayBase<impl Data<Elem: Element>, D>,
        weights: Option<&[f64]>,
        ridge: f64,
        tol: f64,
    ) -> Result<RidgeSolution<D>> {
        require((0.0..f64::INFINITY).contains(&ridge), "ridge", ridge, "finite and not negative")?;
        require(tol > 0.0 && tol.is_finite(), "tol", tol, "positive and finite")?;
        let (n_rows, _) = self.shape();
        let by_target = checked_columns("targets", targets, n_rows)?;
        let limits = Limits {
            tol,
            max_products: None,
            cache_bytes: self.cache_bytes,
            monitor: &Monitor::new(None, None),
        };
        let solved = self.solve_within(&by_target, &checked_weights(weights, n_rows)?, ridge, limits)?;
        let by_row = (0..n_rows).flat_map(|row| solved.coefficients.iter().map(move |column| column[row]));
        Ok(RidgeSolution {
            coefficients: to_array(by_row.collect(), n_rows, targets.raw_dim())?,
            status: solved.status,
            residual: solved.residual,
            n_products: solved.n_products,
        })
    }

    /// The targets come one after another.
    pub(crate) fn solve_within(
        &self,
        targets: &[f64],
        weights: &[f64],
        ridge: f64,
        limits: Limits<'_>,
    ) -> Result<Solved> {
        if !self.matrix.is_symmetric() || weights.is_empty() {
            return Err(Error::Data(
                "solving needs the kernel matrix of some samples with themselves".into(),
            ));
        }
        self.matrix.run(|| ridge::solve(RidgeSystem::new(&self.matrix, weights, ridge), targets, limits))
    }
}
