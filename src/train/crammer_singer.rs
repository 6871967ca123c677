//! Crammer and Singer's joint problem, and its solution as a machine for each class.

use super::trainer::{Trained, Trainer};
use crate::error::Result;
use crate::model::Machine;
use crate::params::Params;
use crate::solver::Monitor;
use crate::solver::crammer_singer::{self, CrammerSingerProblem};

pub(super) fn train(trainer: &Trainer<'_>, params: &Params, monitor: &Monitor) -> Result<Vec<Trained>> {
    let subproblems = &trainer.subproblems;
    let live: Vec<usize> =
        (0..subproblems.members.len()).filter(|&class| !subproblems.members[class].is_empty()).collect();
    let mut rows: Vec<(u32, usize)> = live
        .iter()
        .enumerate()
        .flat_map(|(at, &class)| subproblems.members[class].iter().map(move |&row| (row, at)))
        .collect();
    rows.sort_unstable();
    let (samples, classes): (Vec<u32>, Vec<usize>) = rows.into_iter().unzip();
    let bounds = samples.iter().map(|&row| params.c * subproblems.weights[row as usize]).collect();
    let problem = CrammerSingerProblem { samples, classes, bounds, n_classes: live.len() };
    let solve = || {
        crammer_singer::solve(
            &problem,
            &mut *trainer.set.matrix(params.cache_bytes, false),
            params.limits(monitor),
        )
    };
    let solution = trainer.set.engine.run(trainer.set.work(), solve)?;

    let mut trained: Vec<Trained> = subproblems.members.iter().map(|_| Trained::default()).collect();
    // Two classes have opposite scores, and their one machine gives the difference.
    let factor = if trained.len() == 2 { 2.0 } else { 1.0 };
    for (at, values) in solution.values.chunks(live.len()).enumerate() {
        for (&class, &value) in live.iter().zip(values).filter(|&(_, &value)| value != 0.0) {
            let Machine { vectors, coefficients, at_bound, .. } = &mut trained[class].machine;
            vectors.push(problem.samples[at]);
            coefficients.push(factor * value);
            at_bound.push(values[problem.classes[at]] == problem.bounds[at]);
        }
    }
    trained.drain(..trained.len() - subproblems.n_machines());
    let first = &mut trained[0];
    (first.status, first.kkt_gap, first.duality_gap, first.stats) =
        (solution.status, solution.kkt_gap, solution.duality_gap, solution.stats);
    (first.machine.iterations, first.machine.dual_objective) =
        (solution.stats.iterations, -solution.objective);
    Ok(trained)
}
