//! A head start for the linear kernel on wide data, such as text, in time linear in the non-zeros.
//!
//! This is dual coordinate descent on the weight vector (Hsieh and others, 2008). That method cannot keep a
//! sum fixed, so the sums enter as an augmented Lagrangian, and are met only nearly.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::error::Result;
use crate::matrix::LinearFeatures;
use crate::numeric::simd::vectorised;
use crate::solver::{Limits, Point, Problem};

/// Descent crawls near the end. It hands over at this share of the tolerance, or after this many visits to each variable.
const HANDOVER_GAP: f64 = 0.5;
const MAX_PASSES: usize = 100;

/// A point near the optimum, and the passes that it took.
pub fn approach(
    problem: &Problem,
    features: &dyn LinearFeatures,
    start: Point,
    limits: Limits<'_>,
) -> Result<(Point, u64)> {
    let size = problem.variables.len();

    let mut descent = Descent::new(problem, features, start.feasible_values(problem));
    let (mut active, mut random): (Vec<u32>, _) =
        ((0..size as u32).collect(), Xoshiro256PlusPlus::seed_from_u64(0));
    let (mut visits, mut passes, mut range) = (0, 0, [f64::NEG_INFINITY, f64::INFINITY]);
    while visits < MAX_PASSES * size
        && passes < limits.max_iterations
        && !limits.monitor.is_out_of_time(passes > 0)
    {
        let is_complete = active.len() == size;
        (visits, passes) = (visits + active.len().max(size / 100), passes + 1);
        active.shuffle(&mut random);
        range = descent.pass(&mut active, range);
        limits.monitor.report(1, range[1] - range[0])?;
        if range[1] - range[0] <= HANDOVER_GAP * limits.tol {
            if is_complete {
                break;
            }
            (active, range) = ((0..size as u32).collect(), [f64::NEG_INFINITY, f64::INFINITY]);
        }
    }
    let is_finite = descent.values.iter().all(|value| value.is_finite());
    Ok((if is_finite { Point::at(descent.values) } else { start }, passes))
}

/// Samples count as centred, which conditions the problem, yet stay sparse: the mean enters through scalars.
struct Descent<'a> {
    problem: &'a Problem,
    features: &'a dyn LinearFeatures,
    values: Vec<f64>,
    weights: Vec<f64>,
    /// For each variable, its sample times the mean, and its squared distance from the mean.
    geometry: Vec<(f64, f64)>,
    mean_norm: f64,
    mean_output: f64,
    /// Per group, how far its sum is above what it must be, and the multiplier for that.
    excess: [f64; 2],
    multipliers: [f64; 2],
    penalty: f64,
}

impl<'a> Descent<'a> {
    fn new(problem: &'a Problem, features: &'a dyn LinearFeatures, values: Vec<f64>) -> Self {
        let (rows, size) =
            (problem.variables.iter().map(|variable| features.row(variable.sample)), values.len() as f64);
        let (mut mean, mut weights) = (vec![0.0; features.n_features()], vec![0.0; features.n_features()]);
        for (row, &value) in rows.clone().zip(&values) {
            row.add_to(1.0 / size, &mut mean);
            if value != 0.0 {
                row.add_to(value, &mut weights);
            }
        }
        let dot = |vector: &[f64]| mean.iter().zip(vector).map(|(a, b)| a * b).sum::<f64>();
        let (mean_norm, mean_output) = (dot(&mean), dot(&weights));
        let geometry: Vec<_> = rows
            .map(|row| (row.dot(&mean), row.squared_norm_from(0)))
            .map(|(along, norm)| (along, (norm - 2.0 * along + mean_norm).max(0.0)))
            .collect();
        // A penalty of a tenth of the typical curvature holds the sums without slowing each step much.
        let penalty =
            0.1 * geometry.iter().map(|(_, distance)| distance).sum::<f64>() / size + f64::MIN_POSITIVE;
        Self {
            problem,
            features,
            values,
            weights,
            geometry,
            mean_norm,
            mean_output,
            excess: [0.0; 2],
            multipliers: [0.0; 2],
            penalty,
        }
    }

    /// Visits the active variables, drops those that press on a bound harder than any slope of the last
    /// pass, and returns the range of this pass's slopes.
    fn pass(&mut self, active: &mut Vec<u32>, [lowest, highest]: [f64; 2]) -> [f64; 2] {
        let (mut range, mut kept) = ([0.0f64; 2], 0);
        vectorised(
            #[inline(always)]
            || {
                for turn in 0..active.len() {
                    let at = active[turn] as usize;
                    let (variable, value, (along, distance)) =
                        (&self.problem.variables[at], self.values[at], self.geometry[at]);
                    let (row, group) = (self.features.row(variable.sample), usize::from(variable.group & 1));
                    let centring =
                        (self.excess[0] + self.excess[1]) * (self.mean_norm - along) - self.mean_output;
                    let slope = row.dot(&self.weights)
                        + centring
                        + variable.linear
                        + self.multipliers[group]
                        + self.penalty * self.excess[group];
                    if (value <= variable.lower && slope > highest)
                        || (value >= variable.upper && slope < lowest)
                    {
                        continue;
                    }
                    (active[kept], kept) = (at as u32, kept + 1);
                    self.values[at] =
                        (value - slope / (distance + self.penalty)).clamp(variable.lower, variable.upper);
                    let step = self.values[at] - value;
                    if step != 0.0 {
                        range = [range[0].min(slope), range[1].max(slope)];
                        row.add_to(step, &mut self.weights);
                        self.mean_output += step * along;
                        self.excess[group] += step;
                    }
                }
            },
        );
        active.truncate(kept);
        self.multipliers = [0, 1].map(|group| self.multipliers[group] + self.penalty * self.excess[group]);
        range
    }
}
