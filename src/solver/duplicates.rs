//! Merges variables that differ only in their bounds. Only their sum matters to the QP, so this is exact.

use std::borrow::Cow;

use super::problem::{Problem, Variable};
use super::solution::Point;

pub struct MergedProblem<'a> {
    /// The problem to solve. Its variables are distinct, and ascend by sample.
    pub problem: Cow<'a, Problem>,
    pub original: &'a Problem,
    /// For each original variable, the merged one that it is part of. It is empty if the two problems are the same.
    merged_into: Vec<u32>,
}

/// What duplicates have in common.
fn identity(variable: &Variable) -> (u32, u8, u64) {
    (variable.sample, variable.group, variable.linear.to_bits())
}

impl<'a> MergedProblem<'a> {
    pub fn new(original: &'a Problem) -> Self {
        let is_in_order = |a: &Variable, b: &Variable| {
            a.sample < b.sample || (a.sample == b.sample && identity(a) != identity(b))
        };
        if original.variables.is_sorted_by(is_in_order) {
            return Self { problem: Cow::Borrowed(original), original, merged_into: Vec::new() };
        }
        let mut order: Vec<_> = original.variables.iter().map(identity).zip(0..).collect();
        order.sort_unstable();
        let mut variables = Vec::with_capacity(order.len());
        let mut merged_into = vec![0; order.len()];
        for duplicates in order.chunk_by(|a, b| a.0 == b.0) {
            let (_, first) = duplicates[0];
            let mut merged = Variable { lower: 0.0, upper: 0.0, ..original.variables[first] };
            for &(_, at) in duplicates {
                merged.lower += original.variables[at].lower;
                merged.upper += original.variables[at].upper;
                merged_into[at] = variables.len() as u32;
            }
            variables.push(merged);
        }
        let problem = Problem { variables, is_paired: false, ..*original };
        Self { problem: Cow::Owned(problem), original, merged_into }
    }

    /// The merged variable that an original one is part of.
    #[inline(always)]
    pub fn merged_index(&self, original: usize) -> usize {
        self.merged_into.get(original).map_or(original, |&merged| merged as usize)
    }

    /// Whether the two problems are the same.
    pub fn is_unchanged(&self) -> bool {
        self.merged_into.is_empty()
    }

    /// How many variables fewer the merged problem has.
    pub fn n_removed(&self) -> usize {
        self.original.variables.len() - self.problem.variables.len()
    }

    /// Turns a point of the original problem into one of the merged problem.
    pub fn merge_point(&self, point: Point) -> Point {
        if self.is_unchanged() {
            return point;
        }
        let mut merged = Point::origin(self.problem.variables.len());
        for (at, &into) in self.merged_into.iter().enumerate() {
            merged.beta[into as usize] += point.beta[at];
            merged.kernel_sums[into as usize] = point.kernel_sums[at];
            merged.error_bounds[into as usize] = point.error_bounds[at];
        }
        merged
    }

    /// The original variables' values. Each merged variable fills its members one after another, which gives the
    /// fewest support vectors.
    pub fn split_beta(&self, beta: &[f64]) -> Vec<f64> {
        if self.is_unchanged() {
            return beta.to_vec();
        }
        let mut remainders = beta.to_vec();
        let share = |(&into, member): (&u32, &Variable)| {
            let into = into as usize;
            let merged = &self.problem.variables[into];
            if beta[into] == merged.upper {
                return member.upper;
            }
            if beta[into] == merged.lower {
                return member.lower;
            }
            let share = member.snap(remainders[into], 1e-15 * beta[into].abs());
            remainders[into] -= share;
            share
        };
        self.merged_into.iter().zip(&self.original.variables).map(share).collect()
    }

    /// Turns a point of the merged problem into one of the original problem.
    pub fn split_point(&self, point: Point) -> Point {
        if self.is_unchanged() {
            return point;
        }
        let copy = |merged: &[f64]| self.merged_into.iter().map(|&into| merged[into as usize]).collect();
        Point {
            beta: self.split_beta(&point.beta),
            kernel_sums: copy(&point.kernel_sums),
            error_bounds: copy(&point.error_bounds),
        }
    }
}
