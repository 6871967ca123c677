//! Turns cells into samples and targets, by their columns' roles.

use std::borrow::Cow;

use super::cells::{Cell, Cells};
use crate::data::{Csr, Label, Role, Samples, Storage};
use crate::io::fault::Fault;
use crate::io::options::Reader;
use crate::io::target_column::{RawTarget, TargetColumn};

/// The columns that give features, each with its role, in the order of the features.
pub type FeatureColumns<'a> = [(usize, &'a Role)];

/// Whether the features are plain numbers in the table's own order, so that the cells' buffer can hold the samples.
pub fn is_plain(cells: &Cells, features: &FeatureColumns<'_>) -> bool {
    let holds_only_numbers = |&(column, role): &(usize, &Role)| {
        matches!(role, Role::Number { .. }) && cells.columns[column].words.is_empty()
    };
    features.is_sorted_by(|a, b| a.0 < b.0) && features.iter().all(holds_only_numbers)
}

/// Filled and unknown cells are reported in `notes`.
pub fn samples(
    cells: Cow<'_, Cells>,
    features: &FeatureColumns<'_>,
    notes: &mut Vec<String>,
) -> Result<Samples<'static>, Fault> {
    if is_plain(&cells, features) {
        in_place(cells.into_owned(), features)
    } else {
        cell_by_cell(&cells, features, notes)
    }
}

/// Moves the features' values to the front of the buffer, over those of the other columns.
fn in_place(cells: Cells, features: &FeatureColumns<'_>) -> Result<Samples<'static>, Fault> {
    let n_rows = cells.n_rows();
    let neighbours = features.chunk_by(|a, b| a.0 + 1 == b.0);
    let spans: Vec<_> = neighbours.map(|columns| columns[0].0..columns[0].0 + columns.len()).collect();
    let mut values = cells.values;
    let mut end = 0;
    for row in 0..n_rows {
        let row_start = row * cells.names.len();
        for span in &spans {
            values.copy_within(row_start + span.start..row_start + span.end, end);
            end += span.len();
        }
    }
    values.truncate(end);
    Samples::new((n_rows, features.len()), Storage::Double(Cow::Owned(values))).map_err(Fault::new)
}

fn cell_by_cell(
    cells: &Cells,
    features: &FeatureColumns<'_>,
    notes: &mut Vec<String>,
) -> Result<Samples<'static>, Fault> {
    let n_rows = cells.n_rows();
    let width: usize = features.iter().map(|(_, role)| role.n_features()).sum();
    // One-hot columns are stored sparsely once they would take much more room than their cells.
    let is_dense = width <= 2 * features.len();
    let mut dense = vec![0.0; if is_dense { n_rows * width } else { 0 }];
    let mut sparse = Csr::with_capacity(0, 0);
    // For each column, the cells that were filled, or whose category has no feature.
    let mut n_replaced = vec![0usize; features.len()];
    for row in 0..n_rows {
        let mut store = |feature: usize, value: f64| {
            if is_dense { dense[row * width + feature] = value } else { sparse.push(feature, value) }
        };
        let mut first_feature = 0;
        for (&(column, role), n_replaced) in features.iter().zip(&mut n_replaced) {
            let cell = cells.get(row, column);
            match (role, cell.number) {
                (Role::Number { .. }, Some(number)) => store(first_feature, number),
                (&Role::Number { fill: Some(median) }, None) if cell.is_missing() => {
                    store(first_feature, median);
                    *n_replaced += 1;
                }
                (Role::Number { .. }, None) => {
                    return Err(cells.fault(row, column, "is not a finite number"));
                }
                (Role::Categories(values), _) => match find(values, &cell.text()) {
                    Some(category) => store(first_feature + category, 1.0),
                    None => *n_replaced += 1,
                },
                (Role::Target { .. } | Role::Ignored, _) => {}
            }
            first_feature += role.n_features();
        }
        sparse.end_row();
    }
    for (&(column, role), count) in features.iter().zip(n_replaced).filter(|&(_, count)| count > 0) {
        let title = cells.title(column);
        notes.push(match role {
            Role::Number { fill: Some(median) } => {
                format!(
                    "{title} has {count} empty cells, which are filled with the training median, {median}"
                )
            }
            _ => format!("{title} has {count} cells with a value that has no feature, so they are all zeros"),
        });
    }
    let samples = if is_dense {
        Samples::new((n_rows, width), Storage::Double(Cow::Owned(dense)))
    } else {
        Samples::sparse(sparse, width)
    };
    samples.map_err(Fault::new)
}

/// A word's place among sorted ones: exactly, or else in another letter case, as TRUE is True.
fn find(words: &[String], word: &str) -> Option<usize> {
    words
        .binary_search_by(|other| other.as_str().cmp(word))
        .ok()
        .or_else(|| words.iter().position(|other| other.eq_ignore_ascii_case(word)))
}

pub fn targets(
    reader: &Reader<'_>,
    cells: &Cells,
    column: usize,
    is_text: bool,
) -> Result<TargetColumn, Fault> {
    for (row, cell) in cells.column(column).enumerate() {
        if cell.word == Some("") || (!is_text && cell.is_missing()) {
            return Err(cells.fault(row, column, "is no target; fill it in, or remove the row"));
        }
        if !is_text && cell.number.is_none() {
            return Err(cells.fault(row, column, "is not a number, as the other targets are"));
        }
    }
    TargetColumn::new(reader, cells.column(column).map(raw_target), is_text).map_err(Fault::new)
}

fn raw_target(cell: Cell<'_>) -> RawTarget<'_> {
    let as_label = |number: f64| {
        let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        if is_whole { Label::Integer(number as i64) } else { Label::Number(number) }
    };
    // Parsing the word keeps integers past 2^53 exact.
    let integer = cell.word.and_then(Label::parse_integer);
    let number = integer.or(cell.number.map(as_label));
    let text = match (cell.word, &number) {
        (None, Some(number)) => Cow::Owned(number.to_string()),
        (word, _) => Cow::Borrowed(word.unwrap_or_default()),
    };
    RawTarget { text, number }
}
