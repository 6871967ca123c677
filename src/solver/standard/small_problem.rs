//! Solves a small problem as one block, whose kernel rows are computed only as their variables become violators.
//!
//! Rounds would compute most of those values several times, and spend as long again on their own bookkeeping.

use std::cell::OnceCell;
use std::hint::select_unpredictable as select;

use super::block::Block;
use super::block_solver;
use super::variables::Variables;
use crate::numeric::simd::{Aligned, Precision, Real};
use crate::shards::lowest_keys;
use crate::solver::decomposition::BlockLimits;
use crate::solver::monitor::Limits;
use crate::solver::optimality::Extremes;
use crate::solver::problem::Unit;
use crate::solver::status::Stop;
use crate::tuning::solver::{LARGEST_COSTLY_SMALL_PROBLEM, LARGEST_SMALL_PROBLEM, ROWS_PER_BATCH};

/// It aims for this share of the tolerance, so that the certificate usually follows at once.
const SHARE_OF_TOLERANCE: f64 = 0.7;
/// After each batch of rows, the present variables are solved to this share of the gap. While many violators are still
/// absent, going far would be wasted.
const GAP_REDUCTION: f64 = 0.05;
const GAP_REDUCTION_WHILE_GROWING: f64 = 0.3;
/// A problem that takes more steps than this is hard, and gains more from shrinking.
const STEPS_PER_VARIABLE: u64 = 4;
/// Rounding blurs a gradient by about so many roundoffs of the first gap, so a smaller gap means nothing.
const NOISE_ROUNDOFFS: f64 = 500.0;

/// Takes a feasible point near the optimum, if the problem is small. Returns the steps taken.
pub fn solve(variables: &mut Variables<'_>, unit: Unit, limits: Limits<'_>) -> Result<u64, Stop> {
    let size = variables.beta.len();
    let sums = &variables.sums;
    let max_size =
        if sums.matrix.caches_columns() { LARGEST_COSTLY_SMALL_PROBLEM } else { LARGEST_SMALL_PROBLEM };
    if size > max_size {
        return Ok(0);
    }
    let has_huge_gradient = (0..size as u32).any(|at| variables.has_huge_gradient(at));
    if has_huge_gradient || sums.block_precision(0..sums.n_rows() as u32) == Precision::Double {
        solve_in::<f64>(variables, unit, limits)
    } else {
        solve_in::<f32>(variables, unit, limits)
    }
}

fn solve_in<T: Real>(variables: &mut Variables<'_>, unit: Unit, limits: Limits<'_>) -> Result<u64, Stop> {
    let definitions = variables.definitions;
    let size = definitions.len();
    let samples: Vec<u32> = definitions.iter().map(|variable| variable.sample).collect();
    let Some(matrix) = variables.sums.matrix.at_columns(&samples) else { return Ok(0) };
    let gradient = Aligned::collect((0..size as u32).map(|at| T::of(variables.gradient(at))), T::zero());
    let stride = gradient.len();
    let max_steps = limits.max_iterations.min(STEPS_PER_VARIABLE * size as u64);

    // The block borrows its rows from these.
    let batches: Vec<OnceCell<Aligned<T>>> = vec![OnceCell::new(); 2 + 2 * size / ROWS_PER_BATCH];
    let mut batches = batches.iter();
    let mut block = Block::new(definitions, variables.beta.clone(), gradient);
    let mut steps = 0;
    let mut noise = None;
    while steps < max_steps && !limits.monitor.is_out_of_time(steps > 0) {
        let extremes = extremes_of(&block);
        let gap = extremes.gap();
        let noise = *noise.get_or_insert(NOISE_ROUNDOFFS * T::PRECISION.roundoff() * gap);
        let goal = (SHARE_OF_TOLERANCE * extremes.tolerance(limits.tol, unit)).max(noise);
        if gap <= goal || !gap.is_finite() {
            break;
        }

        let entering = absent_violators(&block, &extremes, goal, ROWS_PER_BATCH);
        if !entering.is_empty() {
            let Some(batch) = batches.next() else { break };
            let rows: Vec<u32> = entering.iter().map(|&at| samples[at]).collect();
            let mut values = Aligned::zeros(rows.len() * stride);
            matrix.write(&rows, T::values(&mut values), stride)?;
            block.add_rows(entering.iter().copied(), batch.get_or_init(|| values));
        }

        let reduction =
            if 2 * entering.len() > ROWS_PER_BATCH { GAP_REDUCTION_WHILE_GROWING } else { GAP_REDUCTION };
        let block_limits = BlockLimits { gap: goal.max(reduction * gap), steps: max_steps - steps };
        let taken = block_solver::solve(&mut block, block_limits).smo;
        steps += taken;
        limits.monitor.report(taken, gap)?;
        if taken == 0 && entering.is_empty() {
            break;
        }
    }
    drop(matrix);
    adopt(variables, &block);
    Ok(steps)
}

/// Those of all the variables, present or not.
fn extremes_of<T: Real>(block: &Block<'_, T>) -> Extremes {
    let mut extremes = Extremes::EMPTY;
    for ((variable, &beta), gradient) in block.variables.iter().zip(&block.beta).zip(&*block.gradient) {
        extremes.include(variable.group, variable.sets(beta), gradient.wide());
    }
    extremes
}

/// About `wanted` variables that are not present, and that violate the KKT conditions by more than `goal`. Each set of
/// each group gives its worst.
fn absent_violators<T: Real>(
    block: &Block<'_, T>,
    extremes: &Extremes,
    goal: f64,
    wanted: usize,
) -> Vec<usize> {
    let size = block.beta.len();
    if size <= wanted {
        return (0..size).filter(|&at| !block.is_present(at)).collect();
    }
    let membership = |at: usize| {
        let variable = &block.variables[at];
        select(block.is_present(at), 0, variable.sets(block.beta[at]).bits(variable.group))
    };
    let mut memberships: Vec<u8> = (0..size).map(membership).collect();
    let mut violators = Vec::new();
    let share = wanted / extremes.violated_sets().count().max(1);
    for set in extremes.violated_sets() {
        let key = |(membership, gradient): (&u8, &T)| {
            select(membership & set.bit != 0, set.sign * gradient.wide(), f64::INFINITY)
        };
        let keys: Vec<f64> = memberships.iter().zip(&*block.gradient).map(key).collect();
        for at in lowest_keys(&keys, share, set.opposite_key - goal) {
            memberships[at] = 0;
            violators.push(at);
        }
    }
    violators
}

/// Takes the block's `β`, and updates the kernel sums by one product with its rows.
fn adopt<T: Real>(variables: &mut Variables<'_>, block: &Block<'_, T>) {
    let mut present = (0..block.beta.len()).filter(|&at| block.is_present(at));
    let changes = variables.assign(present.clone().map(|at| (at as u32, block.beta[at])));
    // A row's variables are neighbours.
    let with_variable = |&(row, change): &(u32, f64)| {
        let at = present.find(|&at| variables.row(at as u32) == row);
        (at.expect("the changes ascend by row"), change)
    };
    let effects = block.effects(&changes.iter().map(with_variable).collect::<Vec<_>>());

    let mut by_row = vec![0.0; variables.sums.n_rows()];
    variables.rows.iter().zip(effects).for_each(|(&row, effect)| by_row[row as usize] = effect);
    variables.sums.add_effects(0, &by_row);
    variables.sums.record_update(&changes, changes.len());
    variables.sums.has_usable_point |= !changes.is_empty();
}
