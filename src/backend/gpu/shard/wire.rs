//! The host's view of what `shard.wgsl` reads and writes.

use bytemuck::{Pod, Zeroable};

use crate::backend::spot_check::ProbedScan;
use crate::shards::{ActiveVariable, Reading, Scan, lowest_keys};

/// These three are as in the shader.
pub const THREADS: usize = 256;
pub const BUCKETS: usize = 2047;
pub const BUCKETS_PER_WORKGROUP: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Variable {
    gradient: [f32; 2],
    row: u32,
    sets: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Product {
    pub first_row: u32,
    pub rows: u32,
    pub slices: u32,
    pub workgroups: u32,
    pub nonce: u32,
    pub probed_row: u32,
    pub zero: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    words: [u32; 5],
    seal: u32,
}

/// What a scan's records must show. The two tallies wrap.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub nonce: u32,
    pub n_sets: usize,
    pub n_variables: usize,
    pub n_candidates: usize,
    pub rows_added: u32,
    pub stamps: u32,
}

impl Variable {
    pub fn new(variable: &ActiveVariable) -> Self {
        let high = variable.gradient as f32;
        let low = (variable.gradient - f64::from(high)) as f32;
        Self { gradient: [high, low], row: variable.row, sets: variable.sets.bits(variable.group).into() }
    }
}

/// The value of a sum of two floats, from their bits.
pub fn increment([high, low]: [u32; 2]) -> f64 {
    f64::from(f32::from_bits(high)) + f64::from(f32::from_bits(low))
}

impl Expected {
    /// The scan in these words, if they prove that all the round's work was done.
    pub fn check(self, words: &[u32]) -> Result<ProbedScan, String> {
        let records: &[Record] = bytemuck::cast_slice(words);
        if !records.iter().all(|record| record.is_sealed(self.nonce)) {
            return Err("it skipped part of a scan, and reported no error".into());
        }
        let [rows_added, stamps, imbalance, n_not_finite, probed_sum] = records[0].words;
        if rows_added != self.rows_added || stamps != self.stamps {
            let n_skipped = self.stamps.wrapping_sub(stamps);
            return Err(format!("it skipped {n_skipped} of a round's workgroups, and reported no error"));
        }
        if imbalance != 0 {
            return Err("its results do not match their checksum, and it reported no error".into());
        }
        if n_not_finite != 0 {
            return Err(format!("it gave NaN or infinity in {n_not_finite} rows, and reported no error"));
        }

        let (buckets, watched) = records[1..].split_at(self.n_sets * BUCKETS);
        let is_variable = |record: &Record| (record.words[0] as usize) < self.n_variables;
        let mut scan: Scan =
            watched.iter().filter(|record| is_variable(record)).map(Record::reading).collect();
        for set in buckets.as_chunks::<BUCKETS>().0.iter() {
            let key = |record: &Record| if is_variable(record) { record.key() } else { f64::INFINITY };
            let keys: Vec<f64> = set.iter().map(key).collect();
            scan.extend(
                lowest_keys(&keys, self.n_candidates, f64::INFINITY).map(|bucket| set[bucket].reading()),
            );
        }
        Ok(ProbedScan { scan, probed_sum: f32::from_bits(probed_sum).into() })
    }
}

impl Record {
    fn is_sealed(&self, nonce: u32) -> bool {
        self.words.iter().fold(nonce, |sum, &word| sum.wrapping_add(word)) == self.seal
    }

    fn key(&self) -> f64 {
        f32::from_bits(self.words[1]).into()
    }

    fn reading(&self) -> Reading {
        let [position, _, high, low, _] = self.words;
        Reading { position, increment: increment([high, low]) }
    }
}
