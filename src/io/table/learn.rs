//! What a table's encoding learns from its training rows: medians and categories.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::cells::Cells;
use super::{Fault, encode};
use crate::data::{Column, Role, Samples, Schema};
use crate::error::{Error, Result};
use crate::io::Dataset;
use crate::io::target_column::TargetColumn;

/// The most features that one text column gives. Rarer values are all zeros.
const MAX_CATEGORIES: usize = 100;
/// A median is taken over about this many rows at most, evenly spread.
const MEDIAN_ROWS: usize = 20_000;

/// The cells of a table that is not all plain numbers, and the notes that do not depend on its training rows.
#[derive(Debug)]
pub(crate) struct Source {
    cells: Cells,
    notes: Vec<String>,
}

impl Source {
    pub fn select(&self, rows: &[usize]) -> Self {
        Self { cells: self.cells.select(rows), notes: self.notes.clone() }
    }
}

/// Learns from all the rows.
pub fn dataset(
    cells: Cells,
    mut columns: Vec<Column>,
    target: TargetColumn,
    notes: Vec<String>,
) -> Result<Dataset, Fault> {
    let (rows, mut all_notes): (Vec<usize>, _) = ((0..cells.n_rows()).collect(), notes.clone());
    learn(&cells, &mut columns, &rows, &mut all_notes);
    let features = features(&columns);
    let (samples, source) = if encode::is_plain(&cells, &features) {
        (encode::samples(Cow::Owned(cells), &features, &mut all_notes)?, None)
    } else {
        (
            encode::samples(Cow::Borrowed(&cells), &features, &mut all_notes)?,
            Some(Arc::new(Source { cells, notes })),
        )
    };
    Ok(Dataset {
        samples,
        targets: target.targets,
        warnings: target.warnings,
        schema: Some(Schema::Table(columns)),
        notes: all_notes,
        target_fault: None,
        source,
    })
}

impl Dataset {
    /// The same rows, with a training table's medians and categories learnt from these rows alone, so that
    /// the others can serve as a test. The samples are encoded afresh from the file's cells. Other kinds of
    /// data stay as they are.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn refit_encoding(mut self, rows: &[usize]) -> Result<Self> {
        match (&mut self.schema, &self.source) {
            (Some(Schema::Table(columns)), Some(source)) => {
                self.notes.clone_from(&source.notes);
                learn(&source.cells, columns, rows, &mut self.notes);
                self.samples =
                    encode::samples(Cow::Borrowed(&source.cells), &features(columns), &mut self.notes)
                        .map_err(|(_, cause)| Error::Data(cause))?;
            }
            (Some(Schema::Table(columns)), None) => learn_fills(&self.samples, columns, rows),
            _ => {}
        }
        Ok(self)
    }
}

fn features(columns: &[Column]) -> Vec<(usize, &Role)> {
    columns.iter().map(|column| &column.role).enumerate().filter(|(_, role)| role.is_feature()).collect()
}

fn learn(cells: &Cells, columns: &mut [Column], rows: &[usize], notes: &mut Vec<String>) {
    for (at, column) in columns.iter_mut().enumerate() {
        match &mut column.role {
            Role::Number { fill } => *fill = Some(median(rows, |row| cells.get(row, at).number)),
            Role::Categories(values) => *values = categories(cells, at, rows, notes),
            Role::Target { .. } | Role::Ignored => {}
        }
    }
}

/// Plain numbers have no gaps, but later files may.
fn learn_fills(samples: &Samples<'_>, columns: &mut [Column], rows: &[usize]) {
    let mut feature = 0;
    for column in columns {
        if let Role::Number { fill } = &mut column.role {
            *fill = Some(median(rows, |row| Some(samples.row(row).get(feature))));
        }
        feature += column.role.n_features();
    }
}

fn categories(cells: &Cells, at: usize, rows: &[usize], notes: &mut Vec<String>) -> Vec<String> {
    let mut values: Vec<(String, usize)> =
        count_values(cells, at, rows.iter().copied()).into_iter().collect();
    let n_values = values.len();
    values.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    let mut values: Vec<String> = values.into_iter().take(MAX_CATEGORIES).map(|(value, _)| value).collect();
    values.sort();
    let which = if n_values > values.len() {
        format!("the {} most common of its {n_values}", values.len())
    } else {
        format!("its {n_values}")
    };
    let empty = if values.contains(&String::new()) { ", of which one is the empty cell" } else { "" };
    notes.push(format!("{} is one-hot encoded, by {which} values{empty}", cells.title(at)));
    values
}

pub fn count_values(cells: &Cells, at: usize, rows: impl Iterator<Item = usize>) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for cell in rows.map(|row| cells.get(row, at)) {
        match counts.get_mut(&*cell.text()) {
            Some(count) => *count += 1,
            None => _ = counts.insert(cell.text().into_owned(), 1),
        }
    }
    counts
}

/// Zero if none of the rows has a number.
fn median(rows: &[usize], number: impl Fn(usize) -> Option<f64>) -> f64 {
    let every = |step: usize| rows.iter().step_by(step).filter_map(|&row| number(row)).collect::<Vec<f64>>();
    let mut numbers = Some(every(rows.len().div_ceil(MEDIAN_ROWS).max(1)))
        .filter(|some| some.len() > 100)
        .unwrap_or_else(|| every(1));
    let Some(last) = numbers.len().checked_sub(1) else { return 0.0 };
    let [low, high] =
        [last / 2, last.div_ceil(2)].map(|middle| *numbers.select_nth_unstable_by(middle, f64::total_cmp).1);
    low / 2.0 + high / 2.0
}
