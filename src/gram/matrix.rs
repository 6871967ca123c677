//! One kernel matrix, with its samples prepared and its device and precision chosen.

use std::ops::Range;
use std::sync::Arc;

use crate::backend::{
    CoefficientCache, Compute, Device, Engine, Expansion, GpuJob, KernelLayout, Operands, Part, Purpose,
    ResidentExpansion, ResidentSamples, Usage,
};
use crate::data::Samples;
use crate::error::{Error, Result, require};
use crate::kernel::Kernel;
use crate::numeric::simd::{Precision, Real, Values};
use crate::threads;
use crate::tuning::cpu::{
    COPY_COST, FORMULA_COST, GRAM_TILE, MIN_MIRROR_BAND, MIRROR_BANDS, MIRROR_COST, TRANSPOSE_COLUMNS,
    TRANSPOSE_ROWS,
};

/// An iterative method takes at least about this many products.
const PRODUCTS_OF_REUSED_MATRIX: f64 = 10.0;

/// `K(x, y)`. It stores no kernel values, and computes those that it is asked for.
pub struct LazyMatrix<'a> {
    layout: KernelLayout,
    /// `None` if the rows are the columns.
    rows: Option<ResidentSamples<'a>>,
    columns: ResidentSamples<'a>,
    /// In a reused matrix, the columns of its products with a vector, and those of its transpose's.
    on_gpu: Option<[CoefficientCache; 2]>,
    engine: Engine,
    /// What the values are computed in. They may be stored in either.
    precision: Precision,
    pub may_be_indefinite: bool,
    pub compute: Compute,
}

impl<'a> LazyMatrix<'a> {
    /// `result_precision` is that of the type that the results will have. A matrix that `is_reused` serves many products,
    /// of either precision.
    pub fn new(
        kernel: &Kernel,
        compute: &Compute,
        x: Samples<'a>,
        y: Samples<'a>,
        result_precision: Precision,
        is_reused: bool,
    ) -> Result<Self> {
        require(!matches!(kernel, Kernel::Precomputed), "kernel", "precomputed", "one that can be computed")?;
        compute.check()?;
        x.check_width(y.n_features(), "y")?;
        let n_values = x.n_rows() as f64 * y.n_rows() as f64;
        let purpose = if is_reused { Purpose::Iteration } else { Purpose::Evaluation };
        let preparation_work = COPY_COST * (x.non_zeros() + y.non_zeros()) as f64;
        let (layout, rows, columns) = threads::run(compute.threads, preparation_work, || {
            let is_symmetric = x == y;
            let kernel = kernel.fitted_to(&[&x, &y])?;
            let (layout, columns) = KernelLayout::new(&kernel, Arc::new(y), purpose)?;
            let rows = if is_symmetric { None } else { Some(layout.prepare(Arc::new(x))?) };
            Ok((layout, rows, columns))
        })?;

        let wants_single =
            result_precision == Precision::Single || compute.device_or_default()? == Device::Gpu;
        let allows_single =
            rows.iter().chain([&columns]).all(|samples| samples.lowest_safe_precision() == Precision::Single);
        let is_single = wants_single && allows_single;
        let gpu_job = match is_reused {
            true if allows_single => GpuJob::new(&layout, PRODUCTS_OF_REUSED_MATRIX * n_values),
            false if is_single => GpuJob::new(&layout, n_values),
            _ => GpuJob::default(),
        };
        Ok(Self {
            compute: compute.clone(),
            may_be_indefinite: kernel.may_be_indefinite(),
            layout,
            rows: rows.map(ResidentSamples::from),
            columns: columns.into(),
            on_gpu: is_reused.then(Default::default),
            engine: Engine::new(compute, gpu_job)?,
            precision: if is_single { Precision::Single } else { Precision::Double },
        })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.operands().rows.n_rows(), self.columns.n_rows())
    }

    pub fn is_symmetric(&self) -> bool {
        self.rows.is_none()
    }

    /// The precision that the results' type and the device ask for.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The lowest that a symmetric matrix's samples allow.
    pub fn lowest_safe_precision(&self) -> Precision {
        self.columns.lowest_safe_precision()
    }

    /// The cost of one value, which is none to speak of on a GPU.
    pub fn cost(&self) -> f64 {
        if self.engine.has_gpu() { FORMULA_COST } else { self.layout.cost() }
    }

    pub fn usage(&self) -> Usage {
        self.engine.usage()
    }

    /// Writes the whole matrix, with its rows `stride` apart.
    pub fn write<T: Real>(&self, out: &mut [T], stride: usize) -> Result<()> {
        let (n_rows, n_columns) = self.shape();
        if self.is_symmetric() && stride == n_columns && self.engine.worth_mirroring(self.layout.cost()) {
            self.run(|| self.fill_by_symmetry(out))
        } else {
            self.write_tile(0..n_rows, 0..n_columns, out, stride)
        }
    }

    /// Writes a rectangle, with its rows `stride` apart.
    pub fn write_tile<T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        self.run(|| self.fill(rows, columns, out, stride))
    }

    /// `K(rows, columns)` in float64, row by row.
    pub fn block(&self, rows: &[u32], columns: &[u32]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; rows.len() * columns.len()];
        self.engine.block(self.operands(), rows, columns, Values::Double(&mut values), columns.len())?;
        Ok(values)
    }

    /// The matrix times `coefficients`, which are given output by output. The result is row by row.
    pub fn product(
        &self,
        coefficients: Vec<f64>,
        n_outputs: usize,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        self.product_of(false, coefficients, n_outputs, precision)
    }

    /// The same for the transpose.
    pub fn transposed_product(&self, coefficients: Vec<f64>, n_outputs: usize) -> Result<Vec<f64>> {
        self.product_of(!self.is_symmetric(), coefficients, n_outputs, self.precision)
    }

    fn product_of(
        &self,
        is_transposed: bool,
        coefficients: Vec<f64>,
        n_outputs: usize,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let mut operands = self.operands();
        if is_transposed {
            std::mem::swap(&mut operands.rows, &mut operands.columns);
        }
        let part = Part::new(operands.columns.all_indices(), (0..n_outputs).collect(), coefficients);
        let expansion = Expansion::new(n_outputs, vec![part]);
        let terms = match &self.on_gpu {
            Some(caches) if n_outputs == 1 => {
                ResidentExpansion::over_resident_columns(expansion, &caches[usize::from(is_transposed)])
            }
            _ => ResidentExpansion::single_use(expansion),
        };
        self.run(|| match self.is_symmetric() {
            true => self.engine.symmetric_product(operands, &terms, precision),
            false => self.engine.product(operands, &operands.rows.all_indices(), &terms, precision),
        })
    }

    fn operands(&self) -> Operands<'_> {
        let rows = self.rows.as_ref().unwrap_or(&self.columns);
        Operands { layout: &self.layout, rows, columns: &self.columns }
    }

    /// Runs `body` on the threads that the whole matrix deserves.
    pub fn run<R: Send>(&self, body: impl FnOnce() -> Result<R> + Send) -> Result<R> {
        let (n_rows, n_columns) = self.shape();
        self.engine.run(n_rows as f64 * n_columns as f64 * self.layout.cost(), body)
    }

    /// [`Self::write_tile`], on the current threads.
    fn fill<T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        if T::PRECISION != self.precision {
            return match self.precision {
                Precision::Single => self.fill_and_convert::<f32, T>(rows, columns, out, stride),
                Precision::Double => self.fill_and_convert::<f64, T>(rows, columns, out, stride),
            };
        }
        let rows: Vec<u32> = rows.map(|row| row as u32).collect();
        let columns: Vec<u32> = columns.map(|column| column as u32).collect();
        self.engine.block(self.operands(), &rows, &columns, T::values(out), stride)
    }

    /// The same, computed as `Computed` a band of rows at a time.
    fn fill_and_convert<Computed: Real, T: Real>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        let width = columns.len();
        if width == 0 || rows.is_empty() {
            return Ok(());
        }
        let height = rows.len().min((GRAM_TILE * GRAM_TILE).div_ceil(width));
        let mut values = vec![Computed::zero(); height * width];
        for band in split_range(rows.clone(), height) {
            self.fill(band.clone(), columns.clone(), &mut values, width)?;
            for (row, values) in band.zip(values.chunks_exact(width)) {
                for (out, value) in out[(row - rows.start) * stride..].iter_mut().zip(values) {
                    let value = T::of(value.wide());
                    if !value.is_finite() {
                        return Err(Error::Overflow { row });
                    }
                    *out = value;
                }
            }
        }
        Ok(())
    }

    /// Computes each band of columns down to the diagonal, and mirrors what lies above it.
    fn fill_by_symmetry<T: Real>(&self, out: &mut [T]) -> Result<()> {
        let size = self.columns.n_rows();
        let width = (size / MIRROR_BANDS).next_multiple_of(TRANSPOSE_COLUMNS).max(MIN_MIRROR_BAND);
        for band in split_range(0..size, width) {
            self.fill(0..band.end, band.clone(), &mut out[band.start..], size)?;
            mirror(out, size, band);
        }
        Ok(())
    }
}

/// In a square matrix, fills the rows of `band` left of the diagonal block from the columns of `band` above it.
fn mirror<T: Real>(matrix: &mut [T], size: usize, band: Range<usize>) {
    let (above, band_rows) = matrix[..band.end * size].split_at_mut(band.start * size);
    let groups = band_rows.chunks_mut(TRANSPOSE_ROWS * size).zip(band.clone().step_by(TRANSPOSE_ROWS));
    let work = MIRROR_COST * (band.len() * band.start) as f64;
    threads::for_each(groups, work, |(rows, first_row)| {
        for columns in split_range(0..band.start, TRANSPOSE_COLUMNS) {
            for (row, out) in (first_row..).zip(rows.chunks_exact_mut(size)) {
                columns.clone().for_each(|column| out[column] = above[column * size + row]);
            }
        }
    });
}

/// Cuts a range into consecutive ones of `len`, of which the last may be shorter.
pub fn split_range(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(len).map(move |first| first..end.min(first + len))
}
