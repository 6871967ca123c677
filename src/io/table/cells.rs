//! A table's cells, as numbers where they plainly are, and otherwise as words.

use std::borrow::Cow;
use std::collections::HashMap;

use ndarray::Array2;

use crate::io::fault::{Fault, quoted};
use crate::io::number::{Decimal, is_missing};

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 1 << 20;

/// A cell that is a word is stored as this NaN, with its position among its column's words as the payload.
const WORD_NAN: u64 = 0x7ff8 << 48;

/// The memory of a distinct word besides its text: two strings, and their places in a list and a hash table.
const WORD_BYTES: usize = 160;

#[derive(Clone, Debug)]
pub struct Cells {
    pub names: Vec<Option<String>>,
    /// Row by row. See [`WORD_NAN`].
    pub values: Vec<f64>,
    pub columns: Vec<ColumnWords>,
    /// Each row's line.
    pub lines: Vec<u64>,
}

/// The distinct words of one column, and what is known of its numbers.
#[derive(Clone, Debug, Default)]
pub struct ColumnWords {
    pub words: Vec<Word>,
    positions: HashMap<String, usize>,
    /// The memory that the words take.
    bytes: usize,
    decimal: Option<Decimal>,
    /// Whether every cell is kept as a word, so that its spelling is known.
    pub is_verbatim: bool,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    /// Its value, if it is a number. [`Cells::resolve_decimal_marks`] sets it.
    number: Option<f64>,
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
    pub fn text(&self) -> Cow<'_, str> {
        match self.number {
            Some(number) => Cow::Owned(number.to_string()),
            None => Cow::Borrowed(self.word.unwrap_or_default()),
        }
    }
}

impl ColumnWords {
    /// The fast path, for the usual cell: the bare number at the start of the text, and its length. It must be whole, unless
    /// the column has decimal points.
    #[inline]
    pub fn parse_plain_start(&self, text: &str) -> Option<(f64, usize)> {
        let (number, len): (f64, usize) = fast_float2::parse_partial(text).ok()?;
        let is_plain = self.decimal == Some(Decimal::Point) || is_integer(&text[..len]);
        (is_plain && number.is_finite() && !self.is_verbatim).then_some((number, len))
    }

    /// The value to store for any cell: its number, or the NaN that stands for its word.
    #[inline]
    pub fn parse(&mut self, cell: &str) -> f64 {
        let number = match self.decimal {
            _ if self.is_verbatim && self.positions.contains_key(cell) => None,
            Some(decimal) => decimal.parse(cell),
            None if is_integer(cell) => Decimal::Point.parse(cell),
            None if self.positions.contains_key(cell) => None,
            None => self.parse_with_unknown_mark(cell),
        };
        match number {
            Some(number) if !self.is_verbatim => number,
            _ => self.intern(cell),
        }
    }

    /// The first cell that only one decimal mark can explain decides the column's. One that the marks read
    /// differently, such as `1,234`, stays a word for now.
    fn parse_with_unknown_mark(&mut self, cell: &str) -> Option<f64> {
        match (Decimal::Point.parse(cell), Decimal::Comma.parse(cell)) {
            (Some(number), None) => {
                self.decimal = Some(Decimal::Point);
                Some(number)
            }
            (None, Some(number)) => {
                self.decimal = Some(Decimal::Comma);
                Some(number)
            }
            (Some(with_point), Some(with_comma)) if with_point == with_comma => Some(with_point),
            _ => None,
        }
    }

    /// Adds the word if it is new, and returns the NaN that stands for it.
    fn intern(&mut self, text: &str) -> f64 {
        let position = self.positions.get(text).copied().unwrap_or_else(|| {
            let position = self.words.len();
            self.positions.insert(text.to_owned(), position);
            self.words.push(Word { text: text.to_owned(), number: None });
            self.bytes += WORD_BYTES + 2 * text.len();
            position
        });
        f64::from_bits(WORD_NAN | position as u64)
    }
}

fn is_integer(cell: &str) -> bool {
    cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

impl Cells {
    /// A table without rows. The `verbatim` columns will keep the spelling of every cell.
    pub fn new(
        names: Vec<Option<String>>,
        verbatim: &[usize],
        decimal: Option<Decimal>,
    ) -> Result<Self, Fault> {
        if names.len() > MAX_COLUMNS {
            return Err(Fault::new(format!("the table has more columns than the limit of {MAX_COLUMNS}")));
        }
        let columns = (0..names.len())
            .map(|column| ColumnWords {
                decimal,
                is_verbatim: verbatim.contains(&column),
                ..ColumnWords::default()
            })
            .collect();
        Ok(Self { names, values: Vec::new(), columns, lines: Vec::new() })
    }

    /// Takes over the buffer of an array that fills it. Values that are not finite become words, as they would in
    /// text, and rows stand in for lines.
    pub fn from_array(array: Array2<f64>) -> Result<Self, Fault> {
        let (n_rows, width) = array.dim();
        // One column past the limit is enough for the table to be refused.
        let mut cells = Self::new(vec![None; width.min(MAX_COLUMNS + 1)], &[], None)?;
        cells.values = if array.is_standard_layout() {
            let (values, _) = array.into_raw_vec_and_offset();
            values
        } else {
            array.iter().copied().collect()
        };
        for (position, value) in cells.values.iter_mut().enumerate().filter(|(_, value)| !value.is_finite()) {
            *value = cells.columns[position % width].intern(&value.to_string());
        }
        cells.lines = (1..=n_rows as u64).collect();
        Ok(cells)
    }

    /// The memory that the values and the words take.
    pub fn bytes(&self) -> usize {
        let word_bytes: usize = self.columns.iter().map(|column| column.bytes).sum();
        size_of_val(&self.values[..]) + word_bytes
    }

    /// Gives the words their values. A column with no decimal mark of its own follows the others, if they agree.
    pub fn resolve_decimal_marks(&mut self, separator: u8) -> Result<(), Fault> {
        let is_used = |decimal| self.columns.iter().any(|column| column.decimal == Some(decimal));
        let shared = match (is_used(Decimal::Point), is_used(Decimal::Comma)) {
            (true, false) => Some(Decimal::Point),
            (false, true) => Some(Decimal::Comma),
            _ => None,
        };
        for column in 0..self.columns.len() {
            let decimal = self.columns[column].decimal.or(shared);
            if decimal.is_none() {
                self.check_unambiguous(column, separator)?;
            }
            for word in &mut self.columns[column].words {
                word.number = decimal.unwrap_or_default().parse(&word.text);
            }
        }
        Ok(())
    }

    /// Refuses a cell whose value depends on the decimal mark.
    fn check_unambiguous(&self, column: usize, separator: u8) -> Result<(), Fault> {
        // Only where semicolons separate is a point likely to group thousands.
        let is_ambiguous = |word: &str| {
            (separator == b';' || word.contains(','))
                && Decimal::Point.parse(word) != Decimal::Comma.parse(word)
        };
        // The distinct words are far fewer than the rows, so they are searched first.
        if self.columns[column].words.iter().any(|word| is_ambiguous(&word.text))
            && let Some(row) = self.column(column).position(|cell| cell.word.is_some_and(is_ambiguous))
        {
            let cause =
                "could have decimals or thousands; say which mark is the decimal one with `Reader::decimal`";
            return Err(self.fault(row, column, cause));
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
        let word = &self.columns[column].words[(value.to_bits() ^ WORD_NAN) as usize];
        Cell { number: word.number, word: Some(&word.text) }
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = Cell<'_>> + Clone {
        (0..self.n_rows()).map(move |row| self.get(row, column))
    }

    /// Names a column for a message.
    pub fn title(&self, column: usize) -> String {
        match self.names[column].as_deref() {
            None | Some("") => format!("column {}", column + 1),
            Some(name) => format!("column {}", quoted(name)),
        }
    }

    /// A fault that quotes a cell and names its column. `cause` goes on with the sentence.
    pub fn fault(&self, row: usize, column: usize, cause: &str) -> Fault {
        let cell = self.get(row, column);
        let text = cell.word.map_or_else(|| cell.text(), Cow::Borrowed);
        Fault::at(self.lines[row], format!("{} in {} {cause}", quoted(&text), self.title(column)))
    }
}
