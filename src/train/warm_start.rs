//! Starting points from earlier solutions. Any start gives the same answer, and a near one gives it sooner.

use super::solve::SolvedProblem;
use crate::formulation::{Example, Task};
use crate::model::Model;
use crate::params::Params;
use crate::solver::{Point, Variable};

/// A machine's solution, with the rows of the stream that it is over.
#[derive(Clone, Debug, Default)]
pub(crate) struct WarmStart {
    /// These ascend.
    pub row_ids: Vec<u64>,
    pub point: Point,
}

impl WarmStart {
    /// The point for these rows, which ascend. New rows start at zero, with their kernel sums still to be computed.
    pub(super) fn point_for(&self, row_ids: impl Iterator<Item = u64>, variables_per_row: usize) -> Point {
        let mut point = Point::default();
        let mut position = 0;
        for row_id in row_ids {
            while self.row_ids.get(position).is_some_and(|&known| known < row_id) {
                position += 1;
            }
            let is_known = self.row_ids.get(position) == Some(&row_id);
            for variable in position * variables_per_row..(position + 1) * variables_per_row {
                point.beta.push(if is_known { self.point.beta[variable] } else { 0.0 });
                point.kernel_sums.push(if is_known { self.point.kernel_sums[variable] } else { f64::NAN });
                point.error_bounds.push(if is_known { self.point.error_bounds[variable] } else { 0.0 });
            }
        }
        let count_support = |point: &Point| point.beta.iter().filter(|&&beta| beta != 0.0).count();
        // The stored kernel sums still include any support vector that has been dropped.
        if count_support(&point) < count_support(&self.point) { point.without_kernel_sums() } else { point }
    }
}

/// `C_to / C_from`. Multiplying a solution by it keeps bounded variables at their bounds, which is alpha seeding
/// (DeCoste and Wagstaff, 2000).
pub(super) fn c_ratio(from: &Params, to: &Params) -> f64 {
    let ratio = to.c / from.c;
    if to.task.has_c() && ratio.is_normal() { ratio } else { 1.0 }
}

/// A start from a machine of a model that was fitted to much the same rows.
pub(super) fn from_model(
    model: &Model,
    machine: usize,
    params: &Params,
    examples: &[Example],
) -> Option<Point> {
    if model.is_approximate() {
        return None;
    }
    let machine = model.machines().get(machine)?;
    let factor = if params.task == Task::NuSvc {
        // Nu-SVC's coefficients were divided by its margin, and before that the largest was at most a weight.
        let sizes = machine.coefficients.iter().map(|coefficient| coefficient.abs());
        1.0 / sizes.fold(f64::MIN_POSITIVE, f64::max)
    } else {
        c_ratio(model.params(), params) / model.parts().score_unit()
    };
    let variables_per_example = params.task.variables_per_example();
    let mut point = Point::at(vec![0.0; examples.len() * variables_per_example]);
    for (position, coefficient) in machine.terms() {
        let row = model.support()[position];
        if let Ok(example) = examples.binary_search_by_key(&row, |example| example.row as usize) {
            // In regression, an example's first variable is positive and its second negative.
            let offset = if coefficient < 0.0 { variables_per_example - 1 } else { 0 };
            point.beta[example * variables_per_example + offset] = factor * coefficient;
        }
    }
    point.beta.iter().all(|beta| beta.is_finite()).then_some(point)
}

/// What a solved machine leaves for a later fit.
#[derive(Default)]
pub(super) struct FinalState {
    pub rows: Vec<u32>,
    pub point: Point,
    /// How far each row's score is from the nearest margin.
    pub margin_distances: Vec<f64>,
}

impl FinalState {
    pub fn new(examples: &[Example], solved: SolvedProblem) -> Self {
        let SolvedProblem { problem, solution, offsets } = solved;
        let distance = |(variable, kernel_sum): (&Variable, &f64)| {
            let gradient = kernel_sum + variable.linear;
            let threshold = solution.optimality.thresholds[usize::from(variable.group)];
            offsets.scale * (gradient - threshold).abs()
        };
        let by_variable: Vec<f64> =
            problem.variables.iter().zip(&solution.point.kernel_sums).map(distance).collect();
        let nearest = |distances: &[f64]| distances.iter().copied().fold(f64::INFINITY, f64::min);
        let margin_distances = by_variable.chunks(by_variable.len() / examples.len()).map(nearest).collect();
        let rows = examples.iter().map(|example| example.row).collect();
        Self { rows, point: solution.point, margin_distances }
    }
}
