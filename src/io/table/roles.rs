//! Decides what becomes of each column of a training table.

use std::collections::HashSet;

use super::cells::{Cell, Cells};
use super::encoding::count_values;
use crate::data::Role;
use crate::io::fault::Fault;
use crate::io::options::TargetKind;

/// A column with more distinct values than this hardly holds classes or categories.
const MANY_VALUES: usize = 20;

/// What a column's cells hold. Missing ones count as neither.
#[derive(Default)]
struct Counts {
    numbers: usize,
    texts: usize,
}

impl Counts {
    fn of(cells: &Cells, column: usize) -> Self {
        if cells.columns[column].words.is_empty() {
            return Self { numbers: cells.n_rows(), texts: 0 };
        }
        let mut counts = Self::default();
        for cell in cells.column(column).filter(|cell| !cell.is_missing()) {
            if cell.number.is_some() { counts.numbers += 1 } else { counts.texts += 1 }
        }
        counts
    }
}

/// Whether a target column's labels are text, even those that look like numbers.
pub fn is_text_target(cells: &Cells, column: usize, kind: TargetKind) -> bool {
    // Codes such as 007 must come back as they were typed.
    let is_code = |word: &str| {
        word.len() > 1 && word.starts_with('0') && word.bytes().all(|byte| byte.is_ascii_digit())
    };
    let words = &cells.columns[column].words;
    let Counts { numbers, texts } = Counts::of(cells, column);
    // Among many numbers a word is a slip, and reading the target as numbers will say where.
    let is_slip = texts < numbers && words.len() > MANY_VALUES;
    let has_codes = kind != TargetKind::Numbers && words.iter().any(|word| is_code(&word.text));
    (texts > 0 && !is_slip) || has_codes
}

/// A feature column's role. Its median or its categories are yet to be fitted.
pub fn feature(cells: &Cells, column: usize, notes: &mut Vec<String>) -> Result<Role, Fault> {
    let is_unnamed = cells.names[column].as_deref().is_none_or(str::is_empty);
    match Counts::of(cells, column) {
        Counts { numbers: 0, texts: 0 } if is_unnamed => Ok(Role::Ignored),
        Counts { numbers: 0, texts: 0 } => Ok(ignore(cells, column, "is empty", notes)),
        Counts { texts: 0, .. } if is_identifier(cells, column) => {
            Ok(ignore(cells, column, "is an identifier", notes))
        }
        Counts { texts: 0, .. } => Ok(Role::Number { fill: None }),
        Counts { numbers, texts } if numbers > texts && !cells.columns[column].is_verbatim => {
            let is_text = |cell: Cell<'_>| cell.number.is_none() && !cell.is_missing();
            let row = cells.column(column).position(is_text).unwrap_or(0);
            let cause = "is not a finite number, as most of that column is; mend it, or name the column in \
                         `Reader::categorical` or `Reader::ignored`";
            Err(cells.fault(row, column, cause))
        }
        _ => Ok(categories(cells, column, notes)),
    }
}

/// The role of a column of categories, which is left out if its values hardly repeat.
pub fn categories(cells: &Cells, column: usize, notes: &mut Vec<String>) -> Role {
    let n_rows = cells.n_rows();
    let n_values = count_values(cells, column, 0..n_rows).len();
    let max_percent_distinct = if n_values > MANY_VALUES { 50 } else { 90 };
    if n_values > 3 && 100 * n_values > max_percent_distinct * n_rows {
        let reason = format!("is an identifier or free text: it has {n_values} values in {n_rows} rows");
        return ignore(cells, column, &reason, notes);
    }
    Role::Categories(Vec::new())
}

fn ignore(cells: &Cells, column: usize, reason: &str, notes: &mut Vec<String>) -> Role {
    notes.push(format!("{} is left out, because it {reason}", cells.title(column)));
    Role::Ignored
}

/// Whether a column has whole numbers, all different, under a heading such as `id`, or under none as pandas writes
/// its index.
fn is_identifier(cells: &Cells, column: usize) -> bool {
    let Some(name) = &cells.names[column] else { return false };
    let lower = name.to_lowercase();
    let is_named_so = ["", "id", "index", "row", "no", "no.", "nr", "#", "unnamed: 0"].contains(&&*lower)
        || lower.ends_with("_id")
        || lower.ends_with(" id")
        || name.ends_with("Id")
        || name.strip_suffix("ID").is_some_and(|rest| rest.ends_with(char::is_lowercase));
    let mut seen = HashSet::new();
    let mut is_new_integer = |number: f64| number.fract() == 0.0 && seen.insert(number.to_bits());
    is_named_so && cells.column(column).all(|cell| cell.number.is_some_and(&mut is_new_integer))
}
