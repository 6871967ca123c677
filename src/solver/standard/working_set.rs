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

    /// Up to `size` of the active variables, ascending. The worst violators join a neighbourhood if there is one, and
    /// otherwise the free variables of the last selection, which take at most half the room.
    pub fn select(
        &mut self,
        variables: &Variables<'_>,
        active: &ActiveSet,
        size: usize,
        neighbourhood: Option<Vec<u32>>,
    ) -> Vec<u32> {
        if active.len() <= size {
            self.members.clone_from(&active.members);
        } else {
            let mut kept = std::mem::take(&mut self.members);
            kept.retain(|&at| variables.is_free(at));
            kept.truncate(size / 2);
            let kept = neighbourhood.unwrap_or(kept);
            kept.iter().for_each(|&at| self.is_taken[at as usize] = true);
            self.add_violators(variables, active, size - kept.len());
            self.members.extend(kept);
            self.members.iter().for_each(|&at| self.is_taken[at as usize] = false);
        }
        let mut ascending = self.members.clone();
        ascending.sort_unstable();
        ascending
    }

    /// Takes equal shares from `I_up` and `I_low` of each group that has a gap.
    fn add_violators(&mut self, variables: &Variables<'_>, active: &ActiveSet, wanted: usize) {
        let extremes = &active.extremes;
        let share = wanted / extremes.violated_sets().count().max(1);
        let candidates = &active.candidates;
        let gradients: Vec<f64> = candidates.iter().map(|&at| variables.gradient(at)).collect();
        let membership = |&at: &u32| variables.sets(at).bits(variables.definitions[at as usize].group);
        let memberships: Vec<u8> = candidates.iter().map(membership).collect();
        for set in extremes.violated_sets() {
            let key = |index: usize| {
                let is_available =
                    (memberships[index] & set.bit != 0) & !self.is_taken[candidates[index] as usize];
                select(is_available, set.sign * gradients[index], f64::INFINITY)
            };
            let keys: Vec<f64> = (0..candidates.len()).map(key).collect();
            for index in lowest_keys(&keys, share, set.opposite_key) {
                self.is_taken[candidates[index] as usize] = true;
                self.members.push(candidates[index]);
            }
        }
    }
}
