//! Chooses each round's working set: the worst violators, and the last round's free variables.

use std::hint::select_unpredictable as select;

use super::knob;
use super::state::State;
use crate::solver::Extremes;

/// Scrambles positions, so that ties (at the start, all) fall evenly over sorted data. The second undoes it.
const SCRAMBLE: u32 = 0x9E37_79B1;
const UNSCRAMBLE: u32 = 0x0E8B_2F51;

pub struct Selection {
    /// The working set, newest first.
    pub members: Vec<u32>,
    is_member: Vec<bool>,
}

impl Selection {
    pub fn new(n_variables: usize) -> Self {
        Self { members: Vec::new(), is_member: vec![false; n_variables] }
    }

    /// Up to `size` of the active variables, ascending.
    pub fn next(&mut self, state: &State<'_>, active: &[u32], extremes: &Extremes, size: usize) -> Vec<u32> {
        let mut kept = std::mem::take(&mut self.members);
        kept.retain(|&at| state.variables[at as usize].is_free(state.values[at as usize]));
        kept.truncate((size as f64 * knob("KEEP", 0.5)) as usize);
        if active.len() <= size {
            self.members = active.to_vec();
            return active.to_vec();
        }
        kept.iter().for_each(|&at| self.is_member[at as usize] = true);
        let n_groups = if extremes.rise[1].is_finite() || extremes.fall[1].is_finite() { 2 } else { 1 };
        let mut lists: [_; 4] = std::array::from_fn(|_| Lowest::new((size - kept.len()) / (2 * n_groups)));
        let middles = [0, 1].map(|group| extremes.middle(group));
        // A variable violates if it could pair with its group's opposite extreme.
        for group in 0..2 {
            lists[2 * group].bar = (extremes.fall[group] - middles[group]) as f32;
            lists[2 * group + 1].bar = (middles[group] - extremes.rise[group]) as f32;
        }
        for &at in active {
            let (variable, value, gradient) = state.entry(at);
            let group = usize::from(variable.group & 1);
            let slope = (gradient - middles[group]) as f32;
            for (side, key) in [
                select(value < variable.upper, slope, f32::INFINITY),
                select(value > variable.lower, -slope, f32::INFINITY),
            ]
            .into_iter()
            .enumerate()
            {
                if key <= lists[2 * group + side].bar && key < f32::INFINITY && !self.is_member[at as usize] {
                    lists[2 * group + side].push(key, at);
                }
            }
        }
        self.members = lists
            .into_iter()
            .flat_map(Lowest::finish)
            .filter(|&at| !std::mem::replace(&mut self.is_member[at as usize], true))
            .collect();
        self.members.extend(kept);
        self.members.iter().for_each(|&at| self.is_member[at as usize] = false);
        let mut ascending = self.members.clone();
        ascending.sort_unstable();
        ascending
    }
}

/// The variables with the lowest keys. Most fail the bar, which falls each time that the buffer fills.
struct Lowest {
    wanted: usize,
    bar: f32,
    /// Each is a key, as an integer of the same order, above a scrambled position.
    entries: Vec<i64>,
    worst: i64,
}

impl Lowest {
    fn new(wanted: usize) -> Self {
        Self {
            wanted: wanted.max(1),
            bar: f32::INFINITY,
            entries: Vec::with_capacity(3 * wanted),
            worst: i64::MAX,
        }
    }

    /// Maps a float's bits to an integer of the same order, and back.
    fn reorder(bits: i32) -> i32 {
        bits ^ ((bits >> 31) & i32::MAX)
    }

    #[inline(always)]
    fn push(&mut self, key: f32, at: u32) {
        let entry = i64::from(Self::reorder(key.to_bits().cast_signed())) << 32
            | i64::from(at.wrapping_mul(SCRAMBLE));
        if entry < self.worst {
            self.entries.push(entry);
            if self.entries.len() >= 3 * self.wanted {
                self.prune();
            }
        }
    }

    fn prune(&mut self) {
        if self.entries.len() > self.wanted {
            self.worst = *self.entries.select_nth_unstable(self.wanted - 1).1;
            self.bar = f32::from_bits(Self::reorder((self.worst >> 32) as i32).cast_unsigned());
            self.entries.truncate(self.wanted);
        }
    }

    fn finish(mut self) -> impl Iterator<Item = u32> {
        self.prune();
        self.entries.into_iter().map(|entry| (entry as u32).wrapping_mul(UNSCRAMBLE))
    }
}

const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);
