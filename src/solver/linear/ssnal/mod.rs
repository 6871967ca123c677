//! A head start for the linear kernel on tall data, in time linear in the rows.
//!
//! This is the proximal point method: it solves the problem plus `|β - centre|² / 2σ`, moves the centre
//! there, and raises `σ`. The dual of each such problem is smooth, and its unknowns are only the weight vector
//! and the two thresholds, so Newton's method solves it. A variable crosses its whole range as its slope
//! crosses a *band*, which narrows as `σ` grows.
//!
//! The wide bands are solved on a sample of the rows, and the narrow ones on the rows near the margin, so
//! only a few passes are over all of them. Crammer and Singer's problem takes every pass over all its rows.

mod crammer_singer;
mod dual;
mod newton;
mod proximal;

use crammer_singer::Joint;
use dual::Dual;
use newton::Newton;
use proximal::Proximal;

use crate::error::Result;
use crate::matrix::LinearFeatures;
use crate::solver::crammer_singer::CrammerSingerProblem;
use crate::solver::{Limits, Point, Problem, Variable};

/// Most problems take some 40 Newton steps. Decomposition finishes any that take more than this.
const MAX_STEPS: u64 = 300;
/// A larger factor means fewer problems, each of which takes more steps.
const GROWTH: f64 = 4.0;
/// A sample has one variable in so many.
const THINNING: usize = 8;

/// A point near the optimum, and the steps that it took.
pub fn approach(
    problem: &Problem,
    features: &dyn LinearFeatures,
    start: Point,
    limits: Limits<'_>,
) -> Result<(Point, u64)> {
    let mut run = Run { features, limits, steps: 0 };
    let dual = run.begin(problem, start.beta.iter().any(|&value| value != 0.0).then_some(&start))?;
    let point = run.descend(dual, 0)?.map(|dual| Point::at(dual.into_values()));
    Ok((point.unwrap_or(start), run.steps))
}

/// The same for Crammer and Singer's problem. Its values are feasible.
pub fn approach_joint(
    problem: &CrammerSingerProblem,
    features: &dyn LinearFeatures,
    limits: Limits<'_>,
) -> Result<(Option<Vec<f64>>, u64)> {
    let mut run = Run { features, limits, steps: 0 };
    Ok((run.descend(Joint::new(problem, features), 0)?.map(|joint| joint.values), run.steps))
}

struct Run<'a> {
    features: &'a dyn LinearFeatures,
    limits: Limits<'a>,
    steps: u64,
}

impl<'a> Run<'a> {
    /// Starts from the solution for a sample, if that has several variables for each unknown. Those weights are
    /// nearer than an earlier solution's, once C has changed.
    fn begin<'p>(&mut self, problem: &'p Problem, start: Option<&Point>) -> Result<Dual<'p>>
    where
        'a: 'p,
    {
        let (size, width) = (problem.variables.len(), self.features.n_features());
        if size / THINNING >= (8 * width).max(1000) {
            let sample = thin(problem);
            // The sample's own error blurs the margin by about this many rows, so a narrower band is no better.
            let blurred = (width * sample.variables.len()).isqrt();
            let dual = self.begin(&sample, None)?;
            if let Some(rough) = self.descend(dual, blurred)? {
                return Ok(Dual::following(problem, self.features, &rough, start));
            }
        }
        let values = start.unwrap_or(&Point::origin(size)).feasible_values(problem);
        Ok(Dual::at_values(problem, self.features, values))
    }

    /// Goes on to the tolerance, or until a solution has fewer free variables than `fewest`. `None` on overflow.
    fn descend<P: Proximal>(&mut self, mut dual: P, fewest: usize) -> Result<Option<P>> {
        let (Limits { tol, max_iterations, monitor }, mut newton) = (self.limits, Newton::new());
        let (last_step, mut has_solved) = (max_iterations.min(self.steps + MAX_STEPS), false);
        while self.steps < last_step && !monitor.is_out_of_time(has_solved && fewest == 0) {
            let direction = newton.direction(&dual, monitor)?;
            let (largest_change, violation, band) = (dual.advance(&direction), dual.violation(), dual.band());
            self.steps += 1;
            monitor.report(1, violation)?;
            if !(largest_change + violation).is_finite() {
                return Ok(None);
            }
            let is_optimal = violation <= tol / 4.0;
            if largest_change > if is_optimal { 0.1 * tol.min(band) } else { 0.3 * band } {
                continue;
            }
            if !is_optimal && (fewest == 0 || dual.freedoms().len() >= fewest) {
                has_solved = true;
                dual.recentre(if band > tol { GROWTH } else { 1.0 });
                continue;
            }
            if fewest == 0 {
                dual.restore();
            }
            if fewest > 0 || dual.violation() <= tol / 4.0 {
                return Ok(Some(dual));
            }
        }
        // Between two solutions, the values make a poor model.
        if has_solved {
            dual.retreat();
        }
        Ok(Some(dual))
    }
}

/// A sample of each group's rising and falling variables. Their bounds widen to the same totals, so that
/// the sums can still be met.
fn thin(problem: &Problem) -> Problem {
    let kind = |variable: &Variable| 2 * usize::from(variable.group) + usize::from(variable.upper > 0.0);
    let (mut counts, mut whole, mut kept, mut variables) = ([0; 4], [0.0; 4], [0.0; 4], Vec::new());
    for variable in problem.variables.iter().filter(|variable| variable.lower < variable.upper) {
        let (kind, range) = (kind(variable), variable.upper - variable.lower);
        if counts[kind] % THINNING == 0 {
            variables.push(*variable);
            kept[kind] += range;
        }
        counts[kind] += 1;
        whole[kind] += range;
    }
    for variable in &mut variables {
        let factor = whole[kind(variable)] / kept[kind(variable)];
        (variable.lower, variable.upper) = (factor * variable.lower, factor * variable.upper);
    }
    Problem { variables, ..*problem }
}
