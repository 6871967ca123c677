//! Chooses each round's working set: the worst violators (Joachims, 1999), and the last round's free variables.
//! Keeping those stops the rounds from zigzagging.

use super::active_gradients::ActiveSet;
use super::variables::Variables;
use crate::solver::decomposition::LowestKeys;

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
            self.members = active.members().collect();
        } else {
            let mut kept = std::mem::take(&mut self.members);
            kept.retain(|&at| variables.is_free(at));
            kept.truncate(size / 2);
            kept.iter().for_each(|&at| self.is_taken[at as usize] = true);
            self.add_violators(active, size - kept.len());
            self.members.extend(kept);
            self.members.iter().for_each(|&at| self.is_taken[at as usize] = false);
        }
        let mut ascending = self.members.clone();
        ascending.sort_unstable();
        ascending
    }

    /// Takes equal shares from `I_up` and `I_low` of each group that has a gap. A variable is a violator if it makes
    /// a violating pair with the opposite extreme.
    fn add_violators(&mut self, active: &ActiveSet, wanted: usize) {
        let extremes = &active.extremes;
        let violated_groups = (0..2).filter(|&group| extremes.min_up[group] < extremes.max_low[group]);
        let share = wanted / (2 * violated_groups.clone().count().max(1));
        for group in violated_groups {
            let gradients = &active.groups[group];
            let sets = [
                (&gradients.up_keys, extremes.min_up[group]),
                (&gradients.low_keys, -extremes.max_low[group]),
            ];
            for (keys, least_key) in sets {
                let worst = LowestKeys::new(share, least_key, extremes.group_gap(group));
                for at in worst.among(&gradients.members, keys, &self.is_taken) {
                    self.is_taken[at as usize] = true;
                    self.members.push(at);
                }
            }
        }
    }
}
