//! All that the solvers and the backends know of each other: [`KernelMatrix`] for the decomposition loop, and
//! [`LinearFeatures`] for the linear kernel's own solvers.

use crate::data::Row;
use crate::error::Result;
use crate::numeric::simd::{Precision, Values};
use crate::shards::Shards;
use crate::tuning::solver::WORK_BETWEEN_TIME_CHECKS;

/// How rounding reaches a sample's kernel values. `K(i, j)` is at most `scale(i) × scale(j)` in size.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Rounding {
    /// Asked for in float32, `K(i, j)` is typically off by `error(i) × scale(j)` roundoffs.
    pub error: f64,
    /// In float64 or better, it is never off by more than `worst_error(i) × scale(j)` roundoffs.
    pub worst_error: f64,
    pub scale: f64,
}

/// Up to this scale, kernel values and their squares fit in float32.
pub const LARGEST_SINGLE_SCALE: f64 = 1e9;

/// A sum of `m` terms in any order is off by at most `m` roundoffs of their sizes. No term of a float64 product may go
/// through more additions than this without compensation.
pub const LONGEST_DOUBLE_SUM: usize = 512;

/// The kernel matrix of the training samples, in batches. Samples are named by their rows.
pub trait KernelMatrix {
    /// Writes the square matrix of `samples`, with rows `stride` apart, in the precision of `out`.
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()>;

    /// The matrix at these columns, for a few rows at a time. `None` where that would be slow, which for up to
    /// [`LONGEST_DOUBLE_SUM`] columns depends on the matrix alone.
    fn at_columns<'m>(&'m self, _columns: &'m [u32]) -> Option<Box<dyn KernelRows + 'm>> {
        None
    }

    /// For each of `rows`, the sum over `columns` of coefficient times kernel value.
    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>>;

    /// The same over the rows of a working set. It must not wait for any device, which may be busy with a large product.
    fn small_product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        self.product(rows, columns, coefficients, precision)
    }

    /// The same sums in double-double arithmetic, each rounded once. A value costs some fifty times as much.
    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>>;

    /// Hears that a float32 product was off by more than rounding explains, and stops using the device that
    /// computed it. That is an error if the user insists on that device.
    fn distrust_device(&mut self) -> Result<()>;

    /// The neighbouring rows that a GPU computes in one task, and so may get wrong together. `None` on the CPU.
    fn rows_per_task(&self) -> Option<usize> {
        None
    }

    /// Shards on devices or on other machines, which can keep the gradient. Without them the solver keeps it, and
    /// calls [`Self::product`].
    fn shards(&mut self) -> Option<&mut dyn Shards> {
        None
    }

    /// The multiply-adds of a product that take a few tenths of a second. The solver looks at the clock that often.
    fn work_between_time_checks(&self) -> f64 {
        WORK_BETWEEN_TIME_CHECKS
    }

    /// The most columns of a float64 product that keeps within [`LONGEST_DOUBLE_SUM`].
    fn terms_per_double_product(&self) -> usize {
        LONGEST_DOUBLE_SUM
    }

    /// Announces that many products will be over these rows, which ascend.
    fn set_active_rows(&mut self, _rows: &[u32]) {}

    /// Whether columns over the active rows are cached, so that changing those rows has a price.
    fn caches_columns(&self) -> bool {
        false
    }

    /// The precision to start in. A row that needs more gets it either way.
    fn lowest_safe_precision(&self) -> Precision;

    fn rounding(&self, sample: u32) -> Rounding;

    /// Whether values fall with distance, and are cheap enough to tell each round which samples are near one.
    fn falls_with_distance(&self) -> bool {
        false
    }

    /// The price of one value, in multiply-adds.
    fn cost(&self) -> f64;

    /// The samples themselves, if the kernel is linear. This is the way to the second seam.
    fn features(&self) -> Option<&dyn LinearFeatures> {
        None
    }
}

/// Some columns of the kernel matrix, which are prepared only once.
pub trait KernelRows: Sync {
    /// Writes the values of these rows, `stride` apart, in the precision of `out`.
    fn write(&self, rows: &[u32], out: Values<'_>, stride: usize) -> Result<()>;
}

/// The samples `X` of a linear kernel, for solvers that work on `w = Xᵀβ` and need no kernel values.
pub trait LinearFeatures {
    fn n_features(&self) -> usize;

    /// Visits these samples' rows, each with its position among them.
    fn for_each_row(&self, samples: &[u32], visit: &mut dyn FnMut(usize, Row<'_>));

    /// `None` if rows are computed when they are needed, and so are dear one at a time.
    fn stored(&self) -> Option<&dyn StoredFeatures>;

    /// The price of a row's dot product, in multiply-adds.
    fn row_cost(&self) -> f64;

    /// `X vector`, over these samples.
    fn project(&self, samples: &[u32], vector: &[f64]) -> Vec<f64>;

    /// `Xᵀ factors`, over these samples.
    fn combine(&self, samples: &[u32], factors: &[f64]) -> Vec<f64>;
}

/// Samples that are in memory.
pub trait StoredFeatures: LinearFeatures {
    fn row(&self, sample: u32) -> Row<'_>;
}
