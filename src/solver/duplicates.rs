//! Merges variables that differ only in their bounds. Only their sum matters, so this is exact.

use std::borrow::Cow;

use super::{Point, Problem, Variable};

/// A problem whose variables are distinct and ascend by sample.
pub struct Merged<'a> {
    pub problem: Cow<'a, Problem>,
    pub original: &'a Problem,
    /// Each original variable's merged one. Empty if nothing changed.
    target: Vec<u32>,
}

impl<'a> Merged<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let (original, key) = (&problem.variables, |v: &Variable| (v.sample, v.group, v.linear.to_bits()));
        if original.is_sorted_by(|a, b| a.sample < b.sample || (a.sample == b.sample && key(a) != key(b))) {
            return Self { problem: Cow::Borrowed(problem), original: problem, target: Vec::new() };
        }
        let mut order: Vec<_> = original.iter().map(key).zip(0..).collect();
        order.sort_unstable();
        let (mut variables, mut target) = (Vec::with_capacity(order.len()), vec![0; order.len()]);
        for twins in order.chunk_by(|a, b| a.0 == b.0) {
            let mut merged = Variable { lower: 0.0, upper: 0.0, ..original[twins[0].1] };
            for &(_, at) in twins {
                (merged.lower, merged.upper) =
                    (merged.lower + original[at].lower, merged.upper + original[at].upper);
                target[at] = variables.len() as u32;
            }
            variables.push(merged);
        }
        Self {
            problem: Cow::Owned(Problem { variables, is_paired: false, ..*problem }),
            original: problem,
            target,
        }
    }

    /// The merged variable that an original one is part of.
    #[inline(always)]
    pub fn target(&self, original: usize) -> usize {
        self.target.get(original).map_or(original, |&target| target as usize)
    }

    pub fn gather(&self, point: Point) -> Point {
        if self.target.is_empty() {
            return point;
        }
        let mut merged = Point::origin(self.problem.variables.len());
        for (at, &target) in self.target.iter().enumerate() {
            merged.beta[target as usize] += point.beta[at];
            merged.kernel_sums[target as usize] = point.kernel_sums[at];
            merged.error_bounds[target as usize] = point.error_bounds[at];
        }
        merged
    }

    /// The original variables' values. Each merged variable's members fill one after another, which gives the
    /// fewest support vectors.
    pub fn split_values(&self, values: &[f64]) -> Vec<f64> {
        if self.target.is_empty() {
            return values.to_vec();
        }
        let merged = &self.problem.variables;
        let mut left = values.to_vec();
        let share = |(&target, member): (&u32, &Variable)| match target as usize {
            at if values[at] == merged[at].upper => member.upper,
            at if values[at] == merged[at].lower => member.lower,
            at => {
                let share = member.snap(left[at], 1e-15 * values[at].abs());
                left[at] -= share;
                share
            }
        };
        self.target.iter().zip(&self.original.variables).map(share).collect()
    }

    pub fn split(&self, point: Point) -> Point {
        if self.target.is_empty() {
            return point;
        }
        let copy = |merged: &[f64]| self.target.iter().map(|&target| merged[target as usize]).collect();
        Point {
            beta: self.split_values(&point.beta),
            kernel_sums: copy(&point.kernel_sums),
            error_bounds: copy(&point.error_bounds),
        }
    }
}
