//! Decision scores: float32 where an error estimate allows it, and float64 for the other rows.

use std::sync::{Arc, OnceLock};

use super::device::Device;
use super::dot_product::Purpose;
use super::engine::Engine;
use super::expansion::{Expansion, Part};
use super::gpu_job::GpuJob;
use super::layout::KernelLayout;
use super::resident::{Operands, ResidentExpansion, ResidentSamples};
use super::rounding;
use crate::data::Samples;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::matrix::Rounding;
use crate::numeric::simd::Precision;
use crate::threads;
use crate::tuning::cpu::{GATHER_COST, ROWS_PER_SCORE_TASK};

/// The support vectors that are scored to learn whether float32 suits a model.
const TRIAL_ROWS: usize = 24;

/// Support vectors and coefficients, ready to score samples.
pub(crate) struct Evaluator {
    layout: KernelLayout,
    support_vectors: ResidentSamples<'static>,
    /// Its first outputs are the scores, less their intercepts. For RBF, one more output follows for each part:
    /// see [`rounding::rbf_term_norm`].
    terms: ResidentExpansion,
    intercepts: Vec<f64>,
    /// The greatest Euclidean norm of any score's `cⱼ scale(j)`.
    coefficient_norm: f64,
    tolerance: f64,
    first_precision: OnceLock<Precision>,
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
        if layout.is_rbf() {
            for part in &mut parts {
                append_max_squares(part, n_outputs);
                n_outputs += 1;
            }
        }
        Ok(Self {
            layout,
            support_vectors: support_vectors.into(),
            terms: ResidentExpansion::reusable(Expansion::new(n_outputs, parts)),
            intercepts,
            coefficient_norm,
            tolerance,
            first_precision: OnceLock::new(),
        })
    }

    /// The work of scoring so many rows.
    pub fn work(&self, n_rows: usize) -> f64 {
        n_rows as f64 * self.terms.expansion.n_columns() as f64 * self.layout.cost()
    }

    /// What a GPU could do of that.
    pub fn gpu_job(&self, n_rows: usize) -> Result<GpuJob> {
        let n_values = n_rows as f64 * self.terms.expansion.n_columns() as f64;
        Ok(match self.first_precision()? {
            Precision::Single => GpuJob::new(&self.layout, n_values),
            Precision::Double => GpuJob::default(),
        })
    }

    /// The scores, row by row, each within the tolerance.
    ///
    /// `label_may_flip` says whether an error of the given size in a row's scores could change its label. Such rows
    /// are computed in float64 too.
    pub fn scores(
        &self,
        samples: Samples<'_>,
        engine: &Engine,
        label_may_flip: impl Fn(&[f64], f64) -> bool + Sync,
    ) -> Result<Vec<f64>> {
        let samples = ResidentSamples::from(self.layout.prepare(Arc::new(samples))?);
        let n_outputs = self.n_outputs();
        let precision = self.first_precision()?;
        let mut outputs = self.outputs(&samples, &samples.all_indices(), engine, precision)?;
        if precision == Precision::Single {
            let rows = self.rows_that_need_float64(&samples.rounding, &outputs, label_may_flip);
            let recomputed = self.outputs(&samples, &rows, engine, Precision::Double)?;
            for (&row, recomputed) in rows.iter().zip(recomputed.chunks_exact(n_outputs)) {
                outputs[row as usize * n_outputs..][..n_outputs].copy_from_slice(recomputed);
            }
        }
        // Only the scores are returned, without the outputs that served the error estimate.
        let n_scores = self.intercepts.len();
        for row in 0..samples.n_rows() {
            outputs.copy_within(row * n_outputs..row * n_outputs + n_scores, row * n_scores);
        }
        outputs.truncate(samples.n_rows() * n_scores);
        Ok(outputs)
    }

    fn n_outputs(&self) -> usize {
        self.terms.expansion.n_outputs
    }

    /// All the outputs of these rows, with the intercepts added to the scores.
    fn outputs(
        &self,
        samples: &ResidentSamples<'_>,
        rows: &[u32],
        engine: &Engine,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let operands = Operands { layout: &self.layout, rows: samples, columns: &self.support_vectors };
        let mut outputs = engine.product(operands, rows, &self.terms, precision)?;
        for scores in outputs.chunks_exact_mut(self.n_outputs()) {
            scores.iter_mut().zip(&self.intercepts).for_each(|(score, intercept)| *score += intercept);
        }
        Ok(outputs)
    }

    /// The rows whose float32 outputs may miss the tolerance, have overflowed, or leave the label in doubt.
    fn rows_that_need_float64(
        &self,
        rounding: &[Rounding],
        outputs: &[f64],
        label_may_flip: impl Fn(&[f64], f64) -> bool + Sync,
    ) -> Vec<u32> {
        let n_outputs = self.n_outputs();
        let chunks =
            outputs.chunks(ROWS_PER_SCORE_TASK * n_outputs).zip((0u32..).step_by(ROWS_PER_SCORE_TASK));
        let by_chunk = threads::map(chunks, GATHER_COST * outputs.len() as f64, |(chunk, first_row)| {
            let mut rows = Vec::new();
            for (row, outputs) in (first_row..).zip(chunk.chunks_exact(n_outputs)) {
                let error = self.float32_error(rounding[row as usize], outputs);
                let is_accurate = error <= self.tolerance && outputs.iter().sum::<f64>().is_finite();
                if !is_accurate || label_may_flip(&outputs[..self.intercepts.len()], error) {
                    rows.push(row);
                }
            }
            rows
        });
        by_chunk.concat()
    }

    /// The estimated float32 error of any of a row's scores.
    fn float32_error(&self, row: Rounding, outputs: &[f64]) -> f64 {
        let (scores, part_sums) = outputs.split_at(self.intercepts.len());
        let norm = if self.layout.is_rbf() {
            self.coefficient_norm.min(rounding::rbf_term_norm(part_sums))
        } else {
            self.coefficient_norm
        };
        let mut max_abs_sum = 0.0;
        for (score, intercept) in scores.iter().zip(&self.intercepts) {
            let abs_sum = (score - intercept).abs();
            if abs_sum > max_abs_sum {
                max_abs_sum = abs_sum;
            }
        }
        rounding::score_error(row, norm, max_abs_sum)
    }

    /// The precision that every row is scored in first. It depends on the model alone, so that a row's scores do not
    /// depend on its batch.
    fn first_precision(&self) -> Result<Precision> {
        if let Some(&precision) = self.first_precision.get() {
            return Ok(precision);
        }
        let precision = self.choose_first_precision()?;
        Ok(*self.first_precision.get_or_init(|| precision))
    }

    /// Float32, unless it would miss the tolerance for half of a few support vectors.
    fn choose_first_precision(&self) -> Result<Precision> {
        let vectors = &self.support_vectors;
        let n_vectors = vectors.n_rows();
        if n_vectors == 0 || vectors.lowest_safe_precision() == Precision::Double {
            return Ok(Precision::Double);
        }
        let may_miss = |&row: &Rounding| {
            rounding::max_score_error(row, self.coefficient_norm, n_vectors) > self.tolerance
        };
        if !vectors.rounding.iter().any(may_miss) {
            return Ok(Precision::Single);
        }
        let rows: Vec<u32> = (0..n_vectors as u32).step_by(n_vectors.div_ceil(TRIAL_ROWS)).collect();
        let engine = Engine::new(&Device::Cpu.into(), GpuJob::default())?;
        let outputs = self.outputs(vectors, &rows, &engine, Precision::Single)?;
        let n_accurate = rows
            .iter()
            .zip(outputs.chunks_exact(self.n_outputs()))
            .filter(|&(&row, outputs)| {
                self.float32_error(vectors.rounding[row as usize], outputs) <= self.tolerance
            })
            .count();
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
