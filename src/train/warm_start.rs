//! Starting points from earlier solutions. Any start gives the same answer, and a near one gives it sooner.

use super::trainer::Solved;
use crate::formulation::{Example, Task};
use crate::model::Model;
use crate::params::Params;
use crate::solver::Point;

/// A machine's solution, with the rows that it is over.
#[derive(Clone, Debug, Default)]
pub(crate) struct WarmStart {
    /// Ascending.
    pub rows: Vec<u64>,
    pub point: Point,
}

impl WarmStart {
    /// The point for these rows, which ascend. New rows start at zero, with their outputs still to be computed.
    pub fn recall(&self, rows: impl Iterator<Item = u64>, per_row: usize) -> Point {
        let mut point = Point::default();
        let (mut known, mut carried) = (self.rows.iter().zip(0..).peekable(), 0);
        for row in rows {
            while known.next_if(|&(&next, _)| next < row).is_some() {}
            let found = known.next_if(|&(&next, _)| next == row);
            for at in (0..per_row).map(|part| found.map(|(_, at)| at * per_row + part)) {
                point.beta.push(at.map_or(0.0, |at| self.point.beta[at]));
                point.kernel_sums.push(at.map_or(f64::NAN, |at| self.point.kernel_sums[at]));
                point.error_bounds.push(at.map_or(0.0, |at| self.point.error_bounds[at]));
                carried += usize::from(at.is_some_and(|at| self.point.beta[at] != 0.0));
            }
        }
        // The outputs still count any support vector that has gone.
        if carried < self.point.beta.iter().filter(|&&value| value != 0.0).count() {
            point.without_kernel_sums()
        } else {
            point
        }
    }
}

/// The factor that keeps variables at their bounds as the parameters change.
pub(crate) fn c_ratio(from: &Params, to: &Params) -> f64 {
    Some(to.c / from.c).filter(|ratio| to.task.has_c() && ratio.is_normal()).unwrap_or(1.0)
}

/// A start from a machine of a model that was fitted to much the same rows.
pub(crate) fn from_model(
    model: &Model,
    machine: usize,
    params: &Params,
    examples: &[Example],
) -> Option<Point> {
    let (machine, per_row) = (
        model.machines().get(machine).filter(|_| !model.is_approximate())?,
        params.task.variables_per_example(),
    );
    // Nu-SVC's coefficients were divided by its margin, and the largest was at most a weight.
    let largest =
        machine.coefficients.iter().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    let factor = if params.task == Task::NuSvc {
        1.0 / largest
    } else {
        c_ratio(model.params(), params) / model.unit()
    };
    let mut point = Point::at(vec![0.0; examples.len() * per_row]);
    for (&vector, &coefficient) in machine.vectors.iter().zip(&machine.coefficients) {
        if let Ok(at) =
            examples.binary_search_by_key(&model.support()[vector as usize], |example| example.row as usize)
        {
            point.beta[at * per_row + usize::from(coefficient < 0.0) * (per_row - 1)] = factor * coefficient;
        }
    }
    point.beta.iter().all(|value| value.is_finite()).then_some(point)
}

/// What a solved machine leaves for later batches.
#[derive(Default)]
pub(crate) struct FinalState {
    pub rows: Vec<u32>,
    pub point: Point,
    /// How far each row's score is from a margin.
    pub distances: Vec<f64>,
}

impl FinalState {
    pub fn new(examples: &[Example], Solved { problem, solution, offsets }: Solved) -> Self {
        let slopes = problem.variables.iter().zip(&solution.point.kernel_sums);
        let slopes: Vec<f64> = slopes
            .map(|(v, output)| {
                offsets.scale
                    * (output + v.linear - solution.optimality.thresholds[usize::from(v.group)]).abs()
            })
            .collect();
        let distances = slopes
            .chunks(slopes.len() / examples.len())
            .map(|own| own.iter().copied().fold(f64::INFINITY, f64::min))
            .collect();
        Self { rows: examples.iter().map(|example| example.row).collect(), point: solution.point, distances }
    }
}
