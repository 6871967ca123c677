//! Kernel matrices and their products, for those who want no SVM.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array, Array2, ArrayBase, ArrayView2, ArrayViewMut2, Data, Dimension, s};

use crate::backend::{Compute, Device, Engine, Expansion, KernelLayout, Part, PreparedSamples, Usage};
use crate::data::{Element, IntoSamples, Samples};
use crate::error::{Error, Result, require};
use crate::kernel::{Gamma, Kernel};
use crate::numeric::simd::{Precision, Real};
use crate::threads;

/// The side of a streamed tile, which then takes at most 32 MiB.
const TILE: usize = 2048;

/// Computes kernel matrices `K(X, Y)`, and their products with coefficients.
///
/// Results have the element type of `x`. Float32 is computed in float32 where that is accurate, and float64
/// in float64 on the CPU, unless [`Device::Gpu`] asks for the GPU's float32.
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
        let (x, y) = (x.into_samples()?, y.into_samples()?);
        let mut matrix = zeros((x.n_rows(), y.n_rows()))?;
        self.compute_into(&x, &y, matrix.view_mut()).map(|_| matrix)
    }

    /// Writes the same matrix into a row-major array of yours. It returns the device that it used.
    /// Fresh memory can cost more than the kernel values do.
    pub fn compute_into<'a, 'b, T: Element>(
        &self,
        x: impl IntoSamples<'a>,
        y: impl IntoSamples<'b>,
        mut out: ArrayViewMut2<'_, T>,
    ) -> Result<Usage> {
        let (job, given) = (Job::new(self, x.into_samples()?, y.into_samples()?, T::PRECISION)?, out.dim());
        let (n_rows, n_columns) = job.shape();
        let out = out.as_slice_mut().filter(|_| given == job.shape());
        let out = out.ok_or_else(|| {
            Error::Data(format!("the output must be a row-major array of {n_rows} by {n_columns}"))
        })?;
        job.write(out, n_columns)
    }

    /// The same, with rows `stride` apart.
    pub(crate) fn write<T: Element>(
        &self,
        [x, y]: [Samples<'_>; 2],
        out: &mut [T],
        stride: usize,
    ) -> Result<Usage> {
        Job::new(self, x, y, T::PRECISION)?.write(out, stride)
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

    pub(crate) fn tiles<T: Element, E: From<Error>>(
        &self,
        x: Samples<'_>,
        y: Samples<'_>,
        mut visit: impl FnMut(Tile<'_, T>) -> Result<(), E>,
    ) -> Result<Usage, E> {
        let job = Job::new(self, x, y, T::PRECISION)?;
        let ((n_rows, n_columns), is_symmetric) = (job.shape(), job.rows.is_none());
        let mut buffer = Array2::zeros((TILE.min(n_rows), TILE.min(n_columns)));
        for rows in spans(0, n_rows, TILE) {
            for columns in spans(if is_symmetric { rows.start } else { 0 }, n_columns, TILE) {
                let (stride, out) = (buffer.ncols(), buffer.as_slice_mut().unwrap_or_default());
                job.run(|| job.fill(rows.clone(), columns.clone(), out, stride))?;
                let values = buffer.slice(s![..rows.len(), ..columns.len()]);
                visit(Tile { first_row: rows.start, first_column: columns.start, values })?;
                if is_symmetric && rows != columns {
                    visit(Tile { first_row: columns.start, first_column: rows.start, values: values.t() })?;
                }
            }
        }
        Ok(job.engine.usage())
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
        let job = Job::new(self, x.into_samples()?, y.into_samples()?, X::Element::PRECISION)?;
        let ((n_rows, n_columns), mut shape) = (job.shape(), coefficients.raw_dim());
        if !matches!(*coefficients.shape(), [len] | [len, _] if len == n_columns) {
            let shape = coefficients.shape();
            return Err(Error::Data(format!(
                "the coefficients have the shape {shape:?}, but must be a vector or matrix with {n_columns} rows"
            )));
        }
        let by_output: Vec<f64> = coefficients.t().iter().map(|value| value.wide()).collect();
        if let Some(at) = by_output.iter().position(|value| !value.is_finite()) {
            return Err(Error::Data(format!(
                "the coefficients hold {} in row {} (counted from 0)",
                by_output[at],
                at % n_columns
            )));
        }
        let n_outputs = coefficients.shape().get(1).copied().unwrap_or(1);
        let expansion = Expansion::new(
            n_outputs,
            vec![Part::new(job.columns.all(), (0..n_outputs).collect(), by_output)],
        );
        let sums = job.run(|| {
            job.engine.product(
                &job.space,
                job.rows().subset(&job.rows().all()),
                &job.columns,
                &expansion,
                job.precision,
            )
        })?;
        shape[0] = n_rows;
        let sums: Vec<X::Element> = sums.into_iter().map(X::Element::of).collect();
        if let Some(at) = sums.iter().position(|sum| !sum.wide().is_finite()) {
            return Err(Error::Overflow { row: at / n_outputs });
        }
        Ok((
            Array::from_shape_vec(shape, sums).map_err(|cause| Error::TooLarge(cause.to_string()))?,
            job.engine.usage(),
        ))
    }
}

struct Job<'a> {
    space: KernelLayout,
    /// `None` if the rows are the columns.
    rows: Option<PreparedSamples<'a>>,
    columns: PreparedSamples<'a>,
    engine: Engine,
    precision: Precision,
}

impl<'a> Job<'a> {
    fn new(gram: &Gram, x: Samples<'a>, y: Samples<'a>, asked: Precision) -> Result<Self> {
        require(
            !matches!(gram.kernel, Kernel::Precomputed),
            "kernel",
            "precomputed",
            "one that can be computed",
        )?;
        gram.compute.check()?;
        x.check_width(y.n_features(), "y")?;
        let (space, rows, columns) =
            threads::run(gram.compute.threads, 30.0 * (x.non_zeros() + y.non_zeros()) as f64, || {
                let is_symmetric = x == y;
                let (space, columns) =
                    KernelLayout::new(&gram.kernel.fitted_to(&[&x, &y])?, Arc::new(y), false)?;
                let rows = if is_symmetric { None } else { Some(space.prepare(Arc::new(x))?) };
                Ok((space, rows, columns))
            })?;
        let is_single = (asked == Precision::Single || gram.compute.device == Device::Gpu)
            && rows
                .iter()
                .chain([&columns])
                .all(|operand| operand.lowest_safe_precision() == Precision::Single);
        let work = rows.as_ref().unwrap_or(&columns).rounding.len() as f64
            * columns.rounding.len() as f64
            * space.cost();
        let engine = Engine::new(&gram.compute, if is_single { work } else { 0.0 })?;
        Ok(Self {
            space,
            rows,
            columns,
            engine,
            precision: if is_single { Precision::Single } else { Precision::Double },
        })
    }

    fn rows(&self) -> &PreparedSamples<'a> {
        self.rows.as_ref().unwrap_or(&self.columns)
    }

    fn shape(&self) -> (usize, usize) {
        (self.rows().samples.n_rows(), self.columns.samples.n_rows())
    }

    fn run<R: Send>(&self, job: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        self.engine.run(self.shape().0 as f64 * self.shape().1 as f64 * self.space.cost(), job)
    }

    /// Writes the whole matrix, with its rows `stride` apart.
    fn write<T: Real>(&self, out: &mut [T], stride: usize) -> Result<Usage> {
        let (n_rows, n_columns) = self.shape();
        let mirrors = self.rows.is_none() && self.engine.worth_mirroring(self.space.cost());
        self.run(|| {
            if mirrors && stride == n_columns {
                self.fill_by_symmetry(out)
            } else {
                self.fill(0..n_rows, 0..n_columns, out, stride)
            }
        })?;
        Ok(self.engine.usage())
    }

    /// Writes a rectangle, with its rows `stride` apart.
    fn fill<T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        if T::PRECISION != self.precision {
            let convert = if self.precision == Precision::Single {
                Self::fill_through::<T, f32>
            } else {
                Self::fill_through::<T, f64>
            };
            return convert(self, rows, columns, out, stride);
        }
        let [rows, columns] = [rows, columns].map(|span| span.map(|at| at as u32).collect::<Vec<_>>());
        self.engine.block(
            &self.space,
            self.rows().subset(&rows),
            self.columns.subset(&columns),
            T::values(out),
            stride,
        )
    }

    /// The same, computed as `U` a band at a time.
    fn fill_through<T: Real, U: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        let width = columns.len().max(1);
        let mut band = vec![U::zero(); rows.len().min((TILE * TILE).div_ceil(width)) * width];
        for span in spans(rows.start, rows.end, (band.len() / width).max(1)) {
            self.fill(span.clone(), columns.clone(), &mut band, width)?;
            for (row, values) in span.zip(band.chunks_exact(width)).filter(|_| !columns.is_empty()) {
                for (out, value) in out[(row - rows.start) * stride..].iter_mut().zip(values) {
                    *out = Some(T::of(value.wide()))
                        .filter(|value| value.is_finite())
                        .ok_or(Error::Overflow { row })?;
                }
            }
        }
        Ok(())
    }

    /// Computes each band of columns down to the diagonal, and mirrors what lies above it.
    fn fill_by_symmetry<T: Real>(&self, out: &mut [T]) -> Result<()> {
        let size = self.shape().0;
        for band in spans(0, size, (size / 16).next_multiple_of(64).max(512)) {
            self.fill(0..band.end, band.clone(), &mut out[band.start..], size)?;
            let (above, own) = out[..band.end * size].split_at_mut(band.start * size);
            threads::for_each(
                own.chunks_mut(16 * size).zip(band.clone().step_by(16)),
                50.0 * (band.len() * band.start) as f64,
                |(rows, first)| {
                    for columns in spans(0, band.start, 64) {
                        for (row, out) in (first..).zip(rows.chunks_exact_mut(size)) {
                            columns.clone().for_each(|column| out[column] = above[column * size + row]);
                        }
                    }
                },
            );
        }
        Ok(())
    }
}

fn spans(start: usize, end: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (start..end).step_by(step).map(move |first| first..end.min(first + step))
}

/// A matrix of zeros, or an error if the system will not grant so much memory.
pub(crate) fn zeros<T: Element>((n_rows, n_columns): (usize, usize)) -> Result<Array2<T>> {
    let values = bytemuck::allocation::try_zeroed_vec(n_rows.saturating_mul(n_columns)).ok();
    let matrix = values.and_then(|values| Array2::from_shape_vec((n_rows, n_columns), values).ok());
    matrix
        .ok_or_else(|| Error::TooLarge(format!("a matrix of {n_rows} by {n_columns} does not fit in memory")))
}
