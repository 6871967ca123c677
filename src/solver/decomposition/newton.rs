//! Takes an active-set Newton step in a block.

use super::smo::Block;
use crate::numeric::simd::Real;
use crate::solver::active_set::{self, Free};

/// Takes the step among these variables if it lowers the objective, and returns the cycles spent.
pub fn step<T: Real>(block: &mut Block<'_, T>, free: &[usize]) -> f64 {
    let describe = |&at: &usize| Free {
        index: at,
        group: block.variables[at].group.into(),
        gradient: block.gradient[at].wide(),
        room_up: block.variables[at].upper - block.values[at],
        room_down: block.values[at] - block.variables[at].lower,
    };
    let step =
        active_set::step(free.iter().map(describe).collect(), |a, b| block.row(a)[b].wide(), T::PRECISION);

    // The gradient follows the values as they are rounded.
    let mut changes = step.changes;
    for (at, change) in &mut changes {
        let before = block.values[*at];
        block.set(*at, block.variables[*at].moved(before, *change));
        *change = block.values[*at] - before;
    }
    block.follow(&changes);
    step.cycles
}
