//! Decision scores, each row's in the cheapest arithmetic that an error estimate allows: integers, float32, float64 or
//! double-double.

use std::sync::{Arc, OnceLock};

use super::device::Device;
use super::dot_product::Purpose;
use super::engine::Engine;
use super::expansion::{Expansion, Part};
use super::gpu_job::GpuJob;
use super::integers::Lattice;
use super::layout::KernelLayout;
use super::resident::{Operands, ResidentExpansion, ResidentSamples};
use super::{precise, rounding};
use crate::cancel;
use crate::data::Samples;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::matrix::Rounding;
use crate::numeric::double_double::DoubleDouble;
use crate::numeric::simd::{Precision, sum_over};
use crate::threads;
use crate::tuning::cpu::{GATHER_COST, MIN_FEATURES_TO_ROUND, ROWS_PER_SCORE_TASK};

/// The support vectors that are scored to learn whether float32 suits a model.
const TRIAL_ROWS: usize = 24;

/// Scores that are off by up to this much still settle nearly all labels.
const LABEL_TOLERANCE: f64 = 0.05;
/// Fewer rows than this do not repay rounding the support vectors.
const MIN_ROWS_TO_ROUND: usize = 64;
/// A fine lattice holds rows up to this many times as far from the centre as the farthest support vector.
const LATTICE_RADIUS: f64 = 1.25;

/// What a row's scores are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Each must be within the tolerance.
    Scores,
    /// They need only give the right label.
    Labels,
}

/// Whether an error of the given size in a row's scores could change what is predicted for it.
pub(crate) type MayFlip<'a> = &'a (dyn Fn(&[f64], f64) -> bool + Sync);

/// Support vectors and coefficients, ready to score samples.
pub(crate) struct Evaluator {
    layout: KernelLayout,
    support_vectors: ResidentSamples<'static>,
    /// Its first outputs are the scores, less their intercepts. For a kernel of distance, one more output follows for each part:
    /// see [`rounding::term_norm`].
    terms: ResidentExpansion,
    intercepts: Vec<f64>,
    /// The greatest Euclidean norm of any score's `cⱼ scale(j)`.
    coefficient_norm: f64,
    tolerance: f64,
    /// For each [`Need`].
    first_precisions: [OnceLock<Precision>; 2],
    /// Whether the support vectors lie on a lattice. If not, they may get a fine one when labels are first needed.
    is_on_lattice: bool,
    /// A bound on each score's `‖w‖` in the kernel's feature space, if one is known.
    pub max_weight_norm: Option<f64>,
}

impl Evaluator {
    /// No output may be in more than two parts.
    pub fn new(
        kernel: &Kernel,
        support_vectors: Arc<Samples<'static>>,
        mut parts: Vec<Part>,
        intercepts: Vec<f64>,
        tolerance: f64,
    ) -> Result<Self> {
        let (layout, support_vectors) = KernelLayout::new(kernel, support_vectors, Purpose::Evaluation)?;
        if matches!(layout, KernelLayout::DotProduct(_)) {
            for part in &mut parts {
                *part = part.merge_copies(&support_vectors.samples);
            }
        }
        let coefficient_norm = max_coefficient_norm(&parts, &support_vectors.rounding, intercepts.len());
        let mut n_outputs = intercepts.len();
        if layout.is_of_distance() {
            for part in &mut parts {
                append_max_squares(part, n_outputs);
                n_outputs += 1;
            }
        }
        let expansion =
            Expansion { may_square_last_output: layout.is_of_distance(), ..Expansion::new(n_outputs, parts) };
        if let KernelLayout::DotProduct(kernel) = &layout
            && let Some(integers) = support_vectors.exact_integers(kernel)
        {
            _ = support_vectors.integer_rows.set(integers);
        }
        Ok(Self {
            is_on_lattice: support_vectors.integer_rows.get().is_some(),
            max_weight_norm: None,
            layout,
            support_vectors: support_vectors.into(),
            terms: ResidentExpansion::reusable(expansion),
            intercepts,
            coefficient_norm,
            tolerance,
            first_precisions: Default::default(),
        })
    }

    /// The work of scoring so many rows.
    pub fn work(&self, n_rows: usize) -> f64 {
        n_rows as f64 * self.terms.expansion.n_columns() as f64 * self.layout.cost()
    }

    /// What a GPU could do of that.
    pub fn gpu_job(&self, n_rows: usize, need: Need) -> Result<GpuJob> {
        let n_values = n_rows as f64 * self.terms.expansion.n_columns() as f64;
        Ok(match self.first_precision(need)? {
            Precision::Single => GpuJob::new(&self.layout, n_values),
            Precision::Double => GpuJob::default(),
        })
    }

    /// The scores, row by row. None that could change a label is left to rounding.
    pub fn scores(
        &self,
        samples: Samples<'_>,
        engine: &Engine,
        need: Need,
        may_flip: MayFlip<'_>,
    ) -> Result<Vec<f64>> {
        let mut samples = ResidentSamples::from(self.layout.prepare(Arc::new(samples))?);
        let n_outputs = self.n_outputs();
        let tolerance = if need == Need::Scores { self.tolerance } else { f64::INFINITY };
        let is_unsettled = |outputs: &[f64], error: f64| {
            let is_accurate =
                error <= tolerance && (error + sum_over(outputs, outputs, |output, _| output)).is_finite();
            !is_accurate || may_flip(&outputs[..self.intercepts.len()], error)
        };

        // Each arithmetic takes the rows that the cheaper ones leave.
        let mut outputs = Vec::new();
        let mut rows = samples.all_indices();
        if self.first_precision(need)? == Precision::Single {
            if let Some(lattice) = self.lattice_for(&samples, engine, need) {
                let integers = lattice.round(&samples.samples);
                let is_usable = |&row: &u32| {
                    need == Need::Labels || integers.is_exact(row as usize, samples.half_norms[row as usize])
                };
                let (usable, others): (Vec<u32>, Vec<u32>) = rows.iter().copied().partition(is_usable);
                samples.prepared.integer_rows = integers.into();
                self.compute(&samples, &usable, engine, Precision::Single, &mut outputs)?;
                rows = self.filter(&usable, &outputs, |row, outputs| {
                    is_unsettled(outputs, self.integer_error(&samples, row, outputs))
                });
                rows.extend(others);
                samples.prepared.integer_rows.take();
            }
            self.compute(&samples, &rows, engine, Precision::Single, &mut outputs)?;
            rows = self.filter(&rows, &outputs, |row, outputs| {
                is_unsettled(outputs, self.float32_error(samples.rounding[row], outputs))
            });
        }
        self.compute(&samples, &rows, engine, Precision::Double, &mut outputs)?;
        rows =
            self.filter(&rows, &outputs, |row, _| self.float64_error(samples.rounding[row]) > self.tolerance);
        self.compute_precisely(&samples, &rows, &mut outputs)?;

        // Only the scores are returned, without the outputs that served the error estimate.
        let n_scores = self.intercepts.len();
        for row in 0..samples.n_rows() {
            outputs.copy_within(row * n_outputs..row * n_outputs + n_scores, row * n_scores);
        }
        outputs.truncate(samples.n_rows() * n_scores);
        Ok(outputs)
    }

    /// The lattice on which to score these samples first, if any.
    fn lattice_for(&self, samples: &ResidentSamples<'_>, engine: &Engine, need: Need) -> Option<&Lattice> {
        let KernelLayout::DotProduct(kernel) = &self.layout else { return None };
        let vectors = &self.support_vectors;
        if !kernel.suits_integers() || engine.has_gpu() || samples.samples.n_features() != kernel.n_features()
        {
            return None;
        }
        if need == Need::Labels && !self.is_on_lattice {
            if samples.n_rows() < MIN_ROWS_TO_ROUND || kernel.n_features() < MIN_FEATURES_TO_ROUND {
                return None;
            }
            let radius =
                LATTICE_RADIUS * (2.0 * vectors.half_norms.iter().copied().fold(0.0, f64::max)).sqrt();
            let lattice = Lattice::fine(&vectors.samples, &kernel.centre, radius)?;
            let gamma = kernel.formula.gamma();
            if rounding::displacement_error(gamma, self.max_weight_norm?, lattice.typical_displacement())
                > 2.0 * LABEL_TOLERANCE
            {
                return None;
            }
            if vectors.integer_rows.get().is_none() {
                _ = vectors.integer_rows.set(lattice.round(&vectors.samples));
            }
        }
        let integers = vectors.integer_rows.get().filter(|_| self.is_on_lattice || need == Need::Labels)?;
        Some(&integers.lattice)
    }

    fn n_outputs(&self) -> usize {
        self.terms.expansion.n_outputs
    }

    /// Replaces these rows' outputs, among those of all the samples. The scores include their intercepts.
    fn compute(
        &self,
        samples: &ResidentSamples<'_>,
        rows: &[u32],
        engine: &Engine,
        precision: Precision,
        outputs: &mut Vec<f64>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let n_outputs = self.n_outputs();
        let operands = Operands { layout: &self.layout, rows: samples, columns: &self.support_vectors };
        let mut computed = engine.product(operands, rows, &self.terms, precision)?;
        for scores in computed.chunks_exact_mut(n_outputs) {
            scores.iter_mut().zip(&self.intercepts).for_each(|(score, intercept)| *score += intercept);
        }
        if rows.len() == samples.n_rows() && rows.is_sorted() {
            *outputs = computed;
            return Ok(());
        }
        outputs.resize(samples.n_rows() * n_outputs, 0.0);
        for (&row, computed) in rows.iter().zip(computed.chunks_exact(n_outputs)) {
            outputs[row as usize * n_outputs..][..n_outputs].copy_from_slice(computed);
        }
        Ok(())
    }

    /// Replaces these rows' scores by those in double-double.
    fn compute_precisely(
        &self,
        samples: &ResidentSamples<'_>,
        rows: &[u32],
        outputs: &mut [f64],
    ) -> Result<()> {
        for &row in rows {
            let mut scores: Vec<DoubleDouble> =
                self.intercepts.iter().map(|&intercept| DoubleDouble::sum(intercept, 0.0)).collect();
            for part in &self.terms.expansion.parts {
                let columns = (&*self.support_vectors.samples, &part.columns[..]);
                let values = precise::values(&self.layout, (&samples.samples, row), columns)?;
                for (output, coefficients) in part.by_output() {
                    let Some(score) = scores.get_mut(output) else { continue };
                    values
                        .iter()
                        .zip(coefficients)
                        .for_each(|(&value, &coefficient)| *score = *score + value * coefficient);
                }
            }
            let outputs = &mut outputs[row as usize * self.n_outputs()..];
            outputs.iter_mut().zip(scores).for_each(|(output, score)| *output = score.high);
            cancel::check()?;
        }
        Ok(())
    }

    /// Those of the rows that `keeps` accepts, given their outputs.
    fn filter(
        &self,
        rows: &[u32],
        outputs: &[f64],
        keeps: impl Fn(usize, &[f64]) -> bool + Sync,
    ) -> Vec<u32> {
        let n_outputs = self.n_outputs();
        let is_kept = |&row: &u32| keeps(row as usize, &outputs[row as usize * n_outputs..][..n_outputs]);
        let work = GATHER_COST * (rows.len() * n_outputs) as f64;
        threads::map(rows.chunks(ROWS_PER_SCORE_TASK), work, |rows| {
            Vec::from_iter(rows.iter().copied().filter(is_kept))
        })
        .concat()
    }
}

/// The estimated error of any of a row's scores, given its outputs.
impl Evaluator {
    fn integer_error(&self, samples: &ResidentSamples<'_>, row: usize, outputs: &[f64]) -> f64 {
        let of_float32 = self.float32_error(samples.rounding[row], outputs);
        let (Some(integers), KernelLayout::DotProduct(kernel)) = (samples.integer_rows.get(), &self.layout)
        else {
            return of_float32;
        };
        if self.is_on_lattice && integers.is_exact(row, samples.half_norms[row]) {
            return of_float32;
        }
        let gamma = kernel.formula.gamma();
        let of_row = rounding::displacement_error(
            gamma,
            self.max_weight_norm.unwrap_or(f64::INFINITY),
            integers.displacements[row],
        );
        let step = if self.is_on_lattice { 0.0 } else { integers.step() };
        of_float32 + of_row + rounding::rounded_columns_error(gamma, self.coefficient_norm, step)
    }

    fn float32_error(&self, row: Rounding, outputs: &[f64]) -> f64 {
        let (scores, part_sums) = outputs.split_at(self.intercepts.len());
        let norm = if self.layout.is_of_distance() {
            self.coefficient_norm.min(rounding::term_norm(part_sums))
        } else {
            self.coefficient_norm
        };
        // The bits of numbers without a sign are in the numbers' order, and a maximum of integers vectorises.
        let abs_sums =
            scores.iter().zip(&self.intercepts).map(|(score, intercept)| (score - intercept).abs().to_bits());
        let max_abs_sum = f64::from_bits(abs_sums.fold(0, u64::max));
        rounding::score_error(row, norm, max_abs_sum)
    }

    /// It leaves out the rounding of the score itself, which no arithmetic could avoid.
    fn float64_error(&self, row: Rounding) -> f64 {
        let n_terms = match &self.layout {
            KernelLayout::DotProduct(kernel) => kernel.mean_terms,
            KernelLayout::Pairwise(_) => 0.0,
        };
        rounding::float64_score_error(row, self.coefficient_norm, n_terms)
    }

    /// The precision that every row is scored in first. It depends on the model alone, so that a row's scores do not
    /// depend on its batch.
    fn first_precision(&self, need: Need) -> Result<Precision> {
        let known = &self.first_precisions[need as usize];
        if let Some(&precision) = known.get() {
            return Ok(precision);
        }
        let tolerance =
            if need == Need::Scores { self.tolerance } else { self.tolerance.max(LABEL_TOLERANCE) };
        let precision = self.choose_first_precision(tolerance)?;
        Ok(*known.get_or_init(|| precision))
    }

    /// Float32, unless it would miss the tolerance for half of a few support vectors.
    fn choose_first_precision(&self, tolerance: f64) -> Result<Precision> {
        let vectors = &self.support_vectors;
        let n_vectors = vectors.n_rows();
        if n_vectors == 0 || vectors.lowest_safe_precision() == Precision::Double {
            return Ok(Precision::Double);
        }
        let may_miss =
            |&row: &Rounding| rounding::max_score_error(row, self.coefficient_norm, n_vectors) > tolerance;
        if !vectors.rounding.iter().any(may_miss) {
            return Ok(Precision::Single);
        }
        let rows: Vec<usize> = (0..n_vectors).step_by(n_vectors.div_ceil(TRIAL_ROWS)).collect();
        let trial = ResidentSamples::from(self.layout.prepare(Arc::new(vectors.samples.select(&rows)))?);
        let engine = Engine::new(&Device::Cpu.into(), GpuJob::default())?;
        let mut outputs = Vec::new();
        self.compute(&trial, &trial.all_indices(), &engine, Precision::Single, &mut outputs)?;
        let is_accurate =
            |row: usize, outputs: &[f64]| self.float32_error(trial.rounding[row], outputs) <= tolerance;
        let n_accurate = self.filter(&trial.all_indices(), &outputs, is_accurate).len();
        Ok(if 2 * n_accurate > rows.len() { Precision::Single } else { Precision::Double })
    }
}

/// The greatest `√Σⱼ (cⱼ scale(j))²` of any output.
fn max_coefficient_norm(parts: &[Part], rounding: &[Rounding], n_outputs: usize) -> f64 {
    // A precomputed kernel's columns are no samples, and have no rounding of their own.
    let scale = |&column: &u32| rounding.get(column as usize).map_or(1.0, |rounding| rounding.scale);
    let mut squared_norms = vec![0.0; n_outputs];
    for part in parts {
        let scales: Vec<f64> = part.columns.iter().map(scale).collect();
        for (output, coefficients) in part.by_output() {
            for (coefficient, scale) in coefficients.iter().zip(&scales) {
                squared_norms[output] += (coefficient * scale).powi(2);
            }
        }
    }
    squared_norms.into_iter().fold(0.0, f64::max).sqrt()
}

/// Gives the part one more output, whose coefficients are the greatest `cⱼ²` of its others.
fn append_max_squares(part: &mut Part, output: usize) {
    let mut max_squares = vec![0.0f64; part.columns.len()];
    for (_, coefficients) in part.by_output() {
        for (max_square, coefficient) in max_squares.iter_mut().zip(coefficients) {
            *max_square = max_square.max(coefficient * coefficient);
        }
    }
    part.outputs.push(output);
    part.coefficients.extend(max_squares);
}
