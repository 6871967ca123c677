//! How samples are laid out for a kernel.

use std::sync::Arc;

use super::gpu::Kept;
use super::pairwise::Pairwise;
use super::rounding::{self, Method};
use crate::data::{Csr, FeatureIndex, Row, Samples, Storage, for_each_with};
use crate::error::{Error, Result};
use crate::kernel::{Formula, Kernel};
use crate::matrix::Rounding;
use crate::numeric::simd::{Precision, sum_over, vectorised};
use crate::threads;

/// Chosen by the kernel and the samples on its column side; the rows follow suit.
pub(crate) enum KernelLayout {
    DotProductKernel(DotProductKernel),
    Pairwise(Pairwise),
}

/// Kernel values are a formula of dot products, which the micro-kernels and shaders compute in tiles.
pub(crate) struct DotProductKernel {
    pub formula: Formula,
    pub layout: Layout,
    /// What is subtracted from each feature. RBF values do not change by it, but their rounding does.
    pub centre: Vec<f64>,
    pub is_centred: bool,
    /// The multiply-adds that go into a typical dot product.
    pub depth: f64,
}

pub(crate) enum Layout {
    Dense,
    /// Features are renumbered by the vocabulary. Only those that are mostly non-zero are centred.
    Sparse {
        feature_index: FeatureIndex,
        centred: Vec<u32>,
    },
}

/// Samples, prepared for one space.
pub(crate) struct PreparedSamples<'a> {
    pub samples: Arc<Samples<'a>>,
    /// In a sparse layout, the renumbered and centred rows, unless the samples are those already.
    rearranged: Csr,
    /// Whether those hold only ones, and few enough in each row for a byte to count.
    pub is_binary: bool,
    /// Half of each centred row's squared length.
    pub half_norms: Vec<f64>,
    pub rounding: Vec<Rounding>,
    /// For each row, the cheapest method that computes its kernel values well enough. And the dearest of those.
    pub methods: Vec<Method>,
    pub dearest_method: Method,
    pub on_gpu: Kept,
}

/// Some rows of an operand.
#[derive(Clone, Copy)]
pub(crate) struct RowSubset<'a> {
    pub operand: &'a PreparedSamples<'a>,
    pub indices: &'a [u32],
}

/// Dense dot products add up runs of this many features, which rounds less than one long sum. `dense.wgsl` does too.
pub const DOT_RUN: usize = 128;

impl KernelLayout {
    /// `kernel` must be resolved.
    pub fn new<'a>(
        kernel: &Kernel,
        columns: Arc<Samples<'a>>,
        is_training: bool,
    ) -> Result<(Self, PreparedSamples<'a>)> {
        let space = match (kernel, kernel.formula()) {
            (_, Some(formula)) => {
                Self::DotProductKernel(DotProductKernel::new(formula, &columns, is_training))
            }
            (Kernel::Custom(function), _) => Self::Pairwise(Pairwise::custom(function.clone(), &columns)?),
            _ => Self::Pairwise(Pairwise::Precomputed),
        };
        let operand = space.prepare(columns)?;
        if let Some(Formula::Rbf { gamma }) = kernel.formula()
            && operand.usual_method() == Method::Differences
        {
            let space = Self::Pairwise(Pairwise::Rbf { gamma });
            return space.prepare(operand.samples).map(|operand| (space, operand));
        }
        Ok((space, operand))
    }

    pub fn prepare<'a>(&self, samples: Arc<Samples<'a>>) -> Result<PreparedSamples<'a>> {
        let (rearranged, half_norms) = match self {
            Self::DotProductKernel(tiled) => tiled.arrange(&samples),
            Self::Pairwise(_) => (Csr::with_capacity(0, 0), Vec::new()),
        };
        let sparse = PreparedSamples::pick(&rearranged, &samples);
        let (rounding, methods): (Vec<Rounding>, Vec<Method>) = match self {
            Self::DotProductKernel(tiled) => {
                let longest_dot = tiled.longest_dot(sparse);
                half_norms
                    .iter()
                    .map(|half| rounding::of_dot_products(tiled, 2.0 * half, longest_dot))
                    .unzip()
            }
            Self::Pairwise(pairwise) => {
                let work = 30.0 * samples.non_zeros() as f64;
                let scales = threads::map(0..samples.n_rows(), work, |row| pairwise.scale(&samples, row));
                let additions =
                    if matches!(pairwise, Pairwise::Rbf { .. }) { samples.n_features() } else { 0 };
                scales.into_iter().map(|scale| (rounding::of_pairs(scale, additions), Method::Double)).unzip()
            }
        };
        let overflows = |(at, row): (usize, &Rounding)| {
            !(row.worst_error * row.scale + half_norms.get(at).unwrap_or(&0.0)).is_finite()
        };
        if let Some(row) = rounding.iter().enumerate().position(overflows) {
            return Err(Error::Overflow { row });
        }
        Ok(PreparedSamples {
            is_binary: sparse.is_binary(),
            dearest_method: methods.iter().copied().max().unwrap_or(Method::Single),
            samples,
            rearranged,
            half_norms,
            rounding,
            methods,
            on_gpu: Kept::default(),
        })
    }

    /// The price of a kernel value, in the dense micro-kernel's multiply-adds.
    pub fn cost(&self) -> f64 {
        match self {
            Self::DotProductKernel(DotProductKernel { layout: Layout::Dense, depth, .. }) => 10.0 + depth,
            Self::DotProductKernel(DotProductKernel { depth, .. }) => 10.0 + 2.5 * depth,
            Self::Pairwise(Pairwise::Precomputed) => 60.0,
            Self::Pairwise(_) => 2000.0,
        }
    }

    pub fn is_rbf(&self) -> bool {
        matches!(self, Self::DotProductKernel(DotProductKernel { formula: Formula::Rbf { .. }, .. }))
    }
}

impl PreparedSamples<'_> {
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

    pub fn subset<'a>(&'a self, indices: &'a [u32]) -> RowSubset<'a> {
        RowSubset { operand: self, indices }
    }

    pub fn all(&self) -> Vec<u32> {
        (0..self.samples.n_rows() as u32).collect()
    }

    /// The precision to ask for: float32 if it serves half the rows. The others get what they need either way.
    pub fn lowest_safe_precision(&self) -> Precision {
        if self.usual_method() == Method::Single { Precision::Single } else { Precision::Double }
    }

    /// The cheapest method that serves half the rows.
    fn usual_method(&self) -> Method {
        let serves_half = |method: &Method| {
            2 * self.methods.iter().filter(|&needed| needed <= method).count() >= self.methods.len()
        };
        Method::ALL.into_iter().find(serves_half).unwrap_or(Method::Differences)
    }
}

impl DotProductKernel {
    fn new(formula: Formula, columns: &Samples<'_>, is_training: bool) -> Self {
        let (n_rows, is_rbf) = (columns.n_rows(), matches!(formula, Formula::Rbf { .. }));
        let probes =
            if let Formula::Rbf { gamma } = formula { typical_rows(columns, gamma) } else { Vec::new() };
        let share = 1.0 / probes.len() as f64;
        if !columns.mostly_zero() && n_rows > 0 {
            let mut centre = vec![0.0; columns.n_features()];
            probes.iter().for_each(|row| row.add_to(share, &mut centre));
            // Rows are streamed many times in training, and long ones are dear to centre each time.
            let offset: f64 = centre.iter().map(|mean| mean * mean).sum();
            let is_centred = matches!(formula, Formula::Rbf { gamma } if !is_training || centre.len() < 48 || gamma * offset > 2.0);
            centre.iter_mut().for_each(|mean| *mean = if is_centred { *mean } else { 0.0 });
            return Self { formula, is_centred, layout: Layout::Dense, depth: centre.len() as f64, centre };
        }
        let feature_index = columns.feature_index();
        let (mut centre, mut filled) = (vec![0.0; feature_index.len()], vec![0.0; feature_index.len()]);
        for row in probes {
            row.for_each(|feature, value| {
                if let Some(at) = feature_index.position(feature) {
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
            .map(|at| feature_index.feature(at) as u32)
            .collect();
        let depth = columns.non_zeros() as f64 / n_rows.max(1) as f64;
        Self { formula, is_centred: is_rbf, layout: Layout::Sparse { feature_index, centred }, centre, depth }
    }

    /// Features that the columns lack add nothing to a dot product, so they count in the norms alone.
    fn arrange(&self, samples: &Samples<'_>) -> (Csr, Vec<f64>) {
        const ROWS: usize = 1024;
        let (n_rows, width) = (samples.n_rows(), self.centre.len());
        if let (Layout::Sparse { feature_index: FeatureIndex::All(_), centred }, Storage::Sparse(own)) =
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
                                if samples.n_features() > width { row.squared_norm_from(width) } else { 0.0 };
                            half_norms.push((sum_over(&centred, &centred, |a, b| a * b) + unseen) / 2.0);
                        }
                    }
                    Layout::Sparse { feature_index, centred } => {
                        for row in rows {
                            half_norms.push(self.compress(row, feature_index, centred, &mut csr) / 2.0);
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
    fn compress(&self, row: Row<'_>, feature_index: &FeatureIndex, centred: &[u32], csr: &mut Csr) -> f64 {
        let mut norm = 0.0;
        for_each_with(
            row,
            centred,
            #[inline(always)]
            |feature, mut value| {
                if let Some(at) = feature_index.position(feature) {
                    value -= self.centre[at];
                    csr.push(at, value);
                }
                norm += value * value;
            },
        );
        csr.end_row();
        norm
    }

    /// The most terms of any dot product, where `sparse` holds the rows of a sparse layout.
    pub fn longest_dot(&self, sparse: &Csr) -> usize {
        match self.layout {
            Layout::Dense => self.centre.len(),
            Layout::Sparse { .. } => {
                sparse.starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0)
            }
        }
    }
}

/// Rows whose mean makes a centre for an RBF kernel. Any centre near the data will do, so a thousand evenly spread
/// rows are enough. Outliers are left out, because one of them could drag the mean far from all the others.
fn typical_rows<'a>(samples: &'a Samples<'_>, gamma: f64) -> Vec<Row<'a>> {
    let stride = samples.n_rows().div_ceil(1024).max(1);
    let mut rows: Vec<Row<'_>> = (0..samples.n_rows()).step_by(stride).map(|row| samples.row(row)).collect();
    // The median of nine rows' distances from the first belongs to a typical row, even if the first is not one.
    let few: Vec<Row<'_>> = rows.iter().copied().step_by(rows.len().div_ceil(9).max(1)).collect();
    let median_from = |origin: Row<'_>| {
        let mut distances: Vec<(f64, Row<'a>)> =
            few.iter().map(|&row| (origin.squared_distance(row), row)).collect();
        distances.sort_by(|a, b| a.0.total_cmp(&b.0));
        distances[few.len() / 2]
    };
    let Some(&first) = few.first() else { return rows };
    let (_, typical) = median_from(first);
    let (usual_distance, _) = median_from(typical);
    // Within 100 / gamma, a row costs no digits that matter.
    let limit = (100.0 * usual_distance).max(100.0 / gamma);
    rows.retain(|row| row.squared_distance(typical) <= limit);
    rows
}
