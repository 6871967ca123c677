//! Merges variables that differ only in their bounds. Only their sum matters, so this is exact.

use std::borrow::Cow;

use super::{Point, Problem, Solution, Variable};

/// A problem whose variables are distinct and ascend by sample.
pub struct Merged<'a> {
    pub problem: Cow<'a, Problem>,
    original: &'a [Variable],
    /// Each original variable's merged one. Empty if nothing changed.
    target: Vec<u32>,
}

impl<'a> Merged<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let (original, key) = (&problem.variables, |v: &Variable| (v.sample, v.group, v.linear.to_bits()));
        if original.is_sorted_by(|a, b| a.sample < b.sample || (a.sample == b.sample && key(a) != key(b))) {
            return Self { problem: Cow::Borrowed(problem), original, target: Vec::new() };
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
        Self { problem: Cow::Owned(Problem { variables, ..*problem }), original, target }
    }

    pub fn gather(&self, point: Point) -> Point {
        if self.target.is_empty() {
            return point;
        }
        let mut merged = Point { drift: point.drift, ..Point::origin(self.problem.variables.len()) };
        for ((&target, value), output) in self.target.iter().zip(point.values).zip(point.outputs) {
            merged.values[target as usize] += value;
            merged.outputs[target as usize] = output;
        }
        merged
    }

    /// Fills each merged variable's members one after another, which gives the fewest support vectors.
    pub fn spread(&self, solution: Solution) -> Solution {
        if self.target.is_empty() {
            return solution;
        }
        let (Point { values, outputs, drift }, merged) = (&solution.point, &self.problem.variables);
        let mut left = values.clone();
        let share = |(&target, member): (&u32, &Variable)| match target as usize {
            at if values[at] == merged[at].upper => member.upper,
            at if values[at] == merged[at].lower => member.lower,
            at => {
                let share = member.snap(left[at], 1e-15 * values[at].abs());
                left[at] -= share;
                share
            }
        };
        let values = self.target.iter().zip(self.original).map(share).collect();
        let outputs = self.target.iter().map(|&target| outputs[target as usize]).collect();
        Solution { point: Point { values, outputs, drift: *drift }, ..solution }
    }
}
