//! Decides what becomes of each column of a training table.

use std::collections::HashMap;

use super::Fault;
use super::cells::Cells;
use crate::data::Role;

/// The most features that one text column gives. Rarer values are all zeros.
const MAX_CATEGORIES: usize = 100;
/// A median is taken over about this many rows at most, evenly spread.
const MEDIAN_ROWS: usize = 20_000;

pub fn target(cells: &Cells, at: usize) -> Role {
    // Codes such as 007 must come back as they were typed.
    let is_code = |word: &str| {
        word.len() > 1 && word.starts_with('0') && word.bytes().all(|byte| byte.is_ascii_digit())
    };
    let (words, given) = (&cells.columns[at].list, cells.column(at).filter(|cell| !cell.is_missing()));
    let n_text = given.clone().filter(|cell| cell.number.is_none()).count();
    // Among many numbers a word is a slip, and reading the target as numbers will say where.
    let is_slip = 2 * n_text < given.count() && words.len() > 20;
    Role::Target { is_text: (n_text > 0 && !is_slip) || words.iter().any(|(word, _)| is_code(word)) }
}

/// A feature column's role. Anything but a plain number is reported in `notes`.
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
        (_, 0) => Ok(Role::Number { fill: Some(median(cells, at)) }),
        (numbers, words) if numbers > words && !cells.columns[at].is_verbatim => {
            let row =
                cells.column(at).position(|cell| cell.number.is_none() && !cell.is_missing()).unwrap_or(0);
            Err(cells.fault(row, at, "is not a finite number, as most of that column is; mend it, or name the column in --categorical or --ignore"))
        }
        _ => Ok(categories(cells, at, notes)),
    }
}

pub fn categories(cells: &Cells, at: usize, notes: &mut Vec<String>) -> Role {
    let (title, mut counts) = (cells.title(at), HashMap::<String, usize>::new());
    for cell in cells.column(at) {
        match counts.get_mut(&*cell.text()) {
            Some(count) => *count += 1,
            None => _ = counts.insert(cell.text().into_owned(), 1),
        }
    }
    let n_values = counts.len();
    if n_values > 3 && 10 * n_values > if n_values > 20 { 5 } else { 9 } * cells.n_rows() {
        notes.push(format!("{title} is left out, because it is an identifier or free text: it has {n_values} values in {} rows", cells.n_rows()));
        return Role::Ignored;
    }
    let mut values: Vec<(String, usize)> = counts.into_iter().collect();
    values.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    let mut values: Vec<String> = values.into_iter().take(MAX_CATEGORIES).map(|(value, _)| value).collect();
    values.sort();
    let which = if n_values > values.len() {
        format!("the {} most common of its {n_values}", values.len())
    } else {
        format!("its {n_values}")
    };
    let empty = if values[0].is_empty() { ", of which one is the empty cell" } else { "" };
    notes.push(format!("{title} is one-hot encoded, by {which} values{empty}"));
    Role::Categories(values)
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

fn median(cells: &Cells, at: usize) -> f64 {
    let every = |step: usize| {
        (0..cells.n_rows()).step_by(step).filter_map(|row| cells.get(row, at).number).collect::<Vec<f64>>()
    };
    let mut numbers = Some(every(cells.n_rows().div_ceil(MEDIAN_ROWS)))
        .filter(|some| some.len() > 100)
        .unwrap_or_else(|| every(1));
    let [low, high] = [(numbers.len() - 1) / 2, numbers.len() / 2]
        .map(|middle| *numbers.select_nth_unstable_by(middle, f64::total_cmp).1);
    low / 2.0 + high / 2.0
}
