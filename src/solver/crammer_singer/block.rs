//! Solves the QP of a working set of samples, by steps on pairs of classes and now and then a Newton step.

use super::sample::clear_residue;
use crate::numeric::simd::{Precision, vectorised};
use crate::solver::active_set::{self, FreeVariable};
use crate::solver::decomposition::BlockLimits;
use crate::solver::problem::SampleBounds;
use crate::tuning::solver::factorisation_cycles;

/// This limit keeps a round short.
const MOST_SWEEPS: usize = 300;
/// It stands in for the curvature of a sample whose kernel value with itself is not positive.
const LEAST_CURVATURE: f64 = 1e-20;
/// A step that ends within this share of its length from a bound ends on it.
const SNAP_TO_BOUND: f64 = 1e-13;

pub struct Block {
    pub bounds: Vec<SampleBounds>,
    pub n_classes: usize,
    /// Member by member, with an entry for each class.
    pub beta: Vec<f64>,
    /// Class by class, with an entry for each member.
    pub gradient: Vec<f64>,
    pub kernel: Vec<f64>,
    /// That of the kernel values.
    pub precision: Precision,
}

#[derive(Default)]
pub struct Steps {
    pub pairs: u64,
    pub newton: u64,
    pub reached_gap: bool,
}

impl Block {
    /// `newton_credit` is the cycles that sweeps have spent, less those of Newton steps. It lasts from block to block.
    pub fn solve(&mut self, limits: BlockLimits, newton_credit: &mut f64) -> Steps {
        let mut steps = Steps::default();
        // A sweep with an infinite threshold only measures.
        let mut gap = self.sweep(f64::INFINITY, 0, &mut 0);
        for _ in 0..MOST_SWEEPS {
            let steps_before = steps.pairs;
            // Only the worse half of the violations is worth a step.
            let threshold = (gap / 2.0).max(limits.gap);
            gap = vectorised(
                #[inline(always)]
                || self.sweep(threshold, limits.steps, &mut steps.pairs),
            );
            steps.reached_gap = gap <= limits.gap;
            if steps.reached_gap || steps.pairs >= limits.steps {
                break;
            }

            // A Newton step is taken whenever the sweeps have cost as much as it would.
            let cycles_per_member = 3 * self.n_classes as u64 + steps.pairs - steps_before;
            *newton_credit += (self.len() as u64 * cycles_per_member) as f64;
            if *newton_credit > factorisation_cycles(self.len() / 4) {
                let free = self.free_variables();
                let n_sums = free.chunk_by(|a, b| a.group == b.group).count();
                if *newton_credit > factorisation_cycles(free.len() - n_sums) {
                    *newton_credit -= self.newton_step(free);
                    steps.newton += 1;
                }
            }
        }
        for (bounds, beta) in self.bounds.iter().zip(self.beta.chunks_exact_mut(self.n_classes)) {
            bounds.restore_sum(beta);
        }
        steps
    }

    pub fn beta_of(&self, member: usize) -> &[f64] {
        &self.beta[member * self.n_classes..][..self.n_classes]
    }

    fn len(&self) -> usize {
        self.bounds.len()
    }

    /// Takes a step on the violating pair of each member whose gap is over `threshold`. Returns the worst gap seen.
    #[inline(always)]
    fn sweep(&mut self, threshold: f64, most_steps: u64, steps: &mut u64) -> f64 {
        let size = self.len();
        let mut worst_gap = 0.0f64;
        for member in 0..size {
            let bounds = self.bounds[member];
            let pair =
                bounds.violating_pair(self.beta_of(member), |class| self.gradient[class * size + member]);
            worst_gap = worst_gap.max(pair.gap);
            if pair.gap > threshold && *steps < most_steps {
                let room = bounds.upper(pair.up) - self.beta_of(member)[pair.up];
                let curvature = (2.0 * self.kernel[member * size + member]).max(LEAST_CURVATURE);
                let step = (pair.gap / curvature).min(room);
                self.add(member, pair.up, step);
                self.add(member, pair.down, -step);
                clear_residue(&mut self.beta[member * self.n_classes..][..self.n_classes]);
                *steps += 1;
            }
        }
        worst_gap
    }

    /// Adds `step` to one variable, and updates the gradients of its class.
    #[inline(always)]
    fn add(&mut self, member: usize, class: usize, step: f64) {
        let size = self.len();
        let upper = self.bounds[member].upper(class);
        let beta = &mut self.beta[member * self.n_classes + class];
        *beta = if step * (1.0 + SNAP_TO_BOUND) >= upper - *beta { upper } else { *beta + step };
        let kernel_row = &self.kernel[member * size..][..size];
        for (gradient, value) in self.gradient[class * size..][..size].iter_mut().zip(kernel_row) {
            *gradient += step * value;
        }
    }

    /// The variables below their bounds, in the free members. An index is a position in `gradient`.
    fn free_variables(&self) -> Vec<FreeVariable> {
        let mut free = Vec::new();
        for (member, bounds) in self.bounds.iter().enumerate() {
            if !bounds.is_free(self.beta_of(member)) {
                continue;
            }
            for (class, beta) in self.beta_of(member).iter().enumerate() {
                let index = class * self.len() + member;
                let room_up = bounds.upper(class) - beta;
                if room_up > 0.0 {
                    let gradient = self.gradient[index];
                    free.push(FreeVariable {
                        index,
                        group: member,
                        gradient,
                        room_up,
                        room_down: f64::INFINITY,
                    });
                }
            }
        }
        free
    }

    /// Returns the cycles spent.
    fn newton_step(&mut self, free: Vec<FreeVariable>) -> f64 {
        let size = self.len();
        let places: Vec<(usize, usize)> =
            (0..self.gradient.len()).map(|index| (index / size, index % size)).collect();
        // The Hessian is block diagonal, with a copy of the kernel matrix for each class.
        let hessian = |a: usize, b: usize| {
            let (a_class, a_member) = places[a];
            let (b_class, b_member) = places[b];
            if a_class == b_class { self.kernel[a_member * size + b_member] } else { 0.0 }
        };
        let step = active_set::newton_step(free, hessian, self.precision);
        for &(index, change) in &step.changes {
            let (class, member) = places[index];
            self.add(member, class, change);
        }
        self.beta.chunks_exact_mut(self.n_classes).for_each(clear_residue);
        step.cycles
    }
}
