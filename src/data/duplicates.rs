//! Finds equal rows.

use std::hash::{DefaultHasher, Hasher};
use std::mem::discriminant;

use super::row::Row;
use crate::numeric::simd::{Real, vectorised};
use crate::threads;
use crate::tuning::cpu::{PASS_COST, ROWS_PER_PASS_TASK};

/// For each of `n_rows` rows, the first one that equals it. Equality is by value, whatever the rows' storage.
///
/// `non_zeros`, over all the rows, tells how much work this is.
pub(crate) fn first_copies<'a>(
    n_rows: usize,
    non_zeros: usize,
    row: impl Fn(usize) -> Row<'a> + Sync + Send,
) -> Vec<u32> {
    let mut hashes = vec![(0u64, 0u32); n_rows];
    let chunks = hashes.chunks_mut(ROWS_PER_PASS_TASK).zip((0..).step_by(ROWS_PER_PASS_TASK));
    threads::for_each(chunks, PASS_COST * non_zeros as f64, |(chunk, first_row)| {
        let mut keys = Vec::new();
        vectorised(
            #[inline(always)]
            || {
                for (entry, index) in chunk.iter_mut().zip(first_row..) {
                    *entry = (hash(row(index), &mut keys), index as u32);
                }
            },
        );
    });
    hashes.sort_unstable();

    let mut first: Vec<u32> = (0..n_rows as u32).collect();
    let mut distinct: Vec<u32> = Vec::new();
    for bucket in hashes.chunk_by(|a, b| a.0 == b.0).filter(|bucket| bucket.len() > 1) {
        distinct.clear();
        for &(_, index) in bucket {
            match distinct.iter().find(|&&earlier| are_equal(row(earlier as usize), row(index as usize))) {
                Some(&earlier) => first[index as usize] = earlier,
                None => distinct.push(index),
            }
        }
    }
    first
}

/// A hash of the rows' values and their order.
pub(crate) fn fingerprint<'a>(rows: impl Iterator<Item = Row<'a>>) -> u64 {
    let mut keys = Vec::new();
    let mut hasher = DefaultHasher::new();
    rows.for_each(|row| hasher.write_u64(hash(row, &mut keys)));
    hasher.finish()
}

/// The multilinear hash `Σ key(feature) × digest(value)` modulo 2⁶⁴, after Carter and Wegman. A zero adds nothing,
/// so a dense and a sparse row agree. `keys` keeps the keys of dense features between calls.
#[inline(always)]
fn hash(row: Row<'_>, keys: &mut Vec<u32>) -> u64 {
    match row {
        Row::Single(values) => hash_dense(values, keys),
        Row::Double(values) => hash_dense(values, keys),
        Row::Sparse(features, values) => {
            let mut sum = 0u64;
            for (&feature, &value) in features.iter().zip(values) {
                sum = sum.wrapping_add(term(key(feature), value));
            }
            sum
        }
    }
}

#[inline(always)]
fn hash_dense<T: Real>(values: &[T], keys: &mut Vec<u32>) -> u64 {
    while keys.len() < values.len() {
        keys.push(key(keys.len() as u32));
    }
    let mut sum = 0u64;
    for (&key, value) in keys.iter().zip(values) {
        sum = sum.wrapping_add(term(key, value.wide()));
    }
    sum
}

/// A pseudo-random odd number, from two rounds of multiplying and shifting.
#[inline(always)]
fn key(feature: u32) -> u32 {
    let mixed = feature.wrapping_add(1).wrapping_mul(0x9E37_79B1);
    let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x85EB_CA6B);
    (mixed ^ (mixed >> 13)) | 1
}

#[inline(always)]
fn term(key: u32, value: f64) -> u64 {
    // Adding 0 turns -0 into 0.
    let bits = (value + 0.0).to_bits();
    let digest = (bits ^ (bits >> 32)) as u32;
    u64::from(key) * u64::from(digest)
}

fn are_equal(a: Row<'_>, b: Row<'_>) -> bool {
    if discriminant(&a) == discriminant(&b) && a == b {
        return true;
    }
    let mut is_equal = true;
    a.for_each_pair(b, |a, b| is_equal &= a == b);
    is_equal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_equal_by_value_in_any_storage() {
        let rows = [
            Row::Double(&[0.0, 1.5, 2.0]),
            Row::Double(&[0.0, 2.0, 1.5]),
            Row::Single(&[-0.0, 1.5, 2.0]),
            Row::Sparse(&[1, 2], &[2.0, 1.5]),
            Row::Double(&[0.0, 1.5, 2.0, 0.0]),
            Row::Sparse(&[], &[]),
        ];
        assert_eq!(first_copies(rows.len(), 0, |index| rows[index]), [0, 1, 0, 1, 0, 5]);
    }

    #[test]
    fn rows_whose_hashes_collide_stay_apart() {
        let one = [1.0];
        let colliding = [f64::from_bits(1.0f64.to_bits() ^ (1 << 32 | 1))];
        let rows = [Row::Double(&one), Row::Double(&colliding), Row::Double(&colliding), Row::Double(&one)];
        assert_eq!(hash(rows[0], &mut Vec::new()), hash(rows[1], &mut Vec::new()));
        assert_eq!(first_copies(rows.len(), 0, |index| rows[index]), [0, 1, 1, 0]);
    }
}
