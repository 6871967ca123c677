//! Refuses what no solver could finish, before any kernel work.

use super::subproblems::Subproblems;
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::params::Params;

/// `nu` may pass its limit by this share, because the limit is rounded.
const NU_ROUNDING: f64 = 1e-12;

pub(super) fn check(subproblems: &Subproblems, params: &Params) -> Result<()> {
    let sizes = (0..subproblems.n_machines()).map(|machine| subproblems.n_examples(machine));
    params.solver.check_size(sizes.max().unwrap_or(0) * params.task.variables_per_example())?;

    let targets = &subproblems.targets;
    let total_of = |rows: &Vec<u32>| rows.iter().map(|&row| targets.weights[row as usize]).sum();
    let class_totals: Vec<f64> = targets.rows_by_class.iter().map(total_of).collect();
    if !class_totals.iter().sum::<f64>().is_finite() {
        return Err(Error::Data("the weights add up to more than float64 can hold".into()));
    }
    if params.task == Task::NuSvc {
        check_nu(subproblems, &class_totals, params.nu)?;
    }
    Ok(())
}

/// Nu-SVC is feasible if and only if `ν ≤ 2 min(W₊, W₋) / (W₊ + W₋)`, where `W` is a class's total weight
/// (Chang and Lin, 2001). A machine with an empty class has nothing to solve.
fn check_nu(subproblems: &Subproblems, class_totals: &[f64], nu: f64) -> Result<()> {
    let total: f64 = class_totals.iter().sum();
    let largest_nu = |machine: usize| {
        let [one, other] = match subproblems.pair(machine) {
            Some((first, second)) => [class_totals[first], class_totals[second]],
            None => [class_totals[machine], total - class_totals[machine]],
        };
        let lighter = one.min(other);
        if lighter > 0.0 { 2.0 * lighter / (one + other) } else { 1.0 }
    };
    let limits = (0..subproblems.n_machines()).map(largest_nu).enumerate();
    match limits.min_by(|(_, a), (_, b)| a.total_cmp(b)) {
        Some((machine, limit)) if nu > limit * (1.0 + NU_ROUNDING) => {
            let classes = subproblems.describe(machine).unwrap_or_default();
            Err(Error::Unsolvable(format!(
                "nu {nu} is infeasible for {classes}: the largest feasible nu is {limit}"
            )))
        }
        _ => Ok(()),
    }
}
