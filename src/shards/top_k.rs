//! Finds the lowest of many keys, in two SIMD passes.

use crate::numeric::simd::vectorised;

/// Multiplying by this scrambles the indices, so that ties fall evenly over sorted data. At the origin all keys tie.
/// Multiplying by the second undoes it.
const SCRAMBLE: u32 = 0x9E37_79B1;
const UNSCRAMBLE: u32 = 0x0E8B_2F51;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

/// The indices of the `wanted` lowest keys, in no order. Only finite keys up to `ceiling` count. Two keys tie if their
/// distances from the least agree to six digits.
pub fn lowest_keys(keys: &[f64], wanted: usize, ceiling: f64) -> impl Iterator<Item = usize> + use<> {
    let wanted = wanted.max(1);
    let mut ranks = vectorised(
        #[inline(always)]
        || {
            let (least, cutoff) = least_and_cutoff(keys, wanted);
            ranks_up_to(keys, least, cutoff.min(ceiling).min(f64::MAX))
        },
    );
    if ranks.len() > wanted {
        ranks.select_nth_unstable(wanted - 1);
        ranks.truncate(wanted);
    }
    ranks.into_iter().map(|rank| (rank as u32).wrapping_mul(UNSCRAMBLE) as usize)
}

/// The least key, and a value that at least `wanted` keys do not exceed.
///
/// The keys are dealt into twice that many buckets, and the cutoff is the median of the buckets' minima. In random order
/// about 1.4 times the wanted keys pass it.
#[inline(always)]
fn least_and_cutoff(keys: &[f64], wanted: usize) -> (f64, f64) {
    let lesser = |a: f64, b: f64| if b < a { b } else { a };
    // The number is odd because regression's variables alternate between two kinds, and each bucket should get both.
    let n_buckets = (2 * wanted + 1).min(keys.len()).max(1);
    let mut minima = vec![f64::INFINITY; n_buckets];
    for keys in keys.chunks(n_buckets) {
        for (minimum, &key) in minima.iter_mut().zip(keys) {
            *minimum = lesser(*minimum, key);
        }
    }
    let least = minima.iter().copied().fold(f64::INFINITY, lesser);
    if keys.len() <= 2 * n_buckets {
        return (least, f64::INFINITY);
    }
    let (_, median, _) = minima.select_nth_unstable_by(wanted, f64::total_cmp);
    (least, *median)
}

/// A rank for each key up to the cutoff. Its high half is that of `key - least`, and its low half is the scrambled
/// index, so ranks compare as integers.
#[inline(always)]
fn ranks_up_to(keys: &[f64], least: f64, cutoff: f64) -> Vec<u64> {
    let mut ranks = Vec::with_capacity(keys.len().min(1024));
    for (first, keys) in (0u32..).step_by(64).zip(keys.chunks(64)) {
        let mut passing_lanes = 0u64;
        for (lane, &key) in keys.iter().enumerate() {
            passing_lanes |= u64::from(key <= cutoff) << lane;
        }
        while passing_lanes != 0 {
            let lane = passing_lanes.trailing_zeros();
            passing_lanes &= passing_lanes - 1;
            let distance = (keys[lane as usize] - least).abs();
            let high_half = distance.to_bits() >> 32 << 32;
            ranks.push(high_half | u64::from((first + lane).wrapping_mul(SCRAMBLE)));
        }
    }
    ranks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_sorting_finds() {
        let key = |index: u32| match index % 3 {
            0 => f64::INFINITY,
            _ => f64::from(index * 387 % 1000) - 500.0,
        };
        let keys: Vec<f64> = (0..1000).map(key).collect();
        for (wanted, ceiling) in [(1, 999.0), (70, f64::INFINITY), (70, -479.5), (2000, f64::INFINITY)] {
            let mut expected: Vec<usize> = (0..keys.len()).collect();
            expected.retain(|&index| keys[index].is_finite() && keys[index] <= ceiling);
            expected.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
            expected.truncate(wanted);
            expected.sort_unstable();
            let mut found: Vec<usize> = lowest_keys(&keys, wanted, ceiling).collect();
            found.sort_unstable();
            assert_eq!(found, expected);
        }
    }
}
