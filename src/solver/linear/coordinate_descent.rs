//! Dual coordinate descent (Hsieh and others, 2008), as in LIBLINEAR, for wide data such as text.
//!
//! That method cannot keep a sum fixed. So with `e = Σβ - required` for each group, the objective gets the augmented
//! Lagrangian term `λ e + ½ penalty e²`, and the sums are met only nearly. A step on one variable is
//!
//! ```text
//! βᵢ ← clamp(βᵢ - gᵢ / (|xᵢ - x̄|² + penalty))    with gᵢ = w·xᵢ + linearᵢ + λ + penalty e
//! ```

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::error::Result;
use crate::matrix::StoredFeatures;
use crate::numeric::simd::vectorised;
use crate::solver::monitor::Limits;
use crate::solver::problem::Problem;
use crate::solver::shrinking::GradientRange;
use crate::solver::solution::{Point, Start};

/// Coordinate descent is slow near the end. It hands over at this share of the tolerance, or after this many visits
/// to each variable.
const HANDOVER_GAP: f64 = 0.5;
const MAX_PASSES: usize = 100;
/// A penalty of this share of the typical curvature holds the sums without slowing each step much.
const PENALTY_SHARE: f64 = 0.1;

/// A point near the optimum, and whether it is as near as it was meant to be. Its iterations are passes over the active variables.
pub fn initialise(
    problem: &Problem,
    features: &dyn StoredFeatures,
    start: Point,
    limits: Limits<'_>,
) -> Result<(Start, bool)> {
    let size = problem.variables.len();
    let all_variables = || (0..size as u32).collect::<Vec<u32>>();
    let mut descent = CoordinateDescent::new(problem, features, start.feasible_beta(problem));
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut active = all_variables();
    let mut range = GradientRange::EVERYTHING;
    let mut n_visits = 0;
    let mut n_passes = 0;
    let mut has_converged = false;
    while n_visits < MAX_PASSES * size
        && n_passes < limits.max_iterations
        && !limits.monitor.is_out_of_time(n_passes > 0)
    {
        let visits_all = active.len() == size;
        n_visits += active.len().max(size / 100);
        n_passes += 1;
        active.shuffle(&mut random);
        range = descent.pass(&mut active, range);
        let gap = range.high - range.low;
        limits.monitor.report(1, gap)?;
        if gap <= HANDOVER_GAP * limits.tol {
            if visits_all {
                has_converged = true;
                break;
            }
            active = all_variables();
            range = GradientRange::EVERYTHING;
        }
    }
    let is_finite = descent.beta.iter().all(|beta| beta.is_finite());
    let point = if is_finite { Point::at(descent.beta) } else { start };
    Ok((Start::new(point, n_passes), has_converged))
}

/// The samples count as centred on their mean `x̄`, which conditions the problem. They stay sparse, because the mean
/// enters only through scalars.
struct CoordinateDescent<'a> {
    problem: &'a Problem,
    features: &'a dyn StoredFeatures,
    beta: Vec<f64>,
    /// `w = Xᵀβ`, without centring.
    weights: Vec<f64>,
    geometry: Vec<Geometry>,
    /// `x̄·x̄` and `x̄·w`
    mean_dot_mean: f64,
    mean_dot_weights: f64,
    /// Each group's `e` and `λ`.
    excess: [f64; 2],
    multipliers: [f64; 2],
    penalty: f64,
}

/// How a variable's sample lies relative to the mean.
#[derive(Clone, Copy)]
struct Geometry {
    /// `x·x̄`
    dot_mean: f64,
    /// `|x - x̄|²`
    squared_distance: f64,
}

impl<'a> CoordinateDescent<'a> {
    /// `beta` must be feasible.
    fn new(problem: &'a Problem, features: &'a dyn StoredFeatures, beta: Vec<f64>) -> Self {
        let rows = || problem.variables.iter().map(|variable| features.row(variable.sample));
        let size = beta.len() as f64;
        let mut mean = vec![0.0; features.n_features()];
        let mut weights = vec![0.0; features.n_features()];
        for (row, &beta) in rows().zip(&beta) {
            row.add_to(1.0 / size, &mut mean);
            if beta != 0.0 {
                row.add_to(beta, &mut weights);
            }
        }
        let mean_dot = |vector: &[f64]| mean.iter().zip(vector).map(|(a, b)| a * b).sum::<f64>();
        let mean_dot_mean = mean_dot(&mean);
        let geometry: Vec<Geometry> = rows()
            .map(|row| {
                let dot_mean = row.dot(&mean);
                let squared_distance = (row.squared_norm_from(0) - 2.0 * dot_mean + mean_dot_mean).max(0.0);
                Geometry { dot_mean, squared_distance }
            })
            .collect();
        let total_curvature: f64 = geometry.iter().map(|own| own.squared_distance).sum();
        Self {
            problem,
            features,
            beta,
            mean_dot_mean,
            mean_dot_weights: mean_dot(&weights),
            weights,
            geometry,
            excess: [0.0; 2],
            multipliers: [0.0; 2],
            penalty: PENALTY_SHARE * total_curvature / size + f64::MIN_POSITIVE,
        }
    }

    /// Takes a step on each active variable, and shrinks those at a bound whose gradient is outside `last_range`.
    /// Returns the range of the gradients of the variables that moved.
    fn pass(&mut self, active: &mut Vec<u32>, last_range: GradientRange) -> GradientRange {
        let mut range = GradientRange { low: 0.0, high: 0.0 };
        let mut n_kept = 0;
        vectorised(
            #[inline(always)]
            || {
                for position in 0..active.len() {
                    let at = active[position] as usize;
                    let variable = &self.problem.variables[at];
                    let beta = self.beta[at];
                    let gradient = self.gradient(at);
                    if last_range.shrinks(beta, variable.lower, variable.upper, gradient) {
                        continue;
                    }
                    active[n_kept] = at as u32;
                    n_kept += 1;
                    if self.step(at, gradient) != 0.0 {
                        range.low = range.low.min(gradient);
                        range.high = range.high.max(gradient);
                    }
                }
            },
        );
        active.truncate(n_kept);
        for (multiplier, excess) in self.multipliers.iter_mut().zip(self.excess) {
            *multiplier += self.penalty * excess;
        }
        range
    }

    #[inline(always)]
    fn gradient(&self, at: usize) -> f64 {
        let variable = &self.problem.variables[at];
        let group = usize::from(variable.group & 1);
        // With centred samples, w·x becomes (w - e x̄)·(x - x̄), where e is the total excess.
        let total_excess = self.excess[0] + self.excess[1];
        let centring =
            total_excess * (self.mean_dot_mean - self.geometry[at].dot_mean) - self.mean_dot_weights;
        let kernel_sum = self.features.row(variable.sample).dot(&self.weights) + centring;
        kernel_sum + variable.linear + self.multipliers[group] + self.penalty * self.excess[group]
    }

    /// Moves one variable to its optimum, and returns the change.
    #[inline(always)]
    fn step(&mut self, at: usize, gradient: f64) -> f64 {
        let variable = &self.problem.variables[at];
        let geometry = self.geometry[at];
        let before = self.beta[at];
        let curvature = geometry.squared_distance + self.penalty;
        self.beta[at] = (before - gradient / curvature).clamp(variable.lower, variable.upper);
        let change = self.beta[at] - before;
        if change != 0.0 {
            self.features.row(variable.sample).add_to(change, &mut self.weights);
            self.mean_dot_weights += change * geometry.dot_mean;
            self.excess[usize::from(variable.group & 1)] += change;
        }
        change
    }
}
