//! Solves one machine's dual problem, and reads the machine off the solution.

use super::subproblems::Subproblems;
use crate::error::Result;
use crate::formulation::{DecisionOffsets, Example, side_weights};
use crate::matrix::KernelMatrix;
use crate::model::Machine;
use crate::params::Params;
use crate::solver::{Monitor, Point, Problem, Solution, SolverStats, Status};

/// One machine's problem, with its solution.
pub(super) struct SolvedProblem {
    pub problem: Problem,
    pub solution: Solution,
    pub offsets: DecisionOffsets,
}

/// A machine whose `vectors` are still training rows, and how its solve went.
#[derive(Default)]
pub(super) struct TrainedMachine {
    pub machine: Machine,
    pub status: Status,
    pub kkt_gap: f64,
    pub duality_gap: f64,
    pub tube: Option<f64>,
    pub stats: SolverStats,
}

/// Gives `None` if one of two classes has no weight, so that there is nothing to solve.
pub(super) fn solve(
    params: &Params,
    subproblems: &Subproblems,
    examples: &[Example],
    matrix: &mut dyn KernelMatrix,
    start: Option<Point>,
    monitor: &Monitor,
) -> Result<Option<SolvedProblem>> {
    if params.task.is_classification() && side_weights(examples).contains(&0.0) {
        monitor.finish_one();
        return Ok(None);
    }
    let formulation = subproblems.formulation(params);
    let problem = formulation.problem(examples);
    let solution = params.solver.solve(&problem, matrix, start, params.limits(monitor))?;
    let offsets = formulation.recover(&solution)?;
    Ok(Some(SolvedProblem { problem, solution, offsets }))
}

/// The score of a machine that had nothing to solve: it always points to the class that has weight.
fn constant_score(examples: &[Example]) -> f64 {
    let [_, positive_weight] = side_weights(examples);
    if positive_weight > 0.0 { 1.0 } else { -1.0 }
}

impl SolvedProblem {
    /// The score of each of its examples, whether it had weight or not.
    pub fn scores(&self, n_examples: usize) -> Vec<f64> {
        let kernel_sums = &self.solution.point.kernel_sums;
        let one_per_example = kernel_sums.iter().step_by(kernel_sums.len() / n_examples);
        one_per_example.map(|sum| self.offsets.scale * sum + self.offsets.intercept).collect()
    }
}

impl TrainedMachine {
    pub fn new(examples: &[Example], solved: Option<&SolvedProblem>) -> Self {
        let Some(SolvedProblem { problem, solution, offsets }) = solved else {
            let machine = Machine { intercept: constant_score(examples), ..Machine::default() };
            return Self { machine, ..Self::default() };
        };
        let mut machine = Machine {
            intercept: offsets.intercept,
            iterations: solution.stats.iterations,
            // A plain negation would turn 0 into -0.
            dual_objective: 0.0 - solution.optimality.objective,
            ..Machine::default()
        };
        let variables_per_example = problem.variables.len() / examples.len();
        let betas = solution.point.beta.chunks(variables_per_example);
        let variables = problem.variables.chunks(variables_per_example);
        for ((example, betas), variables) in examples.iter().zip(betas).zip(variables) {
            let beta: f64 = betas.iter().sum();
            if beta != 0.0 {
                let at_bound =
                    variables.iter().any(|variable| beta == variable.lower || beta == variable.upper);
                machine.vectors.push(example.row);
                machine.coefficients.push(offsets.scale * beta);
                machine.at_bound.push(at_bound);
            }
        }
        Self {
            machine,
            status: solution.status,
            kkt_gap: solution.kkt_gap,
            duality_gap: solution.optimality.duality_gap,
            stats: solution.stats,
            tube: offsets.tube,
        }
    }
}
