//! Solves the problem of a few hundred samples, by pair steps and now and then a Newton step.

use super::solve::Run;
use crate::error::Result;
use crate::numeric::simd::{Precision, Values, vectorised};
use crate::solver::active_set::{self, FreeVariable};

/// The members' problem.
struct Block<'a> {
    members: &'a [usize],
    kernel: Vec<f64>,
    /// Class by class.
    slopes: Vec<f64>,
    /// That of the kernel values.
    precision: Precision,
}

impl Run<'_> {
    pub(super) fn solve_block(&mut self, members: &[usize], goal: f64, gap: f64) -> Result<()> {
        let (size, n_classes, before) = (members.len(), self.problem.n_classes, self.stats.iterations);
        let samples: Vec<u32> = members.iter().map(|&at| self.problem.samples[at]).collect();
        let (mut kernel, mut rounded) = (vec![0.0; size * size], vec![0.0; size * size]);
        let precision = self.sums.block_precision(members.iter().map(|&at| at as u32));
        if precision == Precision::Single {
            self.sums.matrix.block(&samples, Values::Single(&mut rounded), size)?;
            kernel.iter_mut().zip(rounded).for_each(|(value, rounded)| *value = rounded.into());
        } else {
            self.sums.matrix.block(&samples, Values::Double(&mut kernel), size)?;
        }
        let slopes = (0..n_classes * size).map(|at| self.gradient(members[at % size], at / size)).collect();
        let mut block = Block { members, kernel, slopes, precision };
        let mut bar = gap;
        for _ in 0..300 {
            // Only the worse half of the violations is worth a step.
            let (least, steps) = ((bar / 2.0).max(goal), self.stats.iterations);
            bar = vectorised(
                #[inline(always)]
                || self.sweep(&mut block, least),
            );
            if bar <= goal || self.stats.iterations >= self.limits.max_iterations {
                break;
            }
            // In cycles. A Newton step is taken whenever the sweeps have cost as much as it would.
            self.newton_credit +=
                (size as u64 * (3 * n_classes as u64 + self.stats.iterations - steps)) as f64;
            if self.newton_credit > crate::tuning::solver::factorisation_cycles(size / 4) {
                let free = self.free(&block);
                if self.newton_credit
                    > crate::tuning::solver::factorisation_cycles(
                        free.len() - free.chunk_by(|a, b| a.group == b.group).count(),
                    )
                {
                    self.newton_credit -= self.newton_step(&mut block, free);
                }
            }
        }
        self.stats.rounds += 1;
        self.unsolved_blocks += u32::from(bar > goal);
        members.iter().for_each(|&at| self.restore_sum(at));
        self.limits.monitor.report(self.stats.iterations - before, gap)
    }

    /// Moves value between two classes of each member whose gap is over `least`. Returns the worst gap seen.
    #[inline(always)]
    fn sweep(&mut self, block: &mut Block<'_>, least: f64) -> f64 {
        let (size, n_classes, mut worst) = (block.members.len(), self.problem.n_classes, 0.0f64);
        for (member, &at) in block.members.iter().enumerate() {
            let (up, down, gap) = self.pair_by(at, |class| block.slopes[class * size + member]);
            worst = worst.max(gap);
            if gap > least && self.stats.iterations < self.limits.max_iterations {
                let room = self.upper(at, up) - self.sums.coefficients[at * n_classes + up];
                let step = (gap / (2.0 * block.kernel[member * size + member]).max(1e-20)).min(room);
                self.raise(block, member, up, step);
                self.raise(block, member, down, -step);
                self.tidy(at);
                self.stats.iterations += 1;
            }
        }
        worst
    }

    /// A rise to within rounding of the bound ends on it.
    #[inline(always)]
    fn raise(&mut self, block: &mut Block<'_>, member: usize, class: usize, step: f64) {
        let (size, at, n_classes) = (block.members.len(), block.members[member], self.problem.n_classes);
        let (upper, value) = (self.upper(at, class), &mut self.sums.coefficients[at * n_classes + class]);
        *value = if step * (1.0 + 1e-13) >= upper - *value { upper } else { *value + step };
        let row = &block.kernel[member * size..][..size];
        block.slopes[class * size..][..size]
            .iter_mut()
            .zip(row)
            .for_each(|(slope, value)| *slope += step * value);
    }

    /// The variables below their bounds, in the samples that have several. An index is a position in `slopes`.
    fn free(&self, block: &Block<'_>) -> Vec<FreeVariable> {
        let mut free = Vec::new();
        for (member, &at) in block.members.iter().enumerate() {
            let all = self.values(at).iter().enumerate().map(|(class, value)| {
                let index = class * block.members.len() + member;
                let room_up = self.upper(at, class) - value;
                FreeVariable {
                    index,
                    group: member,
                    gradient: block.slopes[index],
                    room_up,
                    room_down: f64::INFINITY,
                }
            });
            let first = free.len();
            free.extend(all.filter(|variable| variable.room_up > 0.0));
            if free.len() == first + 1 {
                free.pop();
            }
        }
        free
    }

    /// Returns the cycles spent.
    fn newton_step(&mut self, block: &mut Block<'_>, free: Vec<FreeVariable>) -> f64 {
        let size = block.members.len();
        let places: Vec<(usize, usize)> =
            (0..block.slopes.len()).map(|index| (index / size, index % size)).collect();
        let hessian = |a: usize, b: usize| {
            let ((a_class, a_member), (b_class, b_member)) = (places[a], places[b]);
            if a_class == b_class { block.kernel[a_member * size + b_member] } else { 0.0 }
        };
        let step = active_set::newton_step(free, hessian, block.precision);
        for &(index, change) in &step.changes {
            let (class, member) = places[index];
            self.raise(block, member, class, change);
        }
        block.members.iter().for_each(|&at| self.tidy(at));
        step.cycles
    }

    /// Once the other classes are back at zero, whatever its own class has left is rounding.
    fn tidy(&mut self, at: usize) {
        let values = &mut self.sums.coefficients[at * self.problem.n_classes..][..self.problem.n_classes];
        if values.iter().filter(|&&value| value != 0.0).count() == 1 {
            values.fill(0.0);
        }
    }
}
