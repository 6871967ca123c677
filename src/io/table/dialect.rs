//! Finds, from a table's first lines, its separator, its title rows and its header.

use std::collections::{HashMap, HashSet};

use super::MAX_COLUMNS;
use super::number::{Decimal, is_missing};

/// In order of preference, since a comma may also be a decimal mark.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];

/// How far the CSV reader reads ahead.
pub const BUFFER_BYTES: usize = 1 << 18;

pub struct Dialect {
    pub separator: u8,
    /// The cells of a row. One means that no separator was found.
    pub width: usize,
    /// The rows, not counting empty ones, above the header or the data.
    pub titles: usize,
    /// The rows from there on.
    rows: Vec<Vec<String>>,
}

pub fn reader<R: std::io::Read>(separator: u8, text: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(BUFFER_BYTES)
        .from_reader(text)
}

fn is_number(cell: &str) -> bool {
    Decimal::Point.parse(cell).or(Decimal::Comma.parse(cell)).is_some()
}

impl Dialect {
    /// The separator is the one that gives the most rows the same number of cells.
    pub fn sniff(head: &[u8]) -> Self {
        let with = |separator| {
            let cells = |record: csv::ByteRecord| {
                // One cell past the limit is enough for the table to be refused.
                let cells = record.iter().take(MAX_COLUMNS + 1);
                cells.map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect::<Vec<_>>()
            };
            let rows = reader(separator, head).into_byte_records().map_while(Result::ok).map(cells);
            let rows: Vec<_> = rows.filter(|row| row.iter().any(|cell| !cell.is_empty())).take(200).collect();
            let mut counts = HashMap::<usize, usize>::new();
            rows.iter()
                .filter(|row| row.len() > 1)
                .for_each(|row| *counts.entry(row.len()).or_default() += 1);
            let (count, width) = counts
                .into_iter()
                .map(|(width, count)| (count, width))
                .max()
                .filter(|&(count, _)| 2 * count >= rows.len())
                .unwrap_or((0, 1));
            (count, Self { separator, width, titles: 0, rows })
        };
        let best = SEPARATORS
            .map(with)
            .into_iter()
            .reduce(|best, other| if other.0 > best.0 { other } else { best });
        let mut dialect = best.unwrap_or_else(|| with(b',')).1;
        // A title is text that leaves most of its row empty, or has the wrong number of cells and is neither header nor data.
        let is_title = |row: &&Vec<String>| {
            let filled: Vec<&String> = row.iter().filter(|cell| !cell.is_empty()).collect();
            let is_short = filled.len() == 1
                || (!is_number(filled[0]) && 2 * filled.len() <= dialect.width && !row[0].is_empty());
            dialect.width > 1
                && !is_number(filled[0])
                && !row[0].is_empty()
                && (is_short || (row.len() != dialect.width && row[0].starts_with('#')))
        };
        dialect.titles =
            dialect.rows.iter().take(dialect.rows.len().saturating_sub(1)).take_while(is_title).count();
        dialect.rows.drain(..dialect.titles);
        dialect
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
        let (first, below) = (self.first_row(), self.rows.get(1..).unwrap_or_default());
        let (mut odd_out, mut recurs) = (false, false);
        for (at, heading) in first.iter().enumerate() {
            let cells: Vec<&String> =
                below.iter().filter_map(|row| row.get(at)).filter(|cell| !is_missing(cell)).collect();
            if 2 * cells.iter().filter(|cell| is_number(cell)).count() > cells.len() {
                if !is_number(heading) && !is_missing(heading) {
                    return true;
                }
            } else if 2 * cells.iter().collect::<HashSet<_>>().len() <= cells.len() && !cells.is_empty() {
                (odd_out, recurs) = (true, recurs || cells.contains(&heading));
            }
        }
        // Headings may be numbers: years, or pandas' 0, 1, 2.
        let numbers: Vec<&String> = first.iter().filter(|heading| is_number(heading)).collect();
        let are_counted =
            numbers.len() >= 3 && (0..).zip(&numbers).all(|(at, heading)| **heading == format!("{at}"));
        let are_whole = numbers.iter().all(|heading| heading.parse::<u32>().is_ok());
        let has_decimals = below.iter().flatten().any(|cell| is_number(cell) && cell.parse::<i64>().is_err());
        !recurs
            && ((are_counted && has_decimals)
                || (odd_out && are_whole)
                || (below.is_empty() && numbers.is_empty()))
    }
}
