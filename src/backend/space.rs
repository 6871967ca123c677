//! How samples are laid out for a kernel, and how far rounding can move their kernel values.

use std::sync::Arc;

use super::gpu::Kept;
use super::pairwise::Pairwise;
use crate::data::{Csr, Row, Samples, Storage, Vocabulary, for_each_with};
use crate::error::{Error, Result};
use crate::kernel::{Formula, Kernel};
use crate::matrix::Rounding;
use crate::simd::{Precision, sum_over, vectorised};
use crate::threads;

/// Chosen by the kernel and the samples on its column side; the rows follow suit.
pub(crate) enum Space {
    Tiled(Tiled),
    Pairwise(Pairwise),
}

/// Kernel values are a formula of dot products, which the micro-kernels and shaders compute in tiles.
pub(crate) struct Tiled {
    pub formula: Formula,
    pub layout: Layout,
    /// What is subtracted from each feature. RBF values do not change by it, but their rounding does.
    pub centre: Vec<f64>,
    pub is_centred: bool,
    /// The multiply-adds that go into a typical dot product.
    depth: f64,
}

pub(crate) enum Layout {
    Dense,
    /// Features are renumbered by the vocabulary. Only those that are mostly non-zero are centred.
    Sparse {
        vocabulary: Vocabulary,
        centred: Vec<u32>,
    },
}

/// Samples, prepared for one space.
pub(crate) struct Operand<'a> {
    pub samples: Arc<Samples<'a>>,
    /// In a sparse layout, the renumbered and centred rows, unless the samples are those already.
    rearranged: Csr,
    /// Whether those hold only ones, and few enough in each row for a byte to count.
    pub is_binary: bool,
    /// Half of each centred row's squared length.
    pub half_norms: Vec<f64>,
    pub rounding: Vec<Rounding>,
    pub on_gpu: Kept,
}

/// Some rows of an operand.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub operand: &'a Operand<'a>,
    pub indices: &'a [u32],
}

/// Dense dot products add up runs of this many features, which rounds less than one long sum. `dense.wgsl` does too.
pub const DOT_RUN: usize = 128;
/// Rounding in the formula and in the sums of a product, in roundoffs.
const BASE_ERROR: f64 = 4.0;
/// Past this error, float64 dot products give way to plain differences.
const WORST_DOUBLE_ERROR: f64 = 1e-8;

impl Space {
    /// `kernel` must be resolved.
    pub fn new<'a>(
        kernel: &Kernel,
        columns: Arc<Samples<'a>>,
        is_training: bool,
    ) -> Result<(Self, Operand<'a>)> {
        let space = match (kernel, kernel.formula()) {
            (_, Some(formula)) => Self::Tiled(Tiled::new(formula, &columns, is_training)),
            (Kernel::Custom(function), _) => Self::Pairwise(Pairwise::custom(function.clone(), &columns)?),
            _ => Self::Pairwise(Pairwise::Precomputed),
        };
        let operand = space.adopt(columns)?;
        if let Some(Formula::Rbf { gamma }) = kernel.formula()
            && operand.worst_error() * Precision::Double.roundoff() > WORST_DOUBLE_ERROR
        {
            let space = Self::Pairwise(Pairwise::Rbf { gamma });
            return space.adopt(operand.samples).map(|operand| (space, operand));
        }
        Ok((space, operand))
    }

    pub fn adopt<'a>(&self, samples: Arc<Samples<'a>>) -> Result<Operand<'a>> {
        let (sparse, half_norms, rounding): (_, _, Vec<Rounding>) = match self {
            Self::Tiled(tiled) => {
                let (sparse, half_norms) = tiled.arrange(&samples);
                let rounding = half_norms.iter().map(|half| tiled.rounding(2.0 * half)).collect();
                (sparse, half_norms, rounding)
            }
            Self::Pairwise(pairwise) => {
                let scales = threads::map(0..samples.n_rows(), samples.non_zeros() as f64 * 30.0, |row| {
                    pairwise.scale(&samples, row)
                });
                let rounding = scales.into_iter().map(|scale| Rounding { error: BASE_ERROR * scale, scale });
                (Csr::with_capacity(0, 0), Vec::new(), rounding.collect())
            }
        };
        match rounding.iter().position(|row| !(row.error * row.scale).is_finite()) {
            Some(row) => Err(Error::Overflow { row }),
            None => Ok(Operand {
                is_binary: Operand::pick(&sparse, &samples).is_binary(),
                samples,
                rearranged: sparse,
                half_norms,
                rounding,
                on_gpu: Kept::default(),
            }),
        }
    }

    /// The price of a kernel value, in the dense micro-kernel's multiply-adds.
    pub fn cost(&self) -> f64 {
        match self {
            Self::Tiled(Tiled { layout: Layout::Dense, depth, .. }) => 10.0 + depth,
            Self::Tiled(Tiled { depth, .. }) => 10.0 + 2.5 * depth,
            Self::Pairwise(Pairwise::Precomputed) => 60.0,
            Self::Pairwise(_) => 2000.0,
        }
    }

    pub fn is_rbf(&self) -> bool {
        matches!(self, Self::Tiled(Tiled { formula: Formula::Rbf { .. }, .. }))
    }

    /// Whether float32 neither overflows on such a row nor loses all its digits, so that its error estimate holds.
    pub fn fits_single(&self, row: Rounding) -> bool {
        let Self::Tiled(Tiled { formula, .. }) = self else { return false };
        let (Formula::Polynomial { gamma, .. } | Formula::Rbf { gamma } | Formula::Sigmoid { gamma, .. }) =
            formula;
        (1e-15..1e15).contains(gamma)
            && row.scale < 1e10
            && row.error * Precision::Single.roundoff() < 0.01 * row.scale
    }

    pub fn coarsest(&self, operand: &Operand<'_>) -> Precision {
        if operand.rounding.iter().all(|&row| self.fits_single(row)) {
            Precision::Single
        } else {
            Precision::Double
        }
    }
}

impl Operand<'_> {
    /// The rows of a sparse layout.
    #[inline(always)]
    pub fn sparse(&self) -> &Csr {
        Self::pick(&self.rearranged, &self.samples)
    }

    #[inline(always)]
    fn pick<'a>(rearranged: &'a Csr, samples: &'a Samples<'_>) -> &'a Csr {
        match samples.storage() {
            Storage::Sparse(own) if rearranged.n_rows() == 0 => own,
            _ => rearranged,
        }
    }

    pub fn side<'a>(&'a self, indices: &'a [u32]) -> Side<'a> {
        Side { operand: self, indices }
    }

    pub fn all(&self) -> Vec<u32> {
        (0..self.samples.n_rows() as u32).collect()
    }

    /// In roundoffs, relative to the size that the row's values can have.
    pub fn worst_error(&self) -> f64 {
        self.rounding.iter().map(|row| row.error / row.scale).fold(0.0, f64::max)
    }
}

impl Tiled {
    fn new(formula: Formula, columns: &Samples<'_>, is_training: bool) -> Self {
        let (n_rows, is_rbf) = (columns.n_rows(), matches!(formula, Formula::Rbf { .. }));
        // Any centre near the data will do, so a thousand evenly spread rows are enough to find one.
        let probes =
            (0..n_rows).step_by(n_rows.div_ceil(1024).max(1)).filter(|_| is_rbf).map(|row| columns.row(row));
        let share = 1.0 / probes.clone().count() as f64;
        if !columns.mostly_zero() && n_rows > 0 {
            let mut centre = vec![0.0; columns.n_features()];
            probes.for_each(|row| row.add_to(share, &mut centre));
            // Rows are streamed many times in training, and long ones are dear to centre each time.
            let offset: f64 = centre.iter().map(|mean| mean * mean).sum();
            let is_centred = matches!(formula, Formula::Rbf { gamma } if !is_training || centre.len() < 48 || gamma * offset > 2.0);
            centre.iter_mut().for_each(|mean| *mean = if is_centred { *mean } else { 0.0 });
            return Self { formula, is_centred, layout: Layout::Dense, depth: centre.len() as f64, centre };
        }
        let vocabulary = columns.vocabulary();
        let (mut centre, mut filled) = (vec![0.0; vocabulary.len()], vec![0.0; vocabulary.len()]);
        for row in probes {
            row.for_each(|feature, value| {
                if let Some(at) = vocabulary.position(feature) {
                    centre[at] += share * value;
                    filled[at] += if value == 1.0 { 0.0 } else { share };
                }
            });
        }
        // A feature that is zero in a tenth of the rows has a mean within three deviations of zero.
        // Indicators have no offset to speak of either, and are quicker as they are.
        centre
            .iter_mut()
            .zip(filled)
            .for_each(|(mean, filled)| *mean = if filled > 0.9 { *mean } else { 0.0 });
        let centred = (0..centre.len())
            .filter(|&at| centre[at] != 0.0)
            .map(|at| vocabulary.feature(at) as u32)
            .collect();
        let depth = columns.non_zeros() as f64 / n_rows.max(1) as f64;
        Self { formula, is_centred: is_rbf, layout: Layout::Sparse { vocabulary, centred }, centre, depth }
    }

    /// Features that the columns lack add nothing to a dot product, so they count in the norms alone.
    fn arrange(&self, samples: &Samples<'_>) -> (Csr, Vec<f64>) {
        const ROWS: usize = 1024;
        let (n_rows, width) = (samples.n_rows(), self.centre.len());
        if let (Layout::Sparse { vocabulary: Vocabulary::All(_), centred }, Storage::Sparse(own)) =
            (&self.layout, samples.storage())
            && centred.is_empty()
            && samples.n_features() <= width
        {
            let half_norm =
                |row| own.entries(row).1.iter().fold(0.0, |norm, value| norm + value * value) / 2.0;
            return (Csr::with_capacity(0, 0), (0..n_rows).map(half_norm).collect());
        }
        let pieces = threads::map((0..n_rows).step_by(ROWS), 30.0 * samples.non_zeros() as f64, |first| {
            let rows = (first..n_rows.min(first + ROWS)).map(|row| samples.row(row));
            let (mut csr, mut half_norms) = (Csr::with_capacity(0, 0), Vec::with_capacity(ROWS));
            vectorised(
                #[inline(always)]
                || match &self.layout {
                    Layout::Dense => {
                        let mut centred = vec![0.0; width];
                        for row in rows {
                            row.centred_into(&self.centre, &mut centred);
                            let unseen =
                                if samples.n_features() > width { row.norm_from(width) } else { 0.0 };
                            half_norms.push((sum_over(&centred, &centred, |a, b| a * b) + unseen) / 2.0);
                        }
                    }
                    Layout::Sparse { vocabulary, centred } => {
                        for row in rows {
                            half_norms.push(self.compress(row, vocabulary, centred, &mut csr) / 2.0);
                        }
                    }
                },
            );
            (csr, half_norms)
        });
        let mut all = (
            Csr::with_capacity(0, pieces.iter().map(|(csr, _)| csr.values.len()).sum()),
            Vec::with_capacity(n_rows),
        );
        for (csr, half_norms) in pieces {
            all.0.append(&csr);
            all.1.extend(half_norms);
        }
        all
    }

    /// Appends the row to `csr`, and returns its squared length.
    #[inline(always)]
    fn compress(&self, row: Row<'_>, vocabulary: &Vocabulary, centred: &[u32], csr: &mut Csr) -> f64 {
        let mut norm = 0.0;
        for_each_with(
            row,
            centred,
            #[inline(always)]
            |feature, mut value| {
                if let Some(at) = vocabulary.position(feature) {
                    value -= self.centre[at];
                    csr.push(at, value);
                }
                norm += value * value;
            },
        );
        csr.end_row();
        norm
    }

    /// The roundings in a dot product add up like a random walk, to the size of the two lengths multiplied.
    fn rounding(&self, norm: f64) -> Rounding {
        let runs =
            if matches!(self.layout, Layout::Dense) { (self.depth / DOT_RUN as f64).max(1.0) } else { 1.0 };
        let walk = 1.0 + 0.3 * (self.depth / (runs * runs) + runs).sqrt();
        match self.formula {
            // A column much longer than the row is far from it, so its value and its error vanish together.
            Formula::Rbf { gamma } => Rounding { error: BASE_ERROR + 2.0 * gamma * norm * walk, scale: 1.0 },
            Formula::Polynomial { gamma, degree, coef0 } => {
                let scale = (gamma * norm + coef0.abs()).sqrt().powi(degree as i32);
                Rounding { error: (BASE_ERROR + f64::from(degree) * walk) * scale, scale }
            }
            Formula::Sigmoid { gamma, coef0 } => {
                let scale = (1.0 + gamma * norm + coef0.abs()).sqrt();
                Rounding { error: BASE_ERROR.max(walk) * scale, scale }
            }
        }
    }
}
