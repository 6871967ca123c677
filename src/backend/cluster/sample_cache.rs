//! The samples that the coordinator has lately fetched.

use std::collections::HashMap;

use super::workers::Workers;
use crate::data::{Row, Samples};
use crate::error::Result;

/// Two generations of samples, by training row. When the recent one is full, the older one is dropped.
pub struct SampleCache<'a> {
    workers: &'a Workers<'a>,
    recent: HashMap<u32, Samples<'static>>,
    older: HashMap<u32, Samples<'static>>,
    rows_per_generation: usize,
}

impl<'a> SampleCache<'a> {
    /// It keeps about `max_rows`, and always those of the last call.
    pub fn new(workers: &'a Workers<'a>, max_rows: usize) -> Self {
        Self { workers, recent: HashMap::new(), older: HashMap::new(), rows_per_generation: max_rows / 2 }
    }

    /// A copy of these rows, in this order. It takes one trip to the workers if any is missing.
    pub fn get(&mut self, rows: &[u32]) -> Result<Samples<'static>> {
        if self.recent.len() > self.rows_per_generation {
            self.older = std::mem::take(&mut self.recent);
        }
        let mut missing = Vec::new();
        for &row in rows {
            if let Some(sample) = self.older.remove(&row) {
                self.recent.insert(row, sample);
            } else if !self.recent.contains_key(&row) {
                missing.push(row);
            }
        }
        let fetched = self.workers.fetch(&missing)?;
        for (position, row) in missing.into_iter().enumerate() {
            self.recent.insert(row, fetched.select(&[position]));
        }
        let samples: Vec<Row<'_>> = rows.iter().map(|row| self.recent[row].row(0)).collect();
        Samples::from_rows(&samples, self.workers.n_features())
    }
}
