//! The joint multi-class SVM of Crammer and Singer (2001).
//!
//! It minimises `½ Σₘ αᵐ'Kαᵐ - Σᵢ αᵢ^(yᵢ)`, where each sample's variables sum to zero, that of its own class is
//! at most its bound, and the others are at most zero. So each sample is a group with a gap of its own, and
//! the KKT gap is the worst of those.

use super::{Effort, Limits, Status};
use crate::error::Result;
use crate::matrix::KernelMatrix;
use crate::simd::{Precision, Values, vectorised};

/// The samples of a block. Half may be kept from the last one.
const BLOCK: usize = 384;
/// After this many passes over all samples without a better gap, float64 has no more to give.
const PATIENCE: u32 = 20;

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
    let (values, gradient, effort) = (vec![0.0; size], vec![0.0; size], Effort::default());
    let mut run = Run { problem, limits, precision: matrix.coarsest(), matrix, values, gradient, effort };
    let (mut best, mut idle) = (f64::INFINITY, 0);
    let status = loop {
        if !run.recompute(&all)? {
            break Status::TimeLimit;
        }
        let (gap, noise) = (run.gap(&all), run.noise());
        (best, idle) = if gap < best { (gap, 0) } else { (best, idle + 1) };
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
    let (mut objective, mut duality_gap) = (0.0, 0.0);
    for &at in &all {
        let (values, gradient, class) =
            (run.of(&run.values, at), run.of(&run.gradient, at), problem.classes[at]);
        let inner: f64 = values.iter().zip(gradient).map(|(value, slope)| value * slope).sum();
        objective += (inner - values[class]) / 2.0;
        duality_gap += inner + problem.bounds[at] * (gradient[run.pair(at).1] - gradient[class]);
    }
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

    /// Sweeps over the members, each time moving value between a sample's two classes. Returns their changes.
    fn solve_block(&mut self, members: &[usize], goal: f64, gap: f64) -> Result<Vec<f64>> {
        let (size, n_classes, before) = (members.len(), self.problem.n_classes, self.effort.iterations);
        let samples: Vec<u32> = members.iter().map(|&at| self.problem.samples[at]).collect();
        let (mut kernel, mut rounded) = (vec![0.0; size * size], vec![0.0; size * size]);
        if self.precision == Precision::Single {
            self.matrix.block(&samples, Values::Single(&mut rounded), size)?;
            kernel.iter_mut().zip(rounded).for_each(|(value, rounded)| *value = rounded.into());
        } else {
            self.matrix.block(&samples, Values::Double(&mut kernel), size)?;
        }
        let mut changes = vec![0.0; size * n_classes];
        let mut by_class: Vec<f64> = (0..n_classes * size)
            .map(|at| self.gradient[members[at % size] * n_classes + at / size])
            .collect();
        vectorised(
            #[inline(always)]
            || {
                let mut bar = gap;
                for _ in 0..300 {
                    // Only the worse half of the violations is worth a step.
                    let (least, mut worst) = ((bar / 2.0).max(goal), 0.0f64);
                    for (member, (&at, row)) in members.iter().zip(kernel.chunks_exact(size)).enumerate() {
                        let (up, down, gap) = self.pair_by(at, |class| by_class[class * size + member]);
                        worst = worst.max(gap);
                        if gap <= least || self.effort.iterations >= self.limits.max_iterations {
                            continue;
                        }
                        let (upper, value) = (self.upper(at, up), self.values[at * n_classes + up]);
                        let step = (gap / (2.0 * row[member]).max(1e-20)).min(upper - value);
                        self.values[at * n_classes + up] =
                            if step * (1.0 + 1e-13) >= upper - value { upper } else { value + step };
                        self.values[at * n_classes + down] -= step;
                        self.tidy(at);
                        for (class, step) in [(up, step), (down, -step)] {
                            changes[member * n_classes + class] += step;
                            by_class[class * size..][..size]
                                .iter_mut()
                                .zip(row)
                                .for_each(|(slope, value)| *slope += step * value);
                        }
                        self.effort.iterations += 1;
                    }
                    bar = worst;
                    if worst <= goal {
                        break;
                    }
                }
            },
        );
        self.effort.rounds += 1;
        self.limits.watch.report(self.effort.iterations - before, gap)?;
        Ok(changes)
    }

    /// Once the other classes are back at zero, whatever its own class has left is rounding.
    fn tidy(&mut self, at: usize) {
        let values = &mut self.values[at * self.problem.n_classes..][..self.problem.n_classes];
        if values.iter().filter(|&&value| value != 0.0).count() == 1 {
            values.fill(0.0);
        }
    }
}
