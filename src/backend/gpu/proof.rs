//! Checks the proof that each workgroup of a grid leaves: see `store_proof` in `tile.wgsl`.

use crate::numeric::simd::vectorised;

/// What a grid must leave after its results. For each workgroup that is a stamp, `nonce + index`, and the wrapping sum
/// of the words that it stored.
#[derive(Clone, Copy)]
pub struct Proof {
    pub nonce: u32,
    pub n_workgroups: usize,
}

impl Proof {
    /// The words that follow the results.
    pub fn n_words(self) -> usize {
        2 * self.n_workgroups
    }

    /// The results among these words, if every workgroup ran to its end and they are what it stored.
    pub fn check(self, words: &[u32]) -> Result<&[u32], String> {
        let (results, proofs) = words.split_at(words.len() - self.n_words());
        let mut claimed_checksum = 0u32;
        let mut n_unfinished = 0;
        for (index, &[stamp, checksum]) in (0u32..).zip(proofs.as_chunks().0) {
            n_unfinished += usize::from(stamp != self.nonce.wrapping_add(index));
            claimed_checksum = claimed_checksum.wrapping_add(checksum);
        }
        if n_unfinished > 0 {
            let n_workgroups = self.n_workgroups;
            return Err(format!(
                "it skipped {n_unfinished} of {n_workgroups} workgroups, and reported no error"
            ));
        }
        let checksum = vectorised(
            #[inline(always)]
            || results.iter().fold(0u32, |sum, &word| sum.wrapping_add(word)),
        );
        if checksum != claimed_checksum {
            return Err("its results do not match their checksum, and it reported no error".into());
        }
        Ok(results)
    }
}
