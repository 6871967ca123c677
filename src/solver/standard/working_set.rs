//! Chooses each round's working set: the worst violators (Joachims, 1999), and the last round's free variables.
//! Keeping those stops the rounds from zigzagging.

use std::hint::select_unpredictable as select;

use super::active_variables::ActiveSet;
use super::variables::Variables;
use crate::shards::lowest_keys;

pub struct WorkingSet {
    /// The newest come first.
    members: Vec<u32>,
    /// For each variable, whether the selection under way has taken it. Between selections, none is.
    is_taken: Vec<bool>,
}

impl WorkingSet {
    pub fn new(n_variables: usize) -> Self {
        Self { members: Vec::new(), is_taken: vec![false; n_variables] }
    }

    /// The last selection.
    pub fn members(&self) -> &[u32] {
        &self.members
    }

    /// Up to `size` of the active variables, ascending. At most half come from the last selection.
    pub fn select(&mut self, variables: &Variables<'_>, active: &ActiveSet, size: usize) -> Vec<u32> {
        if active.len() <= size {
            self.members.clone_from(&active.members);
        } else {
            let mut kept = std::mem::take(&mut self.members);
            kept.retain(|&at| variables.is_free(at));
            kept.truncate(size / 2);
            kept.iter().for_each(|&at| self.is_taken[at as usize] = true);
            self.add_violators(variables, active, size - kept.len());
            self.members.extend(kept);
            self.members.iter().for_each(|&at| self.is_taken[at as usize] = false);
        }
        let mut ascending = self.members.clone();
        ascending.sort_unstable();
        ascending
    }

    /// Takes equal shares from `I_up` and `I_low` of each group that has a gap. A variable is a violator if it makes
    /// a violating pair with the opposite extreme.
    fn add_violators(&mut self, variables: &Variables<'_>, active: &ActiveSet, wanted: usize) {
        let extremes = &active.extremes;
        let violated_groups = (0..2).filter(|&group| extremes.min_up[group] < extremes.max_low[group]);
        let share = wanted / (2 * violated_groups.clone().count().max(1));
        let candidates = &active.candidates;
        let gradients: Vec<f64> = candidates.iter().map(|&at| variables.gradient(at)).collect();
        let membership = |&at: &u32| variables.sets(at).bits(variables.definitions[at as usize].group);
        let memberships: Vec<u8> = candidates.iter().map(membership).collect();
        for group in violated_groups {
            // With these signs, the lowest key of either set is its worst violator.
            let up = (1 << (2 * group), 1.0, extremes.max_low[group]);
            let low = (2 << (2 * group), -1.0, -extremes.min_up[group]);
            for (bit, sign, ceiling) in [up, low] {
                let key = |index: usize| {
                    let is_available =
                        (memberships[index] & bit != 0) & !self.is_taken[candidates[index] as usize];
                    select(is_available, sign * gradients[index], f64::INFINITY)
                };
                let keys: Vec<f64> = (0..candidates.len()).map(key).collect();
                for index in lowest_keys(&keys, share, ceiling) {
                    self.is_taken[candidates[index] as usize] = true;
                    self.members.push(candidates[index]);
                }
            }
        }
    }
}
