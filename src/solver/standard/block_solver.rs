//! Solves a block by SMO steps, with an active-set Newton step now and then.
//!
//! Among many free variables with a flat objective, SMO converges slowly. Whenever its steps have cost as much as a
//! Newton step would, one is taken, so that neither method can waste more than half the time.

use super::block::Block;
use super::smo::Smo;
use crate::numeric::simd::Real;
use crate::solver::active_set::{self, FreeVariable};
use crate::solver::decomposition::BlockLimits;
use crate::tuning::solver::{factorisation_cycles, smo_step_cycles};

/// The fewest SMO steps between two Newton steps. They free the variables that the next one will move.
const LEAST_SMO_STEPS: u64 = 32;

#[derive(Default)]
pub struct StepCounts {
    pub smo: u64,
    pub newton: u64,
}

pub fn solve<T: Real>(block: &mut Block<'_, T>, limits: BlockLimits) -> StepCounts {
    let smo = Smo::new(block, limits.gap);
    let step_cycles = smo_step_cycles(size_of_val(&block.gradient[..]));
    let two_sweeps = 2 * block.variables.len() as u64;
    let mut counts = StepCounts::default();
    let mut steps_before_newton = two_sweeps;
    // The cycles spent on SMO, less those spent on Newton steps.
    let mut newton_credit = 0.0;
    while counts.smo < limits.steps {
        let allowed = steps_before_newton.min(limits.steps - counts.smo);
        let taken = smo.take_steps(block, allowed);
        counts.smo += taken;
        if taken < allowed || counts.smo == limits.steps {
            break;
        }

        newton_credit += taken as f64 * step_cycles;
        let free = block.free_variables();
        let newton_cycles = factorisation_cycles(free.len());
        if newton_credit > newton_cycles {
            newton_credit -= take_newton_step(block, &free);
            counts.newton += 1;
        }
        steps_before_newton =
            ((newton_cycles / step_cycles) as u64).clamp(LEAST_SMO_STEPS, LEAST_SMO_STEPS + two_sweeps);
    }
    counts
}

/// Returns the cycles spent.
fn take_newton_step<T: Real>(block: &mut Block<'_, T>, free: &[usize]) -> f64 {
    let describe = |&at: &usize| FreeVariable {
        index: at,
        group: block.variables[at].group.into(),
        gradient: block.gradient[at].wide(),
        room_up: block.variables[at].upper - block.beta[at],
        room_down: block.beta[at] - block.variables[at].lower,
    };
    let hessian = |a: usize, b: usize| block.kernel_row(a)[b].wide();
    let step = active_set::newton_step(free.iter().map(describe).collect(), hessian, T::PRECISION);

    // The gradient follows the variables as they are rounded, and not the step as it was meant.
    let mut changes = Vec::with_capacity(step.changes.len());
    for (at, change) in step.changes {
        let before = block.beta[at];
        block.set_beta(at, block.variables[at].moved(before, change));
        changes.push((at, block.beta[at] - before));
    }
    block.update_gradient(&changes);
    step.cycles
}
