//! Kernel ridge, and its solution as a machine.

use super::assemble::assemble;
use super::solve::TrainedMachine;
use super::trainer::Trainer;
use crate::error::Result;
use crate::gram::Gram;
use crate::gram::ridge::Limits;
use crate::model::{Machine, ModelParts};
use crate::params::Params;
use crate::solver::{Monitor, SolverStats};

pub(super) fn train(trainer: &Trainer<'_>, params: &Params, monitor: &Monitor) -> Result<ModelParts> {
    let targets = &trainer.subproblems.targets;
    let rows: Vec<usize> = targets.rows_by_class[0].iter().map(|&row| row as usize).collect();
    let samples = trainer.rows.select(&rows)?;
    let [values, weights] =
        [&targets.values, &targets.weights].map(|all| Vec::from_iter(rows.iter().map(|&row| all[row])));

    let operator =
        Gram::new(trainer.kernel.clone()).device(params.compute.clone()).operator(&samples, &samples)?;
    let limits = Limits {
        tol: params.tol,
        max_products: params.max_iterations,
        cache_bytes: params.cache_bytes,
        monitor,
    };
    let mut solved = operator.solve_within(&values, &weights, 1.0 / params.c, limits)?;
    monitor.finish_one();

    let machine = Machine {
        vectors: targets.rows_by_class[0].clone(),
        coefficients: solved.coefficients.remove(0),
        at_bound: vec![false; rows.len()],
        iterations: solved.n_products,
        dual_objective: solved.dual_objective,
        ..Machine::default()
    };
    let trained = TrainedMachine {
        machine,
        status: solved.status,
        kkt_gap: solved.residual,
        duality_gap: solved.duality_gap,
        tube: None,
        stats: SolverStats { iterations: solved.n_products, ..SolverStats::default() },
    };
    let mut parts = assemble(trainer, targets, params, vec![trained])?;
    parts.report.usage = operator.usage();
    Ok(parts)
}
