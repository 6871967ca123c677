//! A head start for the linear kernel on tall data, in time linear in the rows.
//!
//! This is the proximal point method: it solves the problem plus `|β - centre|² / 2σ`, moves the centre
//! there, and raises `σ`. The dual of each such problem is smooth, and its unknowns are only the weight vector
//! and the two thresholds, so Newton's method with conjugate gradients solves it in a few passes over the rows.

use std::hint::select_unpredictable as select;

use super::{Limits, Point, Problem};
use crate::error::Result;
use crate::matrix::Features;
use crate::simd::{sum_over, vectorised};

/// Most problems take some 40 Newton steps. Decomposition finishes any that take more than this.
const MAX_STEPS: u64 = 300;
const MAX_CONJUGATE_STEPS: usize = 200;
/// A larger factor means fewer problems, each of which takes more steps.
const GROWTH: f64 = 4.0;

/// A point near the optimum, and the steps that it took.
pub fn approach(
    problem: &Problem,
    features: &dyn Features,
    start: Point,
    limits: Limits<'_>,
) -> Result<(Point, u64)> {
    let size = problem.variables.len();
    let reach =
        problem.variables.iter().map(|variable| variable.upper - variable.lower).sum::<f64>() / size as f64;

    let (mut dual, mut steps) = (Dual::new(problem, features, problem.nearest_feasible(&start), reach), 0);
    while steps < MAX_STEPS.min(limits.max_iterations) && !limits.watch.is_out_of_time(steps > 0) {
        let direction = dual.newton_direction(limits)?;
        let (largest_change, violation) = (dual.advance(&direction), dual.violation());
        steps += 1;
        limits.watch.report(1, violation)?;
        // A variable crosses its whole range as its slope changes by this much.
        let band = reach / dual.sigma;
        if !(largest_change + violation).is_finite() {
            return Ok((start, steps));
        } else if violation <= limits.tol / 4.0 && largest_change <= 0.1 * limits.tol.min(band) {
            break;
        } else if violation > limits.tol / 4.0 && largest_change <= 0.3 * band {
            dual.recentre(if band > limits.tol { GROWTH } else { 1.0 });
        }
    }
    Ok((Point { values: dual.values, outputs: vec![f64::NAN; size], drift: 0.0 }, steps))
}

/// Vectors over the unknowns hold the weights and then the two thresholds.
struct Dual<'a> {
    problem: &'a Problem,
    features: &'a dyn Features,
    samples: Vec<u32>,
    sigma: f64,
    centre: Vec<f64>,
    unknowns: Vec<f64>,
    /// For each variable: its gradient less its threshold, and the value that this gives it.
    slopes: Vec<f64>,
    values: Vec<f64>,
    /// The values times their samples, and minus each group's sum.
    image: Vec<f64>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorised(
        #[inline(always)]
        || sum_over(a, b, |a, b| a * b),
    )
}

fn add(to: &mut [f64], factor: f64, from: &[f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
}

impl<'a> Dual<'a> {
    fn new(problem: &'a Problem, features: &'a dyn Features, values: Vec<f64>, reach: f64) -> Self {
        let (samples, size) =
            (problem.variables.iter().map(|variable| variable.sample).collect(), values.len());
        let [unknowns, slopes, image] = Default::default();
        let mut dual = Self {
            problem,
            features,
            samples,
            sigma: 1.0,
            centre: values.clone(),
            unknowns,
            slopes,
            values,
            image,
        };
        dual.image = dual.combine(0..size, &dual.values);
        dual.unknowns = [&dual.image[..features.n_features()], &[0.0; 2]].concat();
        dual.slopes = dual.project(0..size, &dual.samples, &dual.unknowns);
        dual.slopes
            .iter_mut()
            .zip(&problem.variables)
            .for_each(|(slope, variable)| *slope += variable.linear);
        let spread = dual.slopes.iter().map(|slope| slope.abs()).sum::<f64>() / size as f64;
        dual.sigma = reach / (2.0 * spread).max(1e-3);
        dual.follow_slopes();
        dual
    }

    /// What a vector over the unknowns adds to the slopes of these variables.
    fn project(&self, variables: impl Iterator<Item = usize>, samples: &[u32], vector: &[f64]) -> Vec<f64> {
        let (weights, thresholds) = vector.split_at(vector.len() - 2);
        let mut changes = self.features.project(samples, weights);
        changes
            .iter_mut()
            .zip(variables)
            .for_each(|(change, at)| *change -= thresholds[usize::from(self.problem.variables[at].group)]);
        changes
    }

    /// The transpose of that.
    fn combine(&self, variables: impl Iterator<Item = usize>, amounts: &[f64]) -> Vec<f64> {
        let (mut samples, mut factors, mut sums) = (Vec::new(), Vec::new(), [0.0; 2]);
        for (at, &amount) in variables.zip(amounts).filter(|&(_, &amount)| amount != 0.0) {
            samples.push(self.samples[at]);
            factors.push(amount);
            sums[usize::from(self.problem.variables[at].group)] -= amount;
        }
        let mut vector = self.features.combine(&samples, &factors);
        vector.extend(sums);
        vector
    }

    fn follow_slopes(&mut self) {
        let mut changes = std::mem::take(&mut self.values);
        let terms = self.problem.variables.iter().zip(&self.centre).zip(&self.slopes);
        self.values = terms
            .map(|((variable, centre), slope)| {
                (centre - self.sigma * slope).max(variable.lower).min(variable.upper)
            })
            .collect();
        changes.iter_mut().zip(&self.values).for_each(|(old, new)| *old = new - *old);
        let effect = self.combine(0..changes.len(), &changes);
        add(&mut self.image, 1.0, &effect);
    }

    /// How far the values are from meeting the original problem's conditions.
    fn violation(&self) -> f64 {
        self.values.iter().zip(&self.centre).map(|(value, centre)| (value - centre).abs()).fold(0.0, f64::max)
            / self.sigma
    }

    fn recentre(&mut self, growth: f64) {
        self.centre.clone_from(&self.values);
        self.sigma *= growth;
        self.follow_slopes();
    }

    /// The gradient, less the values' part in it.
    fn pull(&self) -> Vec<f64> {
        [&self.unknowns[..self.unknowns.len() - 2], &self.problem.sums.map(|sum| -sum)].concat()
    }

    /// Only the free variables are in the Hessian, and they grow few as `σ` grows.
    fn newton_direction(&self, limits: Limits<'_>) -> Result<Vec<f64>> {
        let free: Vec<usize> = (0..self.values.len())
            .filter(|&at| self.problem.variables[at].is_free(self.values[at]))
            .collect();
        let (samples, width): (Vec<u32>, _) =
            (free.iter().map(|&at| self.samples[at]).collect(), self.features.n_features());
        // The thresholds have no curvature of their own, so a trace of it keeps the matrix definite.
        let own = [vec![1.0; width], vec![1e-3 * self.sigma; 2]].concat();
        let (mut diagonal, stride) = (own.clone(), free.len().div_ceil(1024).max(1));
        for &at in free.iter().step_by(stride) {
            self.features
                .row(self.samples[at])
                .for_each(|feature, value| diagonal[feature] += self.sigma * stride as f64 * value * value);
            diagonal[width + usize::from(self.problem.variables[at].group)] += self.sigma * stride as f64;
        }
        let condition = |residual: &[f64]| {
            residual.iter().zip(&diagonal).map(|(residual, diagonal)| residual / diagonal).collect::<Vec<_>>()
        };

        let (mut solution, mut residual) = (vec![0.0; width + 2], self.image.clone());
        add(&mut residual, -1.0, &self.pull());
        let mut direction = condition(&residual);
        let mut size = dot(&residual, &direction);
        // Steps are cheap once few variables are free, and then it pays to go further.
        let goal = size * (0.3 * free.len() as f64 / self.values.len() as f64).max(1e-4).powi(2);
        for _ in 0..MAX_CONJUGATE_STEPS {
            let mut curved =
                self.combine(free.iter().copied(), &self.project(free.iter().copied(), &samples, &direction));
            curved
                .iter_mut()
                .zip(own.iter().zip(&direction))
                .for_each(|(curved, (own, along))| *curved = self.sigma * *curved + own * along);
            let length = size / dot(&direction, &curved).max(f64::MIN_POSITIVE);
            add(&mut solution, length, &direction);
            add(&mut residual, -length, &curved);

            limits.watch.report(0, f64::INFINITY)?;
            let (mut next, previous) = (condition(&residual), size);
            size = dot(&residual, &next);
            if size <= goal || limits.watch.is_out_of_time(false) {
                break;
            }
            add(&mut next, size / previous, &direction);
            direction = next;
        }
        Ok(solution)
    }

    /// Goes to about the minimum along a direction, and returns the largest change of a slope.
    fn advance(&mut self, direction: &[f64]) -> f64 {
        let changes = self.project(0..self.values.len(), &self.samples, direction);
        let weights = &direction[..direction.len() - 2];
        let (pull, bend) = (dot(&self.pull(), direction), dot(weights, weights));
        let at_start = (pull - dot(&self.image, direction)).abs();
        // The derivative is piecewise linear and rises, so Newton's method within a bracket finds its root.
        let (mut length, mut bracket) = (1.0, [0.0, f64::INFINITY]);
        for _ in 0..30 {
            let (mut first, mut second) = (pull + length * bend, bend);
            for ((variable, centre), (slope, change)) in
                self.problem.variables.iter().zip(&self.centre).zip(self.slopes.iter().zip(&changes))
            {
                let wanted = centre - self.sigma * (slope + length * change);
                let value = select(
                    wanted < variable.lower,
                    variable.lower,
                    select(wanted > variable.upper, variable.upper, wanted),
                );
                first -= value * change;
                second += select(value == wanted, self.sigma * change * change, 0.0);
            }
            if first.abs() <= 0.1 * at_start || at_start == 0.0 {
                break;
            }
            bracket[usize::from(first > 0.0)] = length;
            let next = length - first / second;
            length = if bracket[0] < next && next < bracket[1] {
                next
            } else {
                ((bracket[0] + bracket[1]) / 2.0).min(2.0 * length)
            };
        }
        add(&mut self.unknowns, length, direction);
        add(&mut self.slopes, length, &changes);
        self.follow_slopes();
        length * changes.iter().fold(0.0, |largest, change| change.abs().max(largest))
    }
}
