//! Finds, from a table's first lines, its separator, its title rows and its header.

use std::collections::{HashMap, HashSet};

use super::cells::MAX_COLUMNS;
use crate::io::number::{Decimal, is_missing};

/// In order of preference, since a comma may also be a decimal mark.
const SEPARATORS: [u8; 4] = *b"\t;|,";

/// The dialect is told from at most this many rows.
const SNIFFED_ROWS: usize = 200;

pub struct Dialect {
    pub separator: u8,
    /// The cells of a row. One means that no separator was found.
    pub width: usize,
    /// The rows, not counting empty ones, above the header or the data.
    pub titles: usize,
    /// The rows from there on.
    rows: Vec<Vec<String>>,
}

pub fn csv_reader<R: std::io::Read>(separator: u8, text: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn is_number(cell: &str) -> bool {
    Decimal::parse_either(cell).is_some()
}

/// The first rows that are not empty, as this separator splits them.
fn split_rows(head: &[u8], separator: u8) -> Vec<Vec<String>> {
    let cells = |record: csv::ByteRecord| -> Vec<String> {
        // One cell past the limit is enough for the table to be refused.
        let cells = record.iter().take(MAX_COLUMNS + 1);
        cells.map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect()
    };
    let rows = csv_reader(separator, head).into_byte_records().map_while(Result::ok).map(cells);
    rows.filter(|row| row.iter().any(|cell| !cell.is_empty())).take(SNIFFED_ROWS).collect()
}

/// The width above 1 that at least half the rows have, or else 1.
fn usual_width(rows: &[Vec<String>]) -> usize {
    let mut counts = HashMap::<usize, usize>::new();
    for row in rows.iter().filter(|row| row.len() > 1) {
        *counts.entry(row.len()).or_default() += 1;
    }
    match counts.into_iter().max_by_key(|&(width, count)| (count, width)) {
        Some((width, count)) if 2 * count >= rows.len() => width,
        _ => 1,
    }
}

impl Dialect {
    /// The separator is the one that gives the most rows the same number of cells.
    pub fn sniff(head: &[u8]) -> Self {
        let [mut best, others @ ..] = SEPARATORS.map(|separator| {
            let rows = split_rows(head, separator);
            Self { separator, width: usual_width(&rows), titles: 0, rows }
        });
        for other in others {
            if other.n_regular_rows() > best.n_regular_rows() {
                best = other;
            }
        }
        let above_last = &best.rows[..best.rows.len().saturating_sub(1)];
        best.titles = above_last.iter().take_while(|row| best.is_title(row)).count();
        best.rows.drain(..best.titles);
        best
    }

    /// The rows that the separator splits into the usual number of cells.
    fn n_regular_rows(&self) -> usize {
        self.rows.iter().filter(|row| row.len() > 1 && row.len() == self.width).count()
    }

    /// A title starts with text. It leaves at least half its row empty, or is a comment of the wrong width.
    fn is_title(&self, row: &[String]) -> bool {
        if self.width == 1 || row[0].is_empty() || is_number(&row[0]) {
            return false;
        }
        let n_filled = row.iter().filter(|cell| !cell.is_empty()).count();
        let is_comment = row[0].starts_with('#') && row.len() != self.width;
        2 * n_filled <= self.width || is_comment
    }

    /// Whether every row of data ends with an empty cell.
    pub fn has_trailing_separator(&self) -> bool {
        let data = &self.rows[usize::from(self.rows.len() > 1)..];
        self.width > 1 && data.iter().all(|row| row.get(self.width - 1).is_some_and(String::is_empty))
    }

    pub fn first_row(&self) -> &[String] {
        self.rows.first().map_or(&[], Vec::as_slice)
    }

    /// Whether the first row differs in kind from those below it.
    pub fn looks_headed(&self) -> bool {
        let first = self.first_row();
        let below = self.rows.get(1..).unwrap_or_default();
        let mut has_categories = false;
        let mut first_holds_category = false;
        for (column, heading) in first.iter().enumerate() {
            let cells: Vec<&String> =
                below.iter().filter_map(|row| row.get(column)).filter(|cell| !is_missing(cell)).collect();
            let n_numbers = cells.iter().filter(|cell| is_number(cell)).count();
            let n_distinct = || cells.iter().collect::<HashSet<_>>().len();
            if 2 * n_numbers > cells.len() {
                // A word stands above a column of numbers.
                if !is_number(heading) && !is_missing(heading) {
                    return true;
                }
            } else if !cells.is_empty() && 2 * n_distinct() <= cells.len() {
                has_categories = true;
                first_holds_category |= cells.contains(&heading);
            }
        }
        if first_holds_category {
            return false;
        }
        // Headings may be numbers: years, or pandas' 0, 1, 2.
        let numbers: Vec<&String> = first.iter().filter(|heading| is_number(heading)).collect();
        let count_from_zero = numbers.len() >= 3
            && (0..).zip(&numbers).all(|(position, heading)| **heading == format!("{position}"));
        let are_whole = numbers.iter().all(|heading| heading.parse::<u32>().is_ok());
        let data_have_decimals =
            below.iter().flatten().any(|cell| is_number(cell) && cell.parse::<i64>().is_err());
        let is_lone_row_of_words = below.is_empty() && numbers.is_empty();
        (count_from_zero && data_have_decimals) || (has_categories && are_whole) || is_lone_row_of_words
    }
}
