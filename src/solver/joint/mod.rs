//! The joint multi-class SVM of Crammer and Singer (2001).
//!
//! It minimises `½ Σₘ αᵐ'Kαᵐ - Σᵢ αᵢ^(yᵢ)`, where each sample's variables sum to zero, that of its own class is
//! at most its bound, and the others are at most zero. So each sample is a group with a gap of its own, and
//! the KKT gap is the worst of those.

mod block;
mod newton;

use super::{Effort, Limits, Status, WIDE, primal};
use crate::error::Result;
use crate::matrix::KernelMatrix;
use crate::simd::Precision;

/// The samples of a block. Half may be kept from the last one.
const BLOCK: usize = 384;
/// After this many passes over all samples without a better gap or this share off the objective, it has stalled.
const PATIENCE: u32 = 20;
const LEAST_GAIN: f64 = 1e-7;

pub struct JointProblem {
    /// Distinct and ascending.
    pub samples: Vec<u32>,
    pub classes: Vec<usize>,
    pub bounds: Vec<f64>,
    pub n_classes: usize,
}

pub struct JointSolution {
    /// Sample by sample.
    pub values: Vec<f64>,
    pub objective: f64,
    pub duality_gap: f64,
    pub kkt_gap: f64,
    pub status: Status,
    pub effort: Effort,
}

/// Alternates between rounds on the samples near a margin, and fresh gradients for all.
pub fn solve(
    problem: &JointProblem,
    matrix: &mut dyn KernelMatrix,
    limits: Limits<'_>,
) -> Result<JointSolution> {
    let (size, all): (_, Vec<usize>) =
        (problem.samples.len() * problem.n_classes, (0..problem.samples.len()).collect());
    // A linear kernel's head start pays where its unknowns are few, or few beside the samples.
    let pays = |width: usize| width <= WIDE && width * problem.n_classes <= (all.len() / 25).max(500);
    let (start, iterations) = match matrix.features().filter(|features| pays(features.n_features())) {
        Some(features) => primal::approach_joint(problem, features, limits)?,
        None => (None, 0),
    };
    let (values, gradient) = (start.unwrap_or_else(|| vec![0.0; size]), vec![0.0; size]);
    let effort = Effort { iterations, ..Effort::default() };
    let mut run = Run { problem, limits, precision: matrix.coarsest(), matrix, values, gradient, effort };
    let (mut best, mut lowest, mut idle) = (f64::INFINITY, 0.0, 0);
    let status = loop {
        if !run.recompute(&all)? {
            break Status::TimeLimit;
        }
        let (gap, noise) = (run.gap(&all), run.noise());
        // Where C is large the gap wanders, while the objective still falls.
        let objective = run.objectives().0;
        idle = if gap < best || objective < lowest * (1.0 + LEAST_GAIN) { 0 } else { idle + 1 };
        (best, lowest) = (best.min(gap), objective.min(lowest));
        let is_spent = run.effort.iterations >= limits.max_iterations;
        let is_over = gap <= limits.tol.max(noise) || idle > PATIENCE || is_spent || !gap.is_finite();
        if is_over && run.precision == Precision::Single {
            (run.precision, best) = (Precision::Double, f64::INFINITY);
        } else if is_over {
            break if gap.max(noise) <= limits.tol {
                Status::Converged
            } else if is_spent {
                Status::IterationLimit
            } else {
                Status::Stalled
            };
        } else {
            let near: Vec<usize> = all.iter().copied().filter(|&at| run.is_near(at, gap)).collect();
            if !run.descend(&near, (0.03 * gap).max(0.7 * limits.tol))? {
                break Status::TimeLimit;
            }
        }
    };
    limits.watch.finish_one();
    let (objective, duality_gap) = run.objectives();
    Ok(JointSolution {
        kkt_gap: run.gap(&all),
        values: run.values,
        objective,
        duality_gap,
        status,
        effort: run.effort,
    })
}

struct Run<'a> {
    problem: &'a JointProblem,
    limits: Limits<'a>,
    matrix: &'a mut dyn KernelMatrix,
    precision: Precision,
    values: Vec<f64>,
    gradient: Vec<f64>,
    effort: Effort,
}

impl Run<'_> {
    fn of<'b>(&self, table: &'b [f64], at: usize) -> &'b [f64] {
        &table[at * self.problem.n_classes..][..self.problem.n_classes]
    }

    fn upper(&self, at: usize, class: usize) -> f64 {
        if class == self.problem.classes[at] { self.problem.bounds[at] } else { 0.0 }
    }

    fn pair(&self, at: usize) -> (usize, usize, f64) {
        let gradient = self.of(&self.gradient, at);
        self.pair_by(at, |class| gradient[class])
    }

    /// A sample's best class to raise, its best to lower, and the gap between their slopes.
    #[inline(always)]
    fn pair_by(&self, at: usize, slope: impl Fn(usize) -> f64) -> (usize, usize, f64) {
        let (mut rise, mut fall) = ((0, f64::INFINITY), (0, f64::NEG_INFINITY));
        for (class, &value) in self.of(&self.values, at).iter().enumerate() {
            let slope = slope(class);
            rise = if slope < rise.1 && value < self.upper(at, class) { (class, slope) } else { rise };
            fall = if slope > fall.1 { (class, slope) } else { fall };
        }
        (rise.0, fall.0, fall.1 - rise.1)
    }

    fn gap(&self, samples: &[usize]) -> f64 {
        samples.iter().map(|&at| self.pair(at).2).fold(0.0, f64::max)
    }

    /// Whether a sample is a support vector, or another class comes within `reach` of its margin.
    fn is_near(&self, at: usize, reach: f64) -> bool {
        let (gradient, own) = (self.of(&self.gradient, at), self.problem.classes[at]);
        self.of(&self.values, at)[own] != 0.0
            || gradient.iter().filter(|&&slope| slope >= gradient[own] - reach).count() > 1
    }

    /// The objective, and the duality gap.
    fn objectives(&self) -> (f64, f64) {
        let (mut objective, mut duality_gap) = (0.0, 0.0);
        for at in 0..self.problem.samples.len() {
            let (values, gradient, class) =
                (self.of(&self.values, at), self.of(&self.gradient, at), self.problem.classes[at]);
            let inner: f64 = values.iter().zip(gradient).map(|(value, slope)| value * slope).sum();
            objective += (inner - values[class]) / 2.0;
            duality_gap += inner + self.problem.bounds[at] * (gradient[self.pair(at).1] - gradient[class]);
        }
        (objective, duality_gap)
    }

    fn noise(&self) -> f64 {
        let rounding = || self.problem.samples.iter().map(|&sample| self.matrix.rounding(sample));
        let terms = rounding().zip(self.values.chunks(self.problem.n_classes)).zip(&self.problem.classes);
        let length = terms.map(|((row, values), &own)| (row.scale * values[own]).powi(2)).sum::<f64>().sqrt();
        self.precision.roundoff() * length * rounding().map(|row| row.error).sum::<f64>()
            / self.problem.samples.len() as f64
    }

    fn recompute(&mut self, all: &[usize]) -> Result<bool> {
        self.gradient.fill(0.0);
        all.iter()
            .for_each(|&at| self.gradient[at * self.problem.n_classes + self.problem.classes[at]] = -1.0);
        self.spread(all, all, &self.values.clone())
    }

    /// Adds the effect of the `members`' changes to the gradients of `rows`. Returns false if time ran out.
    fn spread(&mut self, rows: &[usize], members: &[usize], changes: &[f64]) -> Result<bool> {
        let (n_classes, samples) = (self.problem.n_classes, &self.problem.samples);
        let row_samples: Vec<u32> = rows.iter().map(|&at| samples[at]).collect();
        for class in 0..n_classes {
            let terms =
                members.iter().zip(changes.chunks(n_classes)).filter(|(_, changes)| changes[class] != 0.0);
            let (columns, coefficients): (Vec<u32>, Vec<f64>) =
                terms.map(|(&at, changes)| (samples[at], changes[class])).unzip();
            for (columns, coefficients) in columns.chunks(BLOCK).zip(coefficients.chunks(BLOCK)) {
                self.limits.watch.report(0, f64::INFINITY)?;
                if self.limits.watch.is_out_of_time(true) {
                    return Ok(false);
                }
                let effect = self.matrix.product(&row_samples, columns, coefficients, self.precision)?;
                rows.iter()
                    .zip(effect)
                    .for_each(|(&at, effect)| self.gradient[at * n_classes + class] += effect);
            }
        }
        Ok(true)
    }

    /// Takes rounds among the active samples until their gap is at most `goal`. Returns false if time ran out.
    fn descend(&mut self, active: &[usize], goal: f64) -> Result<bool> {
        self.matrix.focus(&active.iter().map(|&at| self.problem.samples[at]).collect::<Vec<_>>());
        let mut members = Vec::new();
        for _ in 0..20 + 20 * active.len() / BLOCK {
            let mut ranked: Vec<(f64, usize)> =
                active.iter().map(|&at| (self.pair(at).2, at)).filter(|&(gap, _)| gap > 0.1 * goal).collect();
            ranked.sort_unstable_by(|a, b| {
                b.0.total_cmp(&a.0).then(
                    a.1.wrapping_mul(0x9E37_79B1)
                        .reverse_bits()
                        .cmp(&b.1.wrapping_mul(0x9E37_79B1).reverse_bits()),
                )
            });
            let gap = ranked.first().map_or(0.0, |worst| worst.0);
            if gap <= goal || self.effort.iterations >= self.limits.max_iterations {
                break;
            }
            members.retain(|&at| self.of(&self.values, at).iter().any(|&value| value != 0.0));
            members.truncate(BLOCK / 2);
            let fresh = ranked
                .iter()
                .map(|&(_, at)| at)
                .filter(|at| !members.contains(at))
                .take(BLOCK - members.len());
            members = fresh.chain(members.iter().copied()).collect();
            let changes = self.solve_block(&members, (0.1 * gap).max(0.7 * goal), gap)?;
            if !self.spread(active, &members, &changes)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
