//! A checked matrix of samples.

use std::borrow::Cow;
use std::ops::{Deref, Range};

use ndarray::{Array2, ArrayBase, ArrayView2, Data, Ix2};
use serde::{Deserialize, Serialize};
use sprs::{CsMat, CsMatBase, SpIndex};

use super::row::Row;
use super::sparse::{Csr, FeatureIndex};
use crate::error::{Error, Result};
use crate::numeric::simd::{Precision, Real, vectorised};
use crate::tuning::input::{MAX_SPARSE_DENSITY, MIN_INDEXED_FEATURES, MIN_SPARSE_FEATURES};

/// The most features that samples may have. Sparse samples pay nothing for the absent ones.
pub const MAX_FEATURES: usize = 1 << 31;
/// Rows are numbered in 32 bits, and regression has two variables for each.
const MAX_ROWS: usize = i32::MAX as usize;

/// A matrix of finite numbers with a row for each sample, dense or sparse.
///
/// Functions take anything that is [`IntoSamples`], so you rarely need to name this type.
#[derive(Clone, Debug, PartialEq)]
pub struct Samples<'a> {
    n_rows: usize,
    n_features: usize,
    non_zeros: usize,
    /// Whether the source, such as a LIBSVM file, states no width. Such samples match a model of any width.
    has_implicit_width: bool,
    storage: Storage<'a>,
}

/// Dense values are row-major.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Storage<'a> {
    Single(Cow<'a, [f32]>),
    Double(Cow<'a, [f64]>),
    #[expect(private_interfaces, reason = "only the sealed `Element` makes this type public")]
    Sparse(Cow<'a, Csr>),
}

/// `f32` or `f64`.
pub trait Element: Real {
    #[doc(hidden)]
    fn store(values: Cow<'_, [Self]>) -> Storage<'_>;
}

impl Element for f32 {
    fn store(values: Cow<'_, [f32]>) -> Storage<'_> {
        Storage::Single(values)
    }
}

impl Element for f64 {
    fn store(values: Cow<'_, [f64]>) -> Storage<'_> {
        Storage::Double(values)
    }
}

/// A reference to an ndarray matrix in any layout, to a sprs matrix, or to [`Samples`].
pub trait IntoSamples<'a> {
    /// The type of the values, which [`Gram`](crate::Gram) also returns.
    type Element: Element;

    /// Checks the values. A row-major array is borrowed, not copied.
    fn into_samples(self) -> Result<Samples<'a>>;
}

impl<'a, T: Element> IntoSamples<'a> for ArrayView2<'a, T> {
    type Element = T;

    fn into_samples(self) -> Result<Samples<'a>> {
        let values = match self.to_slice() {
            Some(values) => Cow::Borrowed(values),
            None => Cow::Owned(self.as_standard_layout().into_owned().into_raw_vec_and_offset().0),
        };
        Samples::new(self.dim(), T::store(values))
    }
}

impl<'a, S: Data<Elem: Element>> IntoSamples<'a> for &'a ArrayBase<S, Ix2> {
    type Element = S::Elem;

    fn into_samples(self) -> Result<Samples<'a>> {
        self.view().into_samples()
    }
}

impl<'a, T: Element + Default, I: SpIndex, P: SpIndex, A, B, C> IntoSamples<'a>
    for &CsMatBase<T, I, A, B, C, P>
where
    A: Deref<Target = [P]>,
    B: Deref<Target = [I]>,
    C: Deref<Target = [T]>,
{
    type Element = T;

    fn into_samples(self) -> Result<Samples<'a>> {
        if !self.is_csr() {
            return (&self.to_other_storage()).into_samples();
        }
        let mut csr = Csr::with_capacity(self.rows(), self.nnz());
        for row in self.outer_iterator() {
            row.iter().for_each(|(feature, value)| csr.push(feature, value.wide()));
            csr.end_row();
        }
        Samples::sparse(csr, self.cols())
    }
}

/// `Samples` does not carry its element type, so a [`Gram`](crate::Gram) of it is float64.
impl<'a> IntoSamples<'a> for &'a Samples<'_> {
    type Element = f64;

    fn into_samples(self) -> Result<Samples<'a>> {
        Ok(self.view())
    }
}

/// Owned samples give an operator that borrows nothing.
impl<'a> IntoSamples<'a> for Samples<'a> {
    type Element = f64;

    fn into_samples(self) -> Result<Self> {
        Ok(self)
    }
}

impl<'a> Samples<'a> {
    pub(crate) fn new((n_rows, n_features): (usize, usize), storage: Storage<'a>) -> Result<Self> {
        if n_rows > MAX_ROWS || n_features > MAX_FEATURES {
            return Err(Error::TooLarge(format!(
                "the samples are {n_rows} by {n_features}, and the limit is {MAX_ROWS} by {MAX_FEATURES}"
            )));
        }
        let Scan { non_zeros, is_finite } = storage.scan();
        let samples = Self { n_rows, n_features, non_zeros, has_implicit_width: false, storage };
        if !is_finite {
            samples.check_finite()?;
        }
        Ok(samples)
    }

    /// Names the first value that is not finite. It is slower than [`Storage::scan`], which only detects one.
    fn check_finite(&self) -> Result<()> {
        let Some((row, column, value)) = self.find(|value| !value.is_finite()) else { return Ok(()) };
        Err(Error::Data(format!(
            "the samples hold {value} at row {row}, column {column} (counted from 0), but every value must be finite"
        )))
    }

    /// The row, the column and the value of the first non-zero that `is_sought`.
    pub(crate) fn find(&self, is_sought: impl Fn(f64) -> bool) -> Option<(usize, usize, f64)> {
        (0..self.n_rows).find_map(|row| {
            let mut first = None;
            self.row(row).for_each(|column, value| {
                if first.is_none() && is_sought(value) {
                    first = Some((row, column, value));
                }
            });
            first
        })
    }

    pub(crate) fn sparse(csr: Csr, n_features: usize) -> Result<Self> {
        Self::new((csr.n_rows(), n_features), Storage::Sparse(Cow::Owned(csr)))
    }

    /// The number of samples.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// A copy of these rows, in this order.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn select(&self, rows: &[usize]) -> Samples<'static> {
        fn gather<T: Copy>(values: &[T], width: usize, rows: &[usize]) -> Cow<'static, [T]> {
            let slices: Vec<&[T]> = rows.iter().map(|row| &values[row * width..][..width]).collect();
            Cow::Owned(slices.concat())
        }
        let storage = match &self.storage {
            Storage::Single(values) => Storage::Single(gather(values, self.n_features, rows)),
            Storage::Double(values) => Storage::Double(gather(values, self.n_features, rows)),
            Storage::Sparse(_) => Storage::Sparse(Cow::Owned(self.to_csr(rows.iter().copied()))),
        };
        Samples { n_rows: rows.len(), non_zeros: storage.scan().non_zeros, storage, ..*self }
    }

    /// Samples that borrow nothing.
    pub fn into_owned(self) -> Samples<'static> {
        let storage = match self.storage {
            Storage::Single(values) => Storage::Single(Cow::Owned(values.into_owned())),
            Storage::Double(values) => Storage::Double(Cow::Owned(values.into_owned())),
            Storage::Sparse(csr) => Storage::Sparse(Cow::Owned(csr.into_owned())),
        };
        Samples { storage, ..self }
    }

    /// Whether only the non-zeros are stored.
    pub fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse(_))
    }

    /// A dense copy.
    pub fn to_dense(&self) -> Array2<f64> {
        let mut dense = Array2::zeros((self.n_rows, self.n_features));
        for row in 0..self.n_rows {
            self.row(row).for_each(|column, value| dense[[row, column]] = value);
        }
        dense
    }

    /// A sparse copy.
    pub fn to_sparse(&self) -> CsMat<f64> {
        let Csr { starts, features, values } = self.to_csr(0..self.n_rows);
        let features = features.into_iter().map(|feature| feature as usize).collect();
        CsMat::new((self.n_rows, self.n_features), starts, features, values)
    }

    /// The same samples, stored sparsely if they are [mostly zero](Self::mostly_zero).
    pub(crate) fn sparse_if_mostly_zero(self) -> Self {
        if self.is_sparse() || !self.mostly_zero() {
            return self;
        }
        Self { storage: Storage::Sparse(Cow::Owned(self.to_csr(0..self.n_rows))), ..self }
    }

    /// These rows and then the other's, at the greater of their widths.
    pub(crate) fn stack(&self, other: &Samples<'_>) -> Result<Samples<'static>> {
        let n_rows = self.n_rows + other.n_rows;
        let n_features = self.n_features.max(other.n_features);
        let is_same_width = self.n_features == other.n_features;
        let storage = match (&self.storage, &other.storage) {
            (Storage::Single(a), Storage::Single(b)) if is_same_width => {
                Storage::Single([&a[..], b].concat().into())
            }
            (Storage::Double(a), Storage::Double(b)) if is_same_width => {
                Storage::Double([&a[..], b].concat().into())
            }
            _ => {
                let mut csr = Csr::with_capacity(n_rows, self.non_zeros + other.non_zeros);
                self.append_to(&mut csr);
                other.append_to(&mut csr);
                Storage::Sparse(Cow::Owned(csr))
            }
        };
        Ok(Samples::new((n_rows, n_features), storage)?.dense_if_half_full())
    }

    fn append_to(&self, csr: &mut Csr) {
        match &self.storage {
            Storage::Sparse(own) => csr.append(own),
            _ => (0..self.n_rows).for_each(|row| csr.push_row(self.row(row))),
        }
    }

    /// The same samples, stored densely if at least half the values are not zero.
    pub(crate) fn dense_if_half_full(self) -> Self {
        if !self.is_sparse() || 2 * self.non_zeros < self.n_rows * self.n_features {
            return self;
        }
        let (values, _) = self.to_dense().into_raw_vec_and_offset();
        Self { storage: Storage::Double(Cow::Owned(values)), ..self }
    }

    pub(crate) fn view(&self) -> Samples<'_> {
        self.slice(0..self.n_rows)
    }

    /// Some neighbouring rows, borrowed where the storage allows.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Samples<'_> {
        let span = rows.start * self.n_features..rows.end * self.n_features;
        let is_whole = rows.len() == self.n_rows;
        let storage = match &self.storage {
            Storage::Single(values) => Storage::Single(Cow::Borrowed(&values[span])),
            Storage::Double(values) => Storage::Double(Cow::Borrowed(&values[span])),
            Storage::Sparse(csr) if is_whole => Storage::Sparse(Cow::Borrowed(csr)),
            Storage::Sparse(_) => Storage::Sparse(Cow::Owned(self.to_csr(rows.clone()))),
        };
        let non_zeros = if is_whole { self.non_zeros } else { storage.scan().non_zeros };
        Samples { n_rows: rows.len(), non_zeros, storage, ..*self }
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> Row<'_> {
        let span = row * self.n_features..(row + 1) * self.n_features;
        match &self.storage {
            Storage::Single(values) => Row::Single(&values[span]),
            Storage::Double(values) => Row::Double(&values[span]),
            Storage::Sparse(csr) => {
                let (features, values) = csr.entries(row);
                Row::Sparse(features, values)
            }
        }
    }

    /// The values row by row, if they are dense and of this type.
    pub(crate) fn dense_values<T: Real>(&self) -> Option<&[T]> {
        match (&self.storage, T::PRECISION) {
            (Storage::Single(values), Precision::Single) => Some(bytemuck::cast_slice(values)),
            (Storage::Double(values), Precision::Double) => Some(bytemuck::cast_slice(values)),
            _ => None,
        }
    }

    pub(crate) fn storage(&self) -> &Storage<'a> {
        &self.storage
    }

    pub(crate) fn non_zeros(&self) -> usize {
        self.non_zeros
    }

    pub(crate) fn with_implicit_width(self, has_implicit_width: bool) -> Self {
        Self { has_implicit_width, ..self }
    }

    pub(crate) fn has_implicit_width(&self) -> bool {
        self.has_implicit_width
    }

    /// Checks that these samples can meet others, called `whose`, of `n_features` columns.
    pub(crate) fn check_width(&self, n_features: usize, whose: &str) -> Result<()> {
        if self.has_implicit_width || self.n_features == n_features {
            return Ok(());
        }
        Err(Error::Data(format!(
            "the samples have {} features, but {whose} has {n_features}",
            self.n_features
        )))
    }

    /// Whether the sparse micro-kernel is the quicker one for these data, however they are stored.
    pub(crate) fn mostly_zero(&self) -> bool {
        is_mostly_zero(self.n_rows, self.n_features, self.non_zeros)
    }

    /// Numbers the features that these samples use, or all of them where that takes little more room.
    pub(crate) fn feature_index(&self) -> FeatureIndex {
        match &self.storage {
            Storage::Sparse(csr) if self.n_features > self.non_zeros.max(MIN_INDEXED_FEATURES) => {
                let mut features = csr.features.clone();
                features.sort_unstable();
                features.dedup();
                FeatureIndex::Only(features)
            }
            _ if self.n_rows == 0 => FeatureIndex::Only(Vec::new()),
            _ => FeatureIndex::All(self.n_features),
        }
    }

    fn to_csr(&self, rows: impl ExactSizeIterator<Item = usize>) -> Csr {
        let non_zeros_per_row = self.non_zeros.div_ceil(self.n_rows.max(1));
        let mut csr = Csr::with_capacity(rows.len(), non_zeros_per_row * rows.len());
        rows.for_each(|row| csr.push_row(self.row(row)));
        csr
    }
}

/// [`Samples::mostly_zero`], from the counts alone.
pub(crate) fn is_mostly_zero(n_rows: usize, n_features: usize, non_zeros: usize) -> bool {
    let most_non_zeros = MAX_SPARSE_DENSITY * n_rows as f64 * n_features as f64;
    n_features >= MIN_SPARSE_FEATURES && (non_zeros as f64) < most_non_zeros
}

/// What one pass over the stored values finds.
struct Scan {
    non_zeros: usize,
    is_finite: bool,
}

impl Storage<'_> {
    fn scan(&self) -> Scan {
        fn scan<T: Real>(values: &[T]) -> Scan {
            vectorised(
                #[inline(always)]
                || {
                    let mut scan = Scan { non_zeros: 0, is_finite: true };
                    // Counters of 32 bits vectorise best, and a chunk cannot overflow them.
                    for chunk in values.chunks(1 << 20) {
                        let mut non_zeros = 0u32;
                        let mut not_finite = 0u32;
                        for &value in chunk {
                            non_zeros += u32::from(value != T::zero());
                            not_finite += u32::from(!value.is_finite());
                        }
                        scan.non_zeros += non_zeros as usize;
                        scan.is_finite &= not_finite == 0;
                    }
                    scan
                },
            )
        }
        match self {
            Self::Single(values) => scan(values),
            Self::Double(values) => scan(values),
            Self::Sparse(csr) => scan(&csr.values),
        }
    }
}
