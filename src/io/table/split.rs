//! Splits some whole lines of a table into records, and reads the cells that plainly are numbers.
//!
//! This needs nothing from the lines before, so threads take pieces of the text side by side.

use std::borrow::Cow;
use std::io::Read;

use super::cells::ColumnWords;
use super::dialect::csv_reader;
use crate::io::source::{Piece, count_breaks};

/// A last line that is read with the text, and makes a record of its own only if no quotation mark is left open.
const END_LINE: &str = "\nend";

#[derive(Default)]
pub struct Records<'a> {
    pub records: Vec<Record>,
    /// Every record's cells, one after another. Those in `words` are NaN.
    pub values: Vec<f64>,
    /// The other cells, each with its position in `values`.
    pub words: Vec<(usize, Cow<'a, str>)>,
    /// Whether the last record has a quotation mark that the text does not close.
    pub ends_in_quotes: bool,
}

pub struct Record {
    /// The line on which it starts.
    pub line: u64,
    pub n_cells: usize,
    /// The cells up to the last that is not empty.
    pub filled_width: usize,
}

impl<'a> Records<'a> {
    pub fn new(piece: Piece<'a>, separator: u8, columns: &[ColumnWords]) -> Self {
        let mut records = Self::default();
        if piece.text.contains('"') {
            records.split_with_quotes(piece, separator, columns);
            return records;
        }
        for (line, text) in piece.lines().filter(|(_, text)| !text.is_empty()) {
            records.split_line(line, text, separator, columns);
        }
        records
    }

    /// A number's own end shows where its cell ends, which spares a search for the separator.
    fn split_line(&mut self, line: u64, mut text: &'a str, separator: u8, columns: &[ColumnWords]) {
        let mut record = Record { line, n_cells: 0, filled_width: 0 };
        loop {
            let number = columns.get(record.n_cells).and_then(|column| column.parse_plain_start(text));
            let len = match number
                .filter(|&(_, len)| text.as_bytes().get(len).is_none_or(|&next| next == separator))
            {
                Some((number, len)) => {
                    self.push_number(&mut record, number);
                    len
                }
                None => {
                    let len = text.bytes().position(|byte| byte == separator).unwrap_or(text.len());
                    self.push_word(&mut record, Cow::Borrowed(&text[..len]));
                    len
                }
            };
            match text.get(len + 1..) {
                Some(rest) => text = rest,
                None => return self.records.push(record),
            }
        }
    }

    fn split_with_quotes(&mut self, piece: Piece<'_>, separator: u8, columns: &[ColumnWords]) {
        let bytes = piece.text.as_bytes();
        let mut reader = csv_reader(separator, bytes.chain(END_LINE.as_bytes()));
        let mut cells = csv::StringRecord::new();
        let mut line = piece.first_line;
        let mut n_counted = 0;
        while reader.read_record(&mut cells).expect("the text is in memory, and is UTF-8") {
            // The reader stands before any empty lines, and may stand within a CR LF.
            let position = cells.position().map_or(0, |position| position.byte() as usize).min(bytes.len());
            let Some(offset) = bytes[position..].iter().position(|byte| !matches!(byte, b'\r' | b'\n'))
            else {
                return;
            };
            line += count_breaks(&bytes[n_counted..position + offset]);
            n_counted = position + offset;

            let mut record = Record { line, n_cells: 0, filled_width: 0 };
            for cell in &cells {
                let number = columns.get(record.n_cells).and_then(|column| column.parse_plain_start(cell));
                match number.filter(|&(_, len)| len == cell.len()) {
                    Some((number, _)) => self.push_number(&mut record, number),
                    None => self.push_word(&mut record, Cow::Owned(cell.to_owned())),
                }
            }
            self.records.push(record);
        }
        self.ends_in_quotes = true;
    }

    #[inline]
    fn push_number(&mut self, record: &mut Record, number: f64) {
        self.values.push(number);
        record.n_cells += 1;
        record.filled_width = record.n_cells;
    }

    fn push_word(&mut self, record: &mut Record, word: Cow<'a, str>) {
        record.n_cells += 1;
        if !word.trim().is_empty() {
            record.filled_width = record.n_cells;
        }
        self.words.push((self.values.len(), word));
        self.values.push(f64::NAN);
    }
}
