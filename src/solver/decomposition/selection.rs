//! Chooses each round's working set: the worst violators, and the last round's free variables.

use super::shrinking::Active;
use super::state::State;
use crate::numeric::simd::vectorised;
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
    pub fn next(&mut self, state: &State<'_>, active: &Active, extremes: &Extremes, size: usize) -> Vec<u32> {
        if active.len() <= size {
            self.members = active.groups.iter().flat_map(|group| &group.variables).copied().collect();
        } else {
            let mut kept = std::mem::take(&mut self.members);
            kept.retain(|&at| state.variables[at as usize].is_free(state.values[at as usize]));
            kept.truncate(size / 2);
            kept.iter().for_each(|&at| self.is_member[at as usize] = true);
            self.add_violators(active, extremes, size - kept.len());
            self.members.extend(kept);
            self.members.iter().for_each(|&at| self.is_member[at as usize] = false);
        }
        let mut ascending = self.members.clone();
        ascending.sort_unstable();
        ascending
    }

    /// Takes equal shares from each group's two lists. A variable violates if it could pair with the opposite extreme.
    fn add_violators(&mut self, active: &Active, extremes: &Extremes, wanted: usize) {
        let groups = (0..2).filter(|&group| extremes.min_up[group] < extremes.max_low[group]);
        let share = wanted / (2 * groups.clone().count().max(1));
        for group in groups {
            let (survey, rise, fall) =
                (&active.groups[group], extremes.min_up[group], extremes.max_low[group]);
            for (keys, worst) in [(&survey.rising, rise), (&survey.falling, -fall)] {
                let mut lowest = Lowest::new(share, worst, fall - rise);
                lowest.scan(keys, &survey.variables, &self.is_member);
                for at in lowest.finish() {
                    self.is_member[at as usize] = true;
                    self.members.push(at);
                }
            }
        }
    }
}

/// The variables with the lowest keys. Most fail the bar, which falls each time that the buffer fills.
struct Lowest {
    wanted: usize,
    /// Keys are measured from `base` in steps of `1 / scale`.
    base: f64,
    scale: f64,
    /// Each is a key above a scrambled position.
    entries: Vec<u64>,
    bar: u64,
}

impl Lowest {
    /// Only keys from `base` to `base + range` count.
    fn new(wanted: usize, base: f64, range: f64) -> Self {
        let steps = 1u64 << 30;
        Self {
            wanted: wanted.max(1),
            base,
            scale: steps as f64 / range,
            entries: Vec::with_capacity(2 * wanted + 64),
            bar: (steps + 1) << 32,
        }
    }

    fn scan(&mut self, keys: &[f64], variables: &[u32], is_member: &[bool]) {
        vectorised(
            #[inline(always)]
            || {
                for (keys, variables) in keys.chunks(64).zip(variables.chunks(64)) {
                    let (limit, mut passed) = (self.base + ((self.bar >> 32) + 1) as f64 / self.scale, 0u64);
                    for (lane, &key) in keys.iter().enumerate() {
                        passed |= u64::from(key <= limit) << lane;
                    }
                    while passed != 0 {
                        let lane = passed.trailing_zeros() as usize;
                        let (key, at) = (((keys[lane] - self.base) * self.scale) as u32, variables[lane]);
                        let entry = u64::from(key) << 32 | u64::from(at.wrapping_mul(SCRAMBLE));
                        self.entries.push(entry);
                        self.entries.truncate(
                            self.entries.len() - usize::from((entry >= self.bar) | is_member[at as usize]),
                        );
                        passed &= passed - 1;
                    }
                    if self.entries.len() >= 2 * self.wanted {
                        self.prune();
                    }
                }
            },
        );
    }

    fn prune(&mut self) {
        if self.entries.len() > self.wanted {
            self.bar = *self.entries.select_nth_unstable(self.wanted - 1).1;
            self.entries.truncate(self.wanted);
        }
    }

    fn finish(mut self) -> impl Iterator<Item = u32> {
        self.prune();
        self.entries.into_iter().map(|entry| (entry as u32).wrapping_mul(UNSCRAMBLE))
    }
}

const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);
