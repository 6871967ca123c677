//! Decides what becomes of each column of a training table.

use super::Fault;
use super::cells::Cells;
use super::learn::count_values;
use crate::data::Role;
use crate::io::TargetKind;

/// Whether a target column's labels are text, even those that look like numbers.
pub fn is_text_target(cells: &Cells, at: usize, kind: TargetKind) -> bool {
    // Codes such as 007 must come back as they were typed.
    let is_code = |word: &str| {
        word.len() > 1 && word.starts_with('0') && word.bytes().all(|byte| byte.is_ascii_digit())
    };
    let (words, given) = (&cells.columns[at].list, cells.column(at).filter(|cell| !cell.is_missing()));
    let n_text = given.clone().filter(|cell| cell.number.is_none()).count();
    // Among many numbers a word is a slip, and reading the target as numbers will say where.
    let is_slip = 2 * n_text < given.count() && words.len() > 20;
    let has_codes = kind != TargetKind::Numbers && words.iter().any(|(word, _)| is_code(word));
    (n_text > 0 && !is_slip) || has_codes
}

/// A feature column's role. Its median or its categories are yet to be learnt.
pub fn feature(cells: &Cells, at: usize, notes: &mut Vec<String>) -> Result<Role, Fault> {
    let (title, mut counts) = (cells.title(at), (cells.n_rows(), 0));
    if !cells.columns[at].list.is_empty() {
        let given = cells.column(at).filter(|cell| !cell.is_missing());
        counts = given.fold((0, 0), |(numbers, words), cell| {
            if cell.number.is_some() { (numbers + 1, words) } else { (numbers, words + 1) }
        });
    }
    let mut ignore = |why: &str| {
        notes.push(format!("{title} is left out, because it {why}"));
        Ok(Role::Ignored)
    };
    match counts {
        (0, 0) if cells.names[at].as_deref().is_none_or(str::is_empty) => Ok(Role::Ignored),
        (0, 0) => ignore("is empty"),
        (_, 0) if is_row_number(cells, at) => ignore("is an identifier"),
        (_, 0) => Ok(Role::Number { fill: None }),
        (numbers, words) if numbers > words && !cells.columns[at].is_verbatim => {
            let row =
                cells.column(at).position(|cell| cell.number.is_none() && !cell.is_missing()).unwrap_or(0);
            Err(cells.fault(row, at, "is not a finite number, as most of that column is; mend it, or name the column in --categorical or --ignore"))
        }
        _ => Ok(categories(cells, at, notes)),
    }
}

pub fn categories(cells: &Cells, at: usize, notes: &mut Vec<String>) -> Role {
    let (title, n_values) = (cells.title(at), count_values(cells, at, 0..cells.n_rows()).len());
    if n_values > 3 && 10 * n_values > if n_values > 20 { 5 } else { 9 } * cells.n_rows() {
        notes.push(format!("{title} is left out, because it is an identifier or free text: it has {n_values} values in {} rows", cells.n_rows()));
        return Role::Ignored;
    }
    Role::Categories(Vec::new())
}

/// Whole numbers, all different, under a heading such as `id`, or under none as pandas writes its index.
fn is_row_number(cells: &Cells, at: usize) -> bool {
    let Some(name) = &cells.names[at] else { return false };
    let lower = name.to_lowercase();
    let is_named = ["", "id", "index", "row", "no", "no.", "nr", "#", "unnamed: 0"].contains(&&*lower)
        || lower.ends_with("_id")
        || lower.ends_with(" id")
        || name.ends_with("Id")
        || name.strip_suffix("ID").is_some_and(|rest| rest.ends_with(char::is_lowercase));
    let mut seen = std::collections::HashSet::new();
    is_named
        && cells.column(at).all(|cell| {
            cell.number.is_some_and(|number| number.fract() == 0.0 && seen.insert(number.to_bits()))
        })
}
