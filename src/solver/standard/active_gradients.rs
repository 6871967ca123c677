//! The variables that are not shrunk, with their gradients gathered once a round so that each scan is a SIMD loop.

use super::variables::Variables;
use crate::numeric::simd::vectorised;
use crate::solver::optimality::Extremes;
use crate::solver::problem::Variable;
use crate::solver::shrinking::GradientRange;

pub struct ActiveSet {
    pub groups: [ActiveGradients; 2],
    /// The extremes at the last [`Self::gather`].
    pub extremes: Extremes,
}

/// One group's active variables, ascending, and two keys for each. In both, the lowest key is the worst violator.
#[derive(Default)]
pub struct ActiveGradients {
    pub members: Vec<u32>,
    /// The gradient of a variable in `I_up`, and otherwise infinity.
    pub up_keys: Vec<f64>,
    /// Minus the gradient of a variable in `I_low`, and otherwise infinity.
    pub low_keys: Vec<f64>,
}

impl ActiveSet {
    pub fn all(variables: &[Variable]) -> Self {
        let mut groups = <[ActiveGradients; 2]>::default();
        for (at, variable) in (0..).zip(variables) {
            groups[usize::from(variable.group)].members.push(at);
        }
        Self { groups, extremes: Extremes::EMPTY }
    }

    pub fn len(&self) -> usize {
        self.groups.iter().map(|group| group.members.len()).sum()
    }

    pub fn members(&self) -> impl Iterator<Item = u32> {
        self.groups.iter().flat_map(|group| &group.members).copied()
    }

    /// Brings the keys and the extremes up to date.
    pub fn gather(&mut self, variables: &Variables<'_>) {
        for (index, group) in self.groups.iter_mut().enumerate() {
            group.gather(variables);
            self.extremes.min_up[index] = minimum(&group.up_keys);
            self.extremes.max_low[index] = -minimum(&group.low_keys);
        }
    }

    pub fn n_shrinkable(&self) -> usize {
        let n_staying: usize = (0..2).map(|group| self.groups[group].count_within(self.range(group))).sum();
        self.len() - n_staying
    }

    /// Removes the variables at a bound whose gradient is past their group's opposite extreme, as LIBSVM does. None
    /// of them is part of any violating pair.
    pub fn shrink(&mut self) {
        for group in 0..2 {
            let range = self.range(group);
            self.groups[group].retain_within(range);
        }
    }

    fn range(&self, group: usize) -> GradientRange {
        let midpoint = self.extremes.midpoint(group);
        let half_gap = self.extremes.group_gap(group).max(0.0) / 2.0;
        GradientRange::around(midpoint, half_gap)
    }
}

impl ActiveGradients {
    fn gather(&mut self, variables: &Variables<'_>) {
        self.up_keys.resize(self.members.len(), 0.0);
        self.low_keys.resize(self.members.len(), 0.0);
        let offsets = &variables.gradient_offsets[..];
        let kernel_sums = &variables.sums.sums[..];
        for ((&at, up_key), low_key) in self.members.iter().zip(&mut self.up_keys).zip(&mut self.low_keys) {
            let offsets = &offsets[at as usize];
            let kernel_sum = kernel_sums[offsets.row as usize];
            *up_key = offsets.up + kernel_sum;
            *low_key = offsets.low - kernel_sum;
        }
    }

    fn count_within(&self, range: GradientRange) -> usize {
        let keys = self.up_keys.iter().zip(&self.low_keys);
        vectorised(
            #[inline(always)]
            || keys.map(|(&up, &low)| usize::from(!range.shrinks_by_keys(up, low))).sum(),
        )
    }

    fn retain_within(&mut self, range: GradientRange) {
        // Every variable is copied, and only the count decides whether it is kept. A branch could not be predicted.
        let mut n_kept = 0;
        for at in 0..self.members.len() {
            let up = self.up_keys[at];
            let low = self.low_keys[at];
            self.members[n_kept] = self.members[at];
            self.up_keys[n_kept] = up;
            self.low_keys[n_kept] = low;
            n_kept += usize::from(!range.shrinks_by_keys(up, low));
        }
        self.members.truncate(n_kept);
        self.up_keys.truncate(n_kept);
        self.low_keys.truncate(n_kept);
    }
}

/// The least of the values, in sixteen independent lanes so that the loop vectorises.
fn minimum(values: &[f64]) -> f64 {
    let lesser = |a: f64, &b: &f64| if b < a { b } else { a };
    vectorised(
        #[inline(always)]
        || {
            let (chunks, rest) = values.as_chunks::<16>();
            let mut lanes = [f64::INFINITY; 16];
            for chunk in chunks {
                for (lane, value) in lanes.iter_mut().zip(chunk) {
                    *lane = lesser(*lane, value);
                }
            }
            lanes.iter().chain(rest).fold(f64::INFINITY, lesser)
        },
    )
}
