//! A table's cells, as numbers where they plainly are, and otherwise as words.

use std::collections::HashMap;
use std::io::{Read, Take};
use std::sync::mpsc;

use csv::StringRecord;

use super::dialect::{self, Dialect};
use super::number::{Decimal, is_missing};
use super::{Fault, MAX_COLUMNS};
use crate::io::libsvm::quoted;
use crate::io::{MAX_LINE_BYTES, memory, source};

/// A word's position among its column's words is stored in the payload of a NaN.
const WORD: u64 = 0x7ff8 << 48;

/// The memory of a distinct word besides its text: two strings, and their places in a list and a hash table.
const WORD_BYTES: usize = 160;

/// Rows go from one thread to the other about this much text at a time, each with its line.
const BATCH_BYTES: u64 = 1 << 17;
type Batch = Vec<(u64, StringRecord)>;

#[derive(Clone, Debug)]
pub struct Cells {
    pub names: Vec<Option<String>>,
    /// Row by row.
    pub values: Vec<f64>,
    pub columns: Vec<Words>,
    /// Each row's line.
    pub lines: Vec<u64>,
    /// The rows among the data that had separators and nothing else.
    pub empty_rows: usize,
}

/// One column's cells that are not numbers.
#[derive(Clone, Debug, Default)]
pub struct Words {
    /// Each word as it was typed, and its value as a number once the decimal mark is settled.
    pub list: Vec<(String, Option<f64>)>,
    positions: HashMap<String, usize>,
    /// The memory that the words take.
    bytes: usize,
    decimal: Option<Decimal>,
    /// Every cell is kept as typed.
    pub is_verbatim: bool,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub number: Option<f64>,
    /// `None` for a number whose spelling was not kept.
    pub word: Option<&'a str>,
}

impl Cell<'_> {
    pub fn is_missing(self) -> bool {
        self.word.is_some_and(is_missing)
    }

    /// The cell as a category. Numbers have one spelling.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        self.number.map_or_else(|| self.word.unwrap_or_default().into(), |number| number.to_string().into())
    }
}

impl Words {
    /// The usual cell, by the shortest way.
    #[inline]
    fn plain(&self, cell: &str) -> Option<f64> {
        (self.decimal == Some(Decimal::Point) && !self.is_verbatim)
            .then(|| cell.parse().ok())?
            .filter(|number: &f64| number.is_finite())
    }

    /// The first cell that only one decimal mark can explain settles the column's.
    #[inline]
    fn read(&mut self, cell: &str) -> f64 {
        let number = match self.decimal {
            _ if self.is_verbatim && self.positions.contains_key(cell) => None,
            Some(decimal) => decimal.parse(cell),
            None if cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {
                Decimal::Point.parse(cell)
            }
            None if self.positions.contains_key(cell) => None,
            None => {
                let (point, comma) = (Decimal::Point.parse(cell), Decimal::Comma.parse(cell));
                if point.is_some() != comma.is_some() {
                    self.decimal = Some(if point.is_some() { Decimal::Point } else { Decimal::Comma });
                }
                point.xor(comma).or(point.filter(|_| point == comma))
            }
        };
        number.filter(|_| !self.is_verbatim).unwrap_or_else(|| self.word(cell))
    }

    pub fn word(&mut self, cell: &str) -> f64 {
        let position = self.positions.get(cell).copied().unwrap_or_else(|| {
            self.positions.insert(cell.to_owned(), self.list.len());
            self.bytes += WORD_BYTES + 2 * cell.len();
            self.list.push((cell.to_owned(), None));
            self.list.len() - 1
        });
        f64::from_bits(WORD | position as u64)
    }
}

impl Cells {
    pub fn new(
        names: Vec<Option<String>>,
        verbatim: &[usize],
        decimal: Option<Decimal>,
    ) -> Result<Self, Fault> {
        if names.len() > MAX_COLUMNS {
            return Err((None, format!("the table has more columns than the limit of {MAX_COLUMNS}")));
        }
        let columns = (0..names.len())
            .map(|at| Words { decimal, is_verbatim: verbatim.contains(&at), ..Words::default() })
            .collect();
        Ok(Self { names, values: Vec::new(), columns, lines: Vec::new(), empty_rows: 0 })
    }

    /// Reads the rows below the first `skipped`. This thread cuts the text into cells while another reads them.
    pub fn read(
        &mut self,
        dialect: &Dialect,
        mut skipped: usize,
        text: impl Read,
        is_training: bool,
    ) -> Result<(), Fault> {
        let separator = dialect.separator;
        let mut reader = dialect::reader(separator, text.take(0));
        let ((full, to_read), (emptied, to_fill)) = (mpsc::sync_channel::<Batch>(4), mpsc::channel());
        std::thread::scope(|scope| {
            let cells = &mut *self;
            let converter = scope.spawn(move || {
                for batch in to_read {
                    batch
                        .iter()
                        .try_for_each(|(line, record)| cells.push(*line, record, &mut skipped, separator))?;
                    cells.check_memory(is_training)?;
                    _ = emptied.send(batch);
                }
                Ok(())
            });
            let cut = loop {
                let mut batch = to_fill.try_recv().unwrap_or_default();
                let is_more = fill(&mut reader, &mut batch);
                if full.send(batch).is_err() || is_more != Ok(true) {
                    break is_more;
                }
            };
            drop(full);
            converter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(cut)
        })?;
        self.settle(separator)
    }

    fn check_memory(&self, is_training: bool) -> Result<(), Fault> {
        let word_bytes: usize = self.columns.iter().map(|words| words.bytes).sum();
        memory::check_rows(size_of_val(&self.values[..]) + word_bytes, self.n_rows(), is_training)
            .map_err(|cause| (self.lines.last().copied(), cause))
    }

    fn push(
        &mut self,
        line: u64,
        record: &StringRecord,
        skipped: &mut usize,
        separator: u8,
    ) -> Result<(), Fault> {
        let (width, filled) = (
            self.names.len(),
            record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count(),
        );
        if filled == 0 || *skipped > 0 {
            self.empty_rows += usize::from(*skipped == 0);
            *skipped -= usize::from(filled > 0);
            return Ok(());
        }
        if record.len() < width || filled > width {
            return Err((
                Some(line),
                format!("this row has {} cells, but the table has {width} columns", record.len()),
            ));
        }
        for (cell, column) in record.iter().zip(&mut self.columns) {
            if let Some(number) = column.plain(cell) {
                self.values.push(number);
                continue;
            }
            if cell.contains('\n') && cell.bytes().filter(|&byte| byte == separator).count() + 1 >= width {
                let first = record.position().map_or(line, csv::Position::line);
                return Err((Some(first), format!("a quotation mark before {} is not closed", quoted(cell))));
            }
            // After a space, quotation marks are still around their cell.
            let bare =
                cell.strip_prefix(" \"").and_then(|rest| rest.trim_end().strip_suffix('"')).unwrap_or(cell);
            self.values.push(column.read(bare.trim()));
        }
        self.lines.push(line);
        Ok(())
    }

    /// Gives the words their values. A column with no decimal mark of its own follows the others, if they agree.
    fn settle(&mut self, separator: u8) -> Result<(), Fault> {
        let seen = |decimal| self.columns.iter().any(|column| column.decimal == Some(decimal));
        let shared = match (seen(Decimal::Point), seen(Decimal::Comma)) {
            (true, false) => Some(Decimal::Point),
            (false, true) => Some(Decimal::Comma),
            _ => None,
        };
        for at in 0..self.columns.len() {
            let decimal = self.columns[at].decimal.or(shared);
            // Only where semicolons separate is a point likely to group thousands.
            let is_unclear = |word: &str| {
                decimal.is_none()
                    && (separator == b';' || word.contains(','))
                    && Decimal::Point.parse(word) != Decimal::Comma.parse(word)
            };
            if let Some(row) = self.columns[at]
                .list
                .iter()
                .any(|(word, _)| is_unclear(word))
                .then(|| self.column(at).position(|cell| cell.word.is_some_and(is_unclear)))
                .flatten()
            {
                return Err(self.fault(
                    row,
                    at,
                    "could have decimals or thousands; say which mark is the decimal one with --decimal",
                ));
            }
            self.columns[at]
                .list
                .iter_mut()
                .for_each(|(word, number)| *number = decimal.unwrap_or_default().parse(word));
        }
        Ok(())
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let width = self.names.len();
        Self {
            names: self.names.clone(),
            values: rows.iter().flat_map(|row| &self.values[row * width..][..width]).copied().collect(),
            columns: self.columns.clone(),
            lines: rows.iter().map(|&row| self.lines[row]).collect(),
            empty_rows: 0,
        }
    }

    pub fn n_rows(&self) -> usize {
        self.lines.len()
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Cell<'_> {
        let value = self.values[row * self.names.len() + column];
        if !value.is_nan() {
            return Cell { number: Some(value), word: None };
        }
        let (word, number) = &self.columns[column].list[(value.to_bits() ^ WORD) as usize];
        Cell { number: *number, word: Some(word) }
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = Cell<'_>> + Clone {
        (0..self.n_rows()).map(move |row| self.get(row, column))
    }

    /// Names a column for a message.
    pub fn title(&self, column: usize) -> String {
        self.names[column]
            .as_deref()
            .filter(|name| !name.is_empty())
            .map_or_else(|| format!("column {}", column + 1), |name| format!("column {}", quoted(name)))
    }

    pub fn fault(&self, row: usize, column: usize, cause: &str) -> Fault {
        let cell = self.get(row, column);
        (
            Some(self.lines[row]),
            format!(
                "{} in {} {cause}",
                quoted(&cell.word.map_or_else(|| cell.text(), Into::into)),
                self.title(column)
            ),
        )
    }
}

/// Reads the next rows into a batch, whose buffers it uses again. Returns whether there may be more.
fn fill(reader: &mut csv::Reader<Take<impl Read>>, batch: &mut Batch) -> Result<bool, Fault> {
    let (end, mut count, mut is_more) = (reader.position().byte() + BATCH_BYTES, 0, Ok(true));
    while is_more == Ok(true) && reader.position().byte() < end {
        batch.resize_with(batch.len().max(count + 1), Default::default);
        let (line, record) = &mut batch[count];
        // The limit is on a record, since an open quotation mark makes one record of all the lines after it.
        reader.get_mut().set_limit((MAX_LINE_BYTES + dialect::BUFFER_BYTES) as u64);
        let first_line = reader.position().line();
        let outcome = reader.read_record(record);
        if reader.get_ref().limit() == 0 {
            is_more =
                Err((Some(first_line), source::too_long() + ", or a quotation mark in it is not closed"));
            break;
        }
        let reached = reader.position().line();
        *line = reached - u64::from(reached > record.position().map_or(0, csv::Position::line));
        is_more = outcome.map_err(|cause| match cause.is_io_error() {
            true => (Some(reached), cause.to_string()),
            false => (Some(*line), "this is not UTF-8 text; save the file as UTF-8".into()),
        });
        count += usize::from(is_more == Ok(true));
    }
    batch.truncate(count);
    is_more
}
