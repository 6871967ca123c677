//! Divides the active rows among shards, each of which takes a contiguous part.

use std::ops::Range;

use super::messages::{ActiveVariable, ActiveVariables, Reading, Scan, Update, Watched};

/// Within a part, rows and positions count from zero. A part may be empty.
pub struct Partition {
    /// Where each part starts, and then where the last one ends.
    row_starts: Vec<usize>,
    position_starts: Vec<usize>,
}

impl Partition {
    /// `cuts` are the first rows of the parts after the first.
    pub fn new(active: &ActiveVariables, cuts: impl IntoIterator<Item = usize>) -> Self {
        let mut row_starts = vec![0];
        row_starts.extend(cuts);
        row_starts.push(active.samples.len());
        let first_position =
            |&row: &usize| active.variables.partition_point(|variable| (variable.row as usize) < row);
        Self { position_starts: row_starts.iter().map(first_position).collect(), row_starts }
    }

    pub fn n_parts(&self) -> usize {
        self.row_starts.len() - 1
    }

    pub fn rows(&self, part: usize) -> Range<usize> {
        self.row_starts[part]..self.row_starts[part + 1]
    }

    pub fn positions(&self, part: usize) -> Range<usize> {
        self.position_starts[part]..self.position_starts[part + 1]
    }

    /// One part's share of the variables.
    pub fn variables_of(&self, part: usize, active: &ActiveVariables) -> ActiveVariables {
        let rows = self.rows(part);
        let renumbered =
            |&variable: &ActiveVariable| ActiveVariable { row: variable.row - rows.start as u32, ..variable };
        ActiveVariables {
            variables: active.variables[self.positions(part)].iter().map(renumbered).collect(),
            samples: active.samples[rows].to_vec(),
            precision: active.precision,
        }
    }

    /// One part's share of an update: all the columns, and its own watched variables.
    pub fn update_of(&self, part: usize, update: &Update) -> Update {
        let first = self.position_starts[part] as u32;
        let renumbered = |&watched: &Watched| Watched { position: watched.position - first, ..watched };
        Update {
            columns: update.columns.clone(),
            coefficients: update.coefficients.clone(),
            watched: watched_within(update, self.positions(part)).iter().map(renumbered).collect(),
            ..*update
        }
    }

    /// Adds one part's scan to that of the whole.
    pub fn join(&self, part: usize, scan: Scan, whole: &mut Scan) {
        let first = self.position_starts[part] as u32;
        whole.extend(
            scan.into_iter().map(|reading| Reading { position: reading.position + first, ..reading }),
        );
    }
}

/// The update's watched variables at these positions.
pub fn watched_within(update: &Update, positions: Range<usize>) -> &[Watched] {
    let first_from =
        |position| update.watched.partition_point(|watched| (watched.position as usize) < position);
    &update.watched[first_from(positions.start)..first_from(positions.end)]
}
