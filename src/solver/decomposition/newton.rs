//! A Newton step among a block's free variables, bent at each bound that it meets.

use super::smo::Block;
use crate::simd::{Real, vectorised};
use crate::solver::bent::{self, Path};

/// Takes the step if it lowers the objective, and returns the cycles spent.
pub fn step<T: Real>(block: &mut Block<'_, T>, free: &[usize]) -> f64 {
    let (size, descent) = (free.len(), free.iter().map(|&at| -block.gradient[at].wide()).collect());
    let hessian = |row: usize, column: usize| block.row(free[column])[free[row]].wide();
    let (path, mut spent) = Path::new(descent, hessian, T::PRECISION);
    let Some(mut path) = path else { return spent };
    let groups: Vec<u8> = free.iter().map(|&at| block.variables[at].group).collect();
    for group in 0..2 {
        path.forbid(groups.iter().map(|&own| f64::from(own == group)).collect());
    }

    let (mut values, mut moving): (Vec<f64>, Vec<usize>) =
        free.iter().map(|&at| block.values[at]).zip(0..).unzip();
    while spent < bent::budget(size) {
        spent += path.turn_cost();
        balance(&mut path.direction, &moving, &groups);
        let bound = |at: usize| {
            if path.direction[at] > 0.0 {
                block.variables[free[at]].upper
            } else {
                block.variables[free[at]].lower
            }
        };
        let reaches = moving.iter().map(|&at| (((bound(at) - values[at]) / path.direction[at]).abs(), at));
        let blocked = reaches.filter(|(reach, _)| *reach < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
        let reach = blocked.map_or(1.0, |(reach, _)| reach);
        moving.iter().for_each(|&at| {
            values[at] = block.variables[free[at]].snap(values[at] + reach * path.direction[at], 0.0)
        });
        let Some((_, blocked)) = blocked else { break };
        values[blocked] = bound(blocked);
        moving.retain(|&at| at != blocked);
        path.turn(reach, (0..size).map(|at| f64::from(at == blocked)).collect());
    }
    accept(block, free, &values);
    spent
}

/// Makes each group's sum hold exactly, however ill-conditioned the solves were.
fn balance(direction: &mut [f64], moving: &[usize], groups: &[u8]) {
    for group in 0..2 {
        let members = moving.iter().filter(|&&at| groups[at] == group);
        let mean = members.clone().map(|&at| direction[at]).sum::<f64>() / members.clone().count() as f64;
        members.for_each(|&at| direction[at] -= mean);
    }
}

fn accept<T: Real>(block: &mut Block<'_, T>, free: &[usize], values: &[f64]) {
    let changes = || free.iter().zip(values).map(|(&at, value)| (at, value - block.values[at]));
    let mut effect = vec![0.0; block.gradient.len()];
    vectorised(
        #[inline(always)]
        || {
            changes().for_each(|(at, change)| {
                effect
                    .iter_mut()
                    .zip(block.row(at))
                    .for_each(|(effect, value)| *effect += change * value.wide())
            })
        },
    );
    if changes().map(|(at, change)| change * (block.gradient[at].wide() + effect[at] / 2.0)).sum::<f64>()
        < 0.0
    {
        block.gradient.iter_mut().zip(effect).for_each(|(gradient, effect)| *gradient += T::of(effect));
        free.iter().zip(values).for_each(|(&at, &value)| block.set(at, value));
    }
}
