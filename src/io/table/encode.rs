//! Turns cells into samples and targets, by their columns' roles.

use std::borrow::Cow;

use super::Fault;
use super::cells::{Cell, Cells};
use crate::data::{Csr, Label, Role, Samples, Storage};
use crate::io::Reader;
use crate::io::target_column::{TargetColumn, Typed};

/// Whether the features are plain numbers in their own order, which can close up where they are.
pub fn is_plain(cells: &Cells, features: &[(usize, &Role)]) -> bool {
    features.is_sorted_by(|a, b| a.0 < b.0)
        && features
            .iter()
            .all(|&(at, role)| matches!(role, Role::Number { .. }) && cells.columns[at].list.is_empty())
}

/// `features` pairs each role with its column. Filled and unknown cells are reported in `notes`.
pub fn samples(
    cells: Cow<'_, Cells>,
    features: &[(usize, &Role)],
    notes: &mut Vec<String>,
) -> Result<Samples<'static>, Fault> {
    let (n_rows, width) = (cells.n_rows(), features.iter().map(|(_, role)| role.n_features()).sum::<usize>());
    if is_plain(&cells, features) {
        let mut cells = cells.into_owned();
        let runs: Vec<_> =
            features.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| (run[0].0, run.len())).collect();
        let mut end = 0;
        for (first, len) in (0..n_rows)
            .flat_map(|row| runs.iter().map(move |&(at, len)| (row, at, len)))
            .map(|(row, at, len)| (row * cells.names.len() + at, len))
        {
            cells.values.copy_within(first..first + len, end);
            end += len;
        }
        cells.values.truncate(end);
        return Samples::new((n_rows, width), Storage::Double(Cow::Owned(cells.values)))
            .map_err(|cause| (None, cause.to_string()));
    }
    // One-hot columns are stored sparsely once they would take much more room than their cells.
    let is_dense = width <= 2 * features.len();
    let (mut dense, mut sparse) =
        (vec![0.0; if is_dense { n_rows * width } else { 0 }], Csr::with_capacity(0, 0));
    let mut odd = vec![0usize; features.len()];
    for row in 0..n_rows {
        let mut first = 0;
        for (&(at, role), odd) in features.iter().zip(&mut odd) {
            let cell = cells.get(row, at);
            let entry = match (role, cell.number) {
                (Role::Number { .. }, Some(number)) => Some((0, number)),
                (&Role::Number { fill: Some(fill) }, None) if cell.is_missing() => {
                    (*odd += 1, Some((0, fill))).1
                }
                (Role::Number { .. }, None) => return Err(cells.fault(row, at, "is not a finite number")),
                (Role::Categories(values), _) => find(values, &cell.text()).map(|which| (which, 1.0)),
                _ => None,
            };
            match entry {
                Some((offset, value)) if is_dense => dense[row * width + first + offset] = value,
                Some((offset, value)) => sparse.push(first + offset, value),
                None => *odd += 1,
            }
            first += role.n_features();
        }
        sparse.end_row();
    }
    for (&(at, role), count) in features.iter().zip(odd).filter(|&(_, count)| count > 0) {
        notes.push(match role {
            Role::Number { fill: Some(fill) } => format!(
                "{} has {count} empty cells, which are filled with the training median, {fill}",
                cells.title(at)
            ),
            _ => format!(
                "{} has {count} cells with a value that has no feature, so they are all zeros",
                cells.title(at)
            ),
        });
    }
    let samples = if is_dense {
        Samples::new((n_rows, width), Storage::Double(Cow::Owned(dense)))
    } else {
        Samples::sparse(sparse, width)
    };
    samples.map_err(|cause| (None, cause.to_string()))
}

/// A word's place among sorted ones: exactly, or else in another letter case, as TRUE is True.
fn find(words: &[String], word: &str) -> Option<usize> {
    words
        .binary_search_by(|other| other.as_str().cmp(word))
        .ok()
        .or_else(|| words.iter().position(|other| other.eq_ignore_ascii_case(word)))
}

pub fn targets(reader: &Reader<'_>, cells: &Cells, at: usize, is_text: bool) -> Result<TargetColumn, Fault> {
    for (row, cell) in cells.column(at).enumerate() {
        if cell.word == Some("") || (!is_text && cell.is_missing()) {
            return Err(cells.fault(row, at, "is no target; fill it in, or remove the row"));
        }
        if !is_text && cell.number.is_none() {
            return Err(cells.fault(row, at, "is not a number, as the other targets are"));
        }
    }
    TargetColumn::new(reader, cells.column(at).map(typed), is_text).map_err(|cause| (None, cause.to_string()))
}

fn typed(cell: Cell<'_>) -> Typed<'_> {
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
    Typed { text, number }
}
