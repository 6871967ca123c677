//! Finds the members with the lowest keys, in one SIMD pass.

use crate::numeric::simd::vectorised;

/// Multiplying by this scrambles the members' numbers, so that ties fall evenly over sorted data. At the origin all
/// keys tie. Multiplying by the second undoes it.
const SCRAMBLE: u32 = 0x9E37_79B1;
const UNSCRAMBLE: u32 = 0x0E8B_2F51;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

/// A key is rounded to one of this many levels.
const LEVELS: u64 = 1 << 30;

/// Most keys fail a cutoff, which falls each time that the buffer fills.
pub struct LowestKeys {
    wanted: usize,
    /// A key's level is `(key - least_key) × levels_per_unit`.
    least_key: f64,
    levels_per_unit: f64,
    /// Each has a level in its high half and a scrambled member in its low half, so they compare as integers.
    candidates: Vec<u64>,
    cutoff: u64,
}

impl LowestKeys {
    /// Only keys from `least_key` to `least_key + range` count.
    pub fn new(wanted: usize, least_key: f64, range: f64) -> Self {
        Self {
            wanted: wanted.max(1),
            least_key,
            levels_per_unit: LEVELS as f64 / range,
            candidates: Vec::with_capacity(2 * wanted + 64),
            cutoff: (LEVELS + 1) << 32,
        }
    }

    /// The wanted number of `members`, in no order. `keys` has an entry for each of those, and `is_excluded` for
    /// every member of the problem.
    pub fn among(
        mut self,
        members: &[u32],
        keys: &[f64],
        is_excluded: &[bool],
    ) -> impl Iterator<Item = u32> + use<> {
        vectorised(
            #[inline(always)]
            || {
                for (members, keys) in members.chunks(64).zip(keys.chunks(64)) {
                    self.offer(members, keys, is_excluded);
                    if self.candidates.len() >= 2 * self.wanted {
                        self.prune();
                    }
                }
            },
        );
        self.prune();
        self.candidates.into_iter().map(|candidate| (candidate as u32).wrapping_mul(UNSCRAMBLE))
    }

    /// Takes up to 64 members.
    #[inline(always)]
    fn offer(&mut self, members: &[u32], keys: &[f64], is_excluded: &[bool]) {
        let highest_key = self.least_key + ((self.cutoff >> 32) + 1) as f64 / self.levels_per_unit;
        let mut passing_lanes = 0u64;
        for (lane, &key) in keys.iter().enumerate() {
            passing_lanes |= u64::from(key <= highest_key) << lane;
        }
        while passing_lanes != 0 {
            let lane = passing_lanes.trailing_zeros() as usize;
            passing_lanes &= passing_lanes - 1;
            let level = ((keys[lane] - self.least_key) * self.levels_per_unit) as u32;
            let candidate = u64::from(level) << 32 | u64::from(members[lane].wrapping_mul(SCRAMBLE));
            // Pushing and then truncating spares a branch that could not be predicted.
            let is_rejected = (candidate >= self.cutoff) | is_excluded[members[lane] as usize];
            self.candidates.push(candidate);
            self.candidates.truncate(self.candidates.len() - usize::from(is_rejected));
        }
    }

    fn prune(&mut self) {
        if self.candidates.len() > self.wanted {
            let (_, last_wanted, _) = self.candidates.select_nth_unstable(self.wanted - 1);
            self.cutoff = *last_wanted;
            self.candidates.truncate(self.wanted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_sorting_finds() {
        let members: Vec<u32> = (0..1000).collect();
        let keys: Vec<f64> = members.iter().map(|member| f64::from(member * 387 % 1000) - 500.0).collect();
        let is_excluded: Vec<bool> = members.iter().map(|member| member % 3 == 0).collect();
        for (wanted, range) in [(1, 999.0), (70, 999.0), (70, 20.5), (2000, 999.0)] {
            let mut expected = members.clone();
            expected
                .retain(|&member| !is_excluded[member as usize] && keys[member as usize] <= range - 500.0);
            expected.sort_by(|&a, &b| keys[a as usize].total_cmp(&keys[b as usize]));
            expected.truncate(wanted);
            expected.sort_unstable();
            let mut found: Vec<u32> =
                LowestKeys::new(wanted, -500.0, range).among(&members, &keys, &is_excluded).collect();
            found.sort_unstable();
            assert_eq!(found, expected);
        }
    }
}
