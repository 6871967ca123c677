//! Solves the problem of a few hundred samples, by pair steps and now and then a Newton step.

use super::Run;
use super::newton::{self, Free};
use crate::error::Result;
use crate::simd::{Precision, Values, vectorised};
use crate::solver::bent;

/// The members' problem.
struct Block<'a> {
    members: &'a [usize],
    kernel: Vec<f64>,
    /// Class by class.
    slopes: Vec<f64>,
    /// Member by member.
    changes: Vec<f64>,
}

impl Run<'_> {
    /// Returns the members' changes.
    pub(super) fn solve_block(&mut self, members: &[usize], goal: f64, gap: f64) -> Result<Vec<f64>> {
        let (size, n_classes, before) = (members.len(), self.problem.n_classes, self.effort.iterations);
        let samples: Vec<u32> = members.iter().map(|&at| self.problem.samples[at]).collect();
        let (mut kernel, mut rounded) = (vec![0.0; size * size], vec![0.0; size * size]);
        if self.precision == Precision::Single {
            self.matrix.block(&samples, Values::Single(&mut rounded), size)?;
            kernel.iter_mut().zip(rounded).for_each(|(value, rounded)| *value = rounded.into());
        } else {
            self.matrix.block(&samples, Values::Double(&mut kernel), size)?;
        }
        let slopes = (0..n_classes * size)
            .map(|at| self.gradient[members[at % size] * n_classes + at / size])
            .collect();
        let mut block = Block { members, kernel, slopes, changes: vec![0.0; size * n_classes] };
        let (mut bar, mut credit) = (gap, 0.0);
        for _ in 0..300 {
            // Only the worse half of the violations is worth a step.
            let (least, steps) = ((bar / 2.0).max(goal), self.effort.iterations);
            bar = vectorised(
                #[inline(always)]
                || self.sweep(&mut block, least),
            );
            if bar <= goal || self.effort.iterations >= self.limits.max_iterations {
                break;
            }
            // In cycles. A Newton step is taken whenever the sweeps have cost as much as it would.
            credit += (size as u64 * (3 * n_classes as u64 + self.effort.iterations - steps)) as f64;
            if credit > bent::cost(size / 4) {
                let free = self.free(&block);
                if credit > bent::cost(free.len() - free.chunk_by(|a, b| a.member == b.member).count()) {
                    credit -= self.newton_step(&mut block, &free);
                }
            }
        }
        self.effort.rounds += 1;
        self.limits.watch.report(self.effort.iterations - before, gap)?;
        Ok(block.changes)
    }

    /// Moves value between two classes of each member whose gap is over `least`. Returns the worst gap seen.
    #[inline(always)]
    fn sweep(&mut self, block: &mut Block<'_>, least: f64) -> f64 {
        let (size, n_classes, mut worst) = (block.members.len(), self.problem.n_classes, 0.0f64);
        for (member, &at) in block.members.iter().enumerate() {
            let (up, down, gap) = self.pair_by(at, |class| block.slopes[class * size + member]);
            worst = worst.max(gap);
            if gap > least && self.effort.iterations < self.limits.max_iterations {
                let room = self.upper(at, up) - self.values[at * n_classes + up];
                let step = (gap / (2.0 * block.kernel[member * size + member]).max(1e-20)).min(room);
                self.raise(block, member, up, step);
                self.raise(block, member, down, -step);
                self.tidy(at);
                self.effort.iterations += 1;
            }
        }
        worst
    }

    /// A rise to within rounding of the bound ends on it.
    #[inline(always)]
    fn raise(&mut self, block: &mut Block<'_>, member: usize, class: usize, step: f64) {
        let (size, at, n_classes) = (block.members.len(), block.members[member], self.problem.n_classes);
        let (upper, value) = (self.upper(at, class), &mut self.values[at * n_classes + class]);
        *value = if step * (1.0 + 1e-13) >= upper - *value { upper } else { *value + step };
        block.changes[member * n_classes + class] += step;
        let row = &block.kernel[member * size..][..size];
        block.slopes[class * size..][..size]
            .iter_mut()
            .zip(row)
            .for_each(|(slope, value)| *slope += step * value);
    }

    fn free(&self, block: &Block<'_>) -> Vec<Free> {
        let mut free = Vec::new();
        for (member, &at) in block.members.iter().enumerate() {
            let all = self.of(&self.values, at).iter().enumerate().map(|(class, value)| Free {
                member,
                class,
                slope: block.slopes[class * block.members.len() + member],
                room: self.upper(at, class) - value,
            });
            let first = free.len();
            free.extend(all.filter(|variable| variable.room > 0.0));
            if free.len() == first + 1 {
                free.pop();
            }
        }
        free
    }

    /// Returns the cycles spent.
    fn newton_step(&mut self, block: &mut Block<'_>, free: &[Free]) -> f64 {
        let kernel = |row: usize, column: usize| block.kernel[column * block.members.len() + row];
        let (rises, spent) = newton::step(free, kernel, self.precision);
        let moves: Vec<(&Free, f64)> = free.iter().zip(rises.unwrap_or_default()).collect();
        for own in moves.chunk_by(|a, b| a.0.member == b.0.member) {
            // The variable with the most room left makes the sum hold exactly.
            let left = |&(variable, rise): &(&Free, f64)| variable.room - rise;
            let roomiest = (0..own.len()).max_by(|&a, &b| left(&own[a]).total_cmp(&left(&own[b])));
            let excess: f64 = own.iter().map(|(_, rise)| rise).sum();
            for (at, &(variable, rise)) in own.iter().enumerate() {
                self.raise(
                    block,
                    variable.member,
                    variable.class,
                    rise - if Some(at) == roomiest { excess } else { 0.0 },
                );
            }
            self.tidy(block.members[own[0].0.member]);
        }
        spent
    }

    /// Once the other classes are back at zero, whatever its own class has left is rounding.
    fn tidy(&mut self, at: usize) {
        let values = &mut self.values[at * self.problem.n_classes..][..self.problem.n_classes];
        if values.iter().filter(|&&value| value != 0.0).count() == 1 {
            values.fill(0.0);
        }
    }
}
