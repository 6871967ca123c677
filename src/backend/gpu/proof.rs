//! Checks the proof that each task of a dispatch leaves: see `store_proof` in `tile.wgsl`.

use super::shader::{TILE, WorkgroupTask};
use crate::numeric::simd::vectorised;

/// What a dispatch must leave after its results. For each task, from the last backwards, that is a stamp,
/// `nonce + index + tiles`, and the wrapping sum of the words that it stored.
pub struct Proof {
    pub nonce: u32,
    /// The tiles that each task must compute.
    tiles: Vec<u32>,
}

impl Proof {
    pub fn new(tasks: &[WorkgroupTask], nonce: u32) -> Self {
        Self { nonce, tiles: tasks.iter().map(|task| task.columns.div_ceil(TILE as u32)).collect() }
    }

    /// The words that follow the results.
    pub fn n_words(&self) -> usize {
        2 * self.tiles.len()
    }

    /// The results among these words, if every task ran to its end and they are what it stored.
    pub fn check<'a>(&self, words: &'a [u32]) -> Result<&'a [f32], String> {
        let (results, proofs) = words.split_at(words.len() - self.n_words());
        let mut claimed_checksum = 0u32;
        let mut n_unfinished = 0;
        let by_task = proofs.as_chunks().0.iter().rev();
        for ((index, tiles), &[stamp, checksum]) in (0u32..).zip(&self.tiles).zip(by_task) {
            n_unfinished += usize::from(stamp != self.nonce.wrapping_add(index + tiles));
            claimed_checksum = claimed_checksum.wrapping_add(checksum);
        }
        if n_unfinished > 0 {
            return Err(format!(
                "it skipped {n_unfinished} of {} tasks, and reported no error",
                self.tiles.len()
            ));
        }
        let checksum = vectorised(
            #[inline(always)]
            || results.iter().fold(0u32, |sum, &word| sum.wrapping_add(word)),
        );
        if checksum != claimed_checksum {
            return Err("its results do not match their checksum, and it reported no error".into());
        }
        Ok(bytemuck::cast_slice(results))
    }
}
