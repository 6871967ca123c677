//! A Newton step among a block's free variables, bent at each bound that it meets.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::{Mat, MatMut, Par};

use super::smo::Block;
use crate::simd::{Real, sum_over, vectorised};

pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// `None` unless the matrix is positive definite. Only its lower triangle is asked for.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let mut matrix =
            Mat::from_fn(size, size, |row, column| if row >= column { entry(row, column) } else { 0.0 });
        let mut scratch =
            MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        factor::cholesky_in_place(
            matrix.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .ok()?;
        Some(Self(matrix))
    }

    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let column = MatMut::from_column_major_slice_mut(&mut vector, self.0.nrows(), 1);
        solve::solve_in_place(self.0.as_ref(), column, Par::Seq, MemStack::new(&mut []));
        vector
    }
}

/// The processor cycles of a step among so many variables, before it meets any bound.
pub fn cost(size: usize) -> f64 {
    let size = size as f64;
    1e4 + size * size * (8.0 + size / 40.0)
}

/// Takes the step if it lowers the objective, and returns the cycles spent.
pub fn step<T: Real>(block: &mut Block<'_, T>, free: &[usize]) -> f64 {
    let (size, mut spent) = (free.len(), 0.0);
    // The ridge covers the kernel's rounding, and turns a flat direction into a long step to a bound.
    let factor = [8.0, 400.0, 2e4].into_iter().find_map(|roundoffs| {
        let ridge = roundoffs * T::PRECISION.roundoff() * (size as f64).sqrt();
        spent += cost(size);
        Cholesky::new(size, |row, column| {
            let value = block.row(free[column])[free[row]].wide();
            if row == column { value * (1.0 + ridge) + 1e-20 } else { value }
        })
    });
    let Some(factor) = factor else { return spent };
    let groups: Vec<u8> = free.iter().map(|&at| block.variables[at].group).collect();
    let direction = factor.solve(free.iter().map(|&at| -block.gradient[at].wide()).collect());
    let mut path = Path { factor, direction, constraints: Vec::new() };
    for group in 0..2 {
        path.forbid(groups.iter().map(|&own| f64::from(own == group)).collect());
    }

    let (mut values, mut moving): (Vec<f64>, Vec<usize>) =
        free.iter().map(|&at| block.values[at]).zip(0..).unzip();
    // Each bound costs two triangular solves. The limit keeps a step to a few tenths of a second.
    while spent < 8.0 * cost(size).clamp(1e7, 1e8) {
        spent += (size * (size + path.constraints.len())) as f64 / 2.0;
        path.balance(&moving, &groups);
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
        path.direction.iter_mut().for_each(|component| *component *= 1.0 - reach);
        path.forbid((0..size).map(|at| f64::from(at == blocked)).collect());
    }
    accept(block, free, &values);
    spent
}

/// The Newton direction under a growing set of constraints of the form `normal · direction = 0`.
struct Path {
    factor: Cholesky,
    direction: Vec<f64>,
    /// The inverse Hessian, less each of these times itself, is the inverse within the constraints.
    constraints: Vec<Vec<f64>>,
}

impl Path {
    fn forbid(&mut self, normal: Vec<f64>) {
        let mut image = self.factor.solve(normal.clone());
        vectorised(
            #[inline(always)]
            || {
                for earlier in &self.constraints {
                    let overlap = sum_over(earlier, &normal, |a, b| a * b);
                    image.iter_mut().zip(earlier).for_each(|(image, earlier)| *image -= overlap * earlier);
                }
            },
        );
        let length = sum_over(&image, &normal, |a, b| a * b).sqrt();
        if length > 0.0 {
            image.iter_mut().for_each(|component| *component /= length);
            let excess = sum_over(&self.direction, &normal, |a, b| a * b) / length;
            self.direction.iter_mut().zip(&image).for_each(|(component, image)| *component -= excess * image);
            self.constraints.push(image);
        }
    }

    /// Makes each group's sum hold exactly, however ill-conditioned the solves were.
    fn balance(&mut self, moving: &[usize], groups: &[u8]) {
        for group in 0..2 {
            let members = moving.iter().filter(|&&at| groups[at] == group);
            let mean =
                members.clone().map(|&at| self.direction[at]).sum::<f64>() / members.clone().count() as f64;
            members.for_each(|&at| self.direction[at] -= mean);
        }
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
