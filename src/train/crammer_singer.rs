//! Crammer and Singer's joint problem, and its solution as a machine for each class.

use super::solve::TrainedMachine;
use super::targets::TrainingTargets;
use super::trainer::Trainer;
use crate::error::Result;
use crate::params::Params;
use crate::solver::Monitor;
use crate::solver::crammer_singer::{self, CrammerSingerProblem};

pub(super) fn train(
    trainer: &Trainer<'_>,
    params: &Params,
    monitor: &Monitor,
) -> Result<Vec<TrainedMachine>> {
    let targets = &trainer.subproblems.targets;
    let weighted_classes = targets.weighted_classes();
    let problem = formulate(targets, &weighted_classes, params.c);
    let solution = trainer.rows.engine().run(trainer.rows.work(), || {
        let mut matrix = trainer.rows.matrix(params.cache_budget(), false);
        crammer_singer::solve(&problem, &mut *matrix, params.limits(monitor)).map_err(Into::into)
    })?;

    let n_classes = targets.rows_by_class.len();
    let mut trained: Vec<TrainedMachine> = (0..n_classes).map(|_| TrainedMachine::default()).collect();
    // Two classes have opposite scores, so the second's machine, doubled, gives their difference.
    let factor = if n_classes == 2 { 2.0 } else { 1.0 };
    for (example, betas) in solution.beta.chunks(weighted_classes.len()).enumerate() {
        let at_bound = betas[problem.classes[example]] == problem.bounds[example];
        for (&class, &beta) in weighted_classes.iter().zip(betas).filter(|&(_, &beta)| beta != 0.0) {
            let machine = &mut trained[class].machine;
            machine.vectors.push(problem.samples[example]);
            machine.coefficients.push(factor * beta);
            machine.at_bound.push(at_bound);
        }
    }
    if n_classes == 2 {
        trained.remove(0);
    }

    // The report sums over the machines, so the first alone carries the figures of the one solve.
    let first = &mut trained[0];
    first.status = solution.status;
    first.kkt_gap = solution.kkt_gap;
    first.duality_gap = solution.duality_gap;
    first.stats = solution.stats;
    first.machine.iterations = solution.stats.iterations;
    first.machine.dual_objective = -solution.objective;
    Ok(trained)
}

/// The problem over the rows that have weight, ascending. Its classes are positions in `weighted_classes`.
fn formulate(targets: &TrainingTargets, weighted_classes: &[usize], c: f64) -> CrammerSingerProblem {
    let mut labelled_rows: Vec<(u32, usize)> = Vec::new();
    for (position, &class) in weighted_classes.iter().enumerate() {
        labelled_rows.extend(targets.rows_by_class[class].iter().map(|&row| (row, position)));
    }
    labelled_rows.sort_unstable();
    let (samples, classes): (Vec<u32>, Vec<usize>) = labelled_rows.into_iter().unzip();
    let bounds = samples.iter().map(|&row| c * targets.weights[row as usize]).collect();
    CrammerSingerProblem { samples, classes, bounds, n_classes: weighted_classes.len() }
}
