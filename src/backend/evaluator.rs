//! Decision scores: float32 where an error estimate allows it, and float64 for the other rows.

use std::sync::{Arc, OnceLock};

use super::{Engine, Expansion, KernelLayout, Part, PreparedSamples};
use crate::data::Samples;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::matrix::Rounding;
use crate::numeric::simd::Precision;
use crate::threads;

/// The errors of a sum's terms are taken as independent, and the estimate is this many deviations.
const DEVIATIONS: f64 = 4.0;

/// Support vectors and coefficients, ready to score samples.
pub(crate) struct Evaluator {
    space: KernelLayout,
    vectors: PreparedSamples<'static>,
    /// For RBF, each part has one more output, after the real ones: its sum of squared coefficient
    /// times kernel value. Far support vectors add no error, and this notices.
    expansion: Expansion,
    intercepts: Vec<f64>,
    /// The greatest length of any output's scaled coefficients.
    length: f64,
    tolerance: f64,
    first_pass: OnceLock<Precision>,
}

impl Evaluator {
    /// No output may be in more than two parts.
    pub fn new(
        kernel: &Kernel,
        vectors: Arc<Samples<'static>>,
        mut parts: Vec<Part>,
        intercepts: Vec<f64>,
        tolerance: f64,
    ) -> Result<Self> {
        let (space, vectors) = KernelLayout::new(kernel, vectors, false)?;
        let mut squares = vec![0.0; intercepts.len()];
        for part in &mut parts {
            if matches!(space, KernelLayout::DotProductKernel(_)) {
                *part = part.merge_copies(&vectors.samples);
            }

            let scales = part
                .columns
                .iter()
                .map(|&column| vectors.rounding.get(column as usize).map_or(1.0, |row| row.scale));
            let (scales, mut largest): (Vec<f64>, Vec<f64>) = scales.map(|scale| (scale, 0.0)).unzip();
            for (output, coefficients) in part.rows() {
                for ((coefficient, scale), largest) in coefficients.iter().zip(&scales).zip(&mut largest) {
                    squares[output] += (coefficient * scale).powi(2);
                    *largest = largest.max(coefficient * coefficient);
                }
            }
            if space.is_rbf() {
                part.outputs.push(squares.len());
                part.coefficients.extend(largest);
                squares.push(0.0);
            }
        }
        let (length, expansion) =
            (squares.iter().copied().fold(0.0, f64::max).sqrt(), Expansion::new(squares.len(), parts));
        Ok(Self { space, vectors, expansion, intercepts, length, tolerance, first_pass: OnceLock::new() })
    }

    /// The multiply-adds of scoring so many rows.
    pub fn work(&self, n_rows: usize) -> f64 {
        n_rows as f64 * self.expansion.n_columns() as f64 * self.space.cost()
    }

    pub fn starts_in_float32(&self) -> Result<bool> {
        Ok(self.first_pass()? == Precision::Single)
    }

    /// The scores, row by row, each within the tolerance. `is_fragile` says whether an error of the given
    /// size in a row's scores could change its label; such rows are computed in float64 too.
    pub fn scores(
        &self,
        samples: Samples<'_>,
        engine: &Engine,
        is_fragile: impl Fn(&[f64], f64) -> bool + Sync,
    ) -> Result<Vec<f64>> {
        let (operand, width) = (self.space.prepare(Arc::new(samples))?, self.expansion.n_outputs);
        let precision = self.first_pass()?;
        let mut scores = self.pass(&operand, &operand.all(), engine, precision)?;
        if precision == Precision::Single {
            let chunks = scores.chunks(256 * width).zip((0..).step_by(256));
            let doubtful = threads::map(chunks, 100.0 * scores.len() as f64, |(scores, first)| {
                let is_doubtful = |&(row, scores): &(u32, &[f64])| {
                    let error = self.error(operand.rounding[row as usize], scores);
                    !(error <= self.tolerance && scores.iter().sum::<f64>().is_finite())
                        || is_fragile(&scores[..self.intercepts.len()], error)
                };
                (first..)
                    .zip(scores.chunks_exact(width))
                    .filter(is_doubtful)
                    .map(|(row, _)| row)
                    .collect::<Vec<u32>>()
            });
            let doubtful = doubtful.concat();
            for (&row, exact) in doubtful
                .iter()
                .zip(self.pass(&operand, &doubtful, engine, Precision::Double)?.chunks_exact(width))
            {
                scores[row as usize * width..][..width].copy_from_slice(exact);
            }
        }
        let kept = self.intercepts.len();
        (0..operand.samples.n_rows())
            .for_each(|row| scores.copy_within(row * width..row * width + kept, row * kept));
        scores.truncate(operand.samples.n_rows() * kept);
        Ok(scores)
    }

    fn pass(
        &self,
        operand: &PreparedSamples<'_>,
        rows: &[u32],
        engine: &Engine,
        precision: Precision,
    ) -> Result<Vec<f64>> {
        let mut scores =
            engine.product(&self.space, operand.subset(rows), &self.vectors, &self.expansion, precision)?;
        for scores in scores.chunks_exact_mut(self.expansion.n_outputs) {
            scores.iter_mut().zip(&self.intercepts).for_each(|(score, intercept)| *score += intercept);
        }
        Ok(scores)
    }

    /// The estimated float32 error of any of a row's scores.
    fn error(&self, rounding: Rounding, outputs: &[f64]) -> f64 {
        let two_largest =
            |(first, second): (f64, f64), &sum: &f64| (first.max(sum), second.max(first.min(sum)));
        let (first, second) = outputs[self.intercepts.len()..].iter().fold((0.0, 0.0), two_largest);
        let length = if self.space.is_rbf() { self.length.min((first + second).sqrt()) } else { self.length };
        // The rounding of the row itself is common to all its terms, so it grows with their sum.
        let sum = outputs.iter().zip(&self.intercepts).fold(0.0, |largest, (score, intercept)| {
            let size = (score - intercept).abs();
            if size > largest { size } else { largest }
        });
        Precision::Single.roundoff()
            * rounding.error
            * (DEVIATIONS * length + sum / rounding.scale.max(f64::MIN_POSITIVE))
    }

    /// Float32 is skipped if it would not do for most of a few support vectors. The choice is the model's
    /// alone, so that a row's scores do not depend on its batch.
    fn first_pass(&self) -> Result<Precision> {
        if let Some(&precision) = self.first_pass.get() {
            return Ok(precision);
        }
        let mut precision = self.vectors.lowest_safe_precision();
        let worst = |row: &Rounding| {
            DEVIATIONS
                * Precision::Single.roundoff()
                * row.error
                * self.length
                * (self.vectors.rounding.len() as f64).sqrt()
        };
        if self.vectors.rounding.is_empty() {
            precision = Precision::Double;
        } else if precision == Precision::Single
            && self.vectors.rounding.iter().any(|row| worst(row) > self.tolerance)
        {
            let probes: Vec<u32> =
                self.vectors.all().into_iter().step_by(self.vectors.rounding.len().div_ceil(24)).collect();
            let outputs =
                self.pass(&self.vectors, &probes, &Engine::new(&super::Device::Cpu.into(), 0.0)?, precision)?;
            let errors = probes.iter().zip(outputs.chunks_exact(self.expansion.n_outputs));
            let passed = errors.filter(|&(&row, outputs)| {
                self.error(self.vectors.rounding[row as usize], outputs) <= self.tolerance
            });
            precision = if 2 * passed.count() > probes.len() { Precision::Single } else { Precision::Double };
        }
        Ok(*self.first_pass.get_or_init(|| precision))
    }
}
