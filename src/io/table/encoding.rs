//! Fits a table's encoding to its training rows: the medians that fill gaps, and the categories.

use std::borrow::Cow;
use std::collections::HashMap;

use super::cells::Cells;
use super::encode;
use crate::data::{Column, Role, Samples};
use crate::io::fault::Fault;

/// The most features that one text column gives. Rarer values are all zeros.
const MAX_CATEGORIES: usize = 100;
/// A median is taken over about this many rows at most, evenly spaced.
const MEDIAN_ROWS: usize = 20_000;
/// If those rows hold no more numbers than this, the median is taken over all the rows.
const MIN_MEDIAN_NUMBERS: usize = 100;

/// The cells of a training table, and the notes that do not depend on which rows are trained on.
#[derive(Debug)]
pub(crate) struct RawTable {
    cells: Cells,
    notes: Vec<String>,
}

impl RawTable {
    pub fn select(&self, rows: &[usize]) -> Self {
        Self { cells: self.cells.select(rows), notes: self.notes.clone() }
    }

    /// Fits the `columns` to the `training_rows`. Returns the samples of all the rows, and all the notes.
    pub fn encode(
        &self,
        columns: &mut [Column],
        training_rows: &[usize],
    ) -> Result<(Samples<'static>, Vec<String>), Fault> {
        let mut notes = self.notes.clone();
        fit(&self.cells, columns, training_rows, &mut notes);
        let samples = encode::samples(Cow::Borrowed(&self.cells), &feature_columns(columns), &mut notes)?;
        Ok((samples, notes))
    }
}

/// Fits the `columns` to all the rows, and encodes them. The cells are kept only if a fit to other rows could
/// give other samples.
pub fn fit_and_encode(
    cells: Cells,
    columns: &mut [Column],
    notes: &mut Vec<String>,
) -> Result<(Samples<'static>, Option<RawTable>), Fault> {
    let fixed_notes = notes.clone();
    let all_rows: Vec<usize> = (0..cells.n_rows()).collect();
    fit(&cells, columns, &all_rows, notes);
    let features = feature_columns(columns);
    if encode::is_plain(&cells, &features) {
        return Ok((encode::samples(Cow::Owned(cells), &features, notes)?, None));
    }
    let samples = encode::samples(Cow::Borrowed(&cells), &features, notes)?;
    Ok((samples, Some(RawTable { cells, notes: fixed_notes })))
}

fn feature_columns(columns: &[Column]) -> Vec<(usize, &Role)> {
    columns.iter().map(|column| &column.role).enumerate().filter(|(_, role)| role.is_feature()).collect()
}

fn fit(cells: &Cells, columns: &mut [Column], rows: &[usize], notes: &mut Vec<String>) {
    for (column, Column { role, .. }) in columns.iter_mut().enumerate() {
        match role {
            Role::Number { fill } => *fill = Some(median(rows, |row| cells.get(row, column).number)),
            Role::Categories(values) => *values = categories(cells, column, rows, notes),
            Role::Target { .. } | Role::Ignored => {}
        }
    }
}

/// Fits a table of plain numbers, whose cells were not kept. It has no gaps to fill, but later files may.
pub fn fit_medians(samples: &Samples<'_>, columns: &mut [Column], rows: &[usize]) {
    let mut feature = 0;
    for column in columns {
        if let Role::Number { fill } = &mut column.role {
            *fill = Some(median(rows, |row| Some(samples.row(row).get(feature))));
        }
        feature += column.role.n_features();
    }
}

/// The commonest values in these rows, sorted.
fn categories(cells: &Cells, column: usize, rows: &[usize], notes: &mut Vec<String>) -> Vec<String> {
    let mut counts: Vec<(String, usize)> =
        count_values(cells, column, rows.iter().copied()).into_iter().collect();
    let n_values = counts.len();
    counts.sort_by(|(a, a_count), (b, b_count)| b_count.cmp(a_count).then(a.cmp(b)));
    let mut values: Vec<String> = counts.into_iter().take(MAX_CATEGORIES).map(|(value, _)| value).collect();
    values.sort();
    let which = if n_values > values.len() {
        format!("the {} most common of its {n_values}", values.len())
    } else {
        format!("its {n_values}")
    };
    let empty = if values.contains(&String::new()) { ", of which one is the empty cell" } else { "" };
    notes.push(format!("{} is one-hot encoded, by {which} values{empty}", cells.title(column)));
    values
}

pub fn count_values(
    cells: &Cells,
    column: usize,
    rows: impl Iterator<Item = usize>,
) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for cell in rows.map(|row| cells.get(row, column)) {
        // The entry API would allocate a key for every cell.
        if let Some(count) = counts.get_mut(&*cell.text()) {
            *count += 1;
        } else {
            counts.insert(cell.text().into_owned(), 1);
        }
    }
    counts
}

/// The median is 0 if none of the rows has a number.
fn median(rows: &[usize], number_in: impl Fn(usize) -> Option<f64>) -> f64 {
    let every =
        |step: usize| -> Vec<f64> { rows.iter().step_by(step).filter_map(|&row| number_in(row)).collect() };
    let mut numbers = every(rows.len().div_ceil(MEDIAN_ROWS).max(1));
    if numbers.len() <= MIN_MEDIAN_NUMBERS {
        numbers = every(1);
    }
    let Some(last) = numbers.len().checked_sub(1) else { return 0.0 };
    let mut nth = |rank: usize| *numbers.select_nth_unstable_by(rank, f64::total_cmp).1;
    nth(last / 2) / 2.0 + nth(last.div_ceil(2)) / 2.0
}
