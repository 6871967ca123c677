//! Parses lines of a label and `index:value` pairs.

use crate::data::{Csr, Label, MAX_FEATURES};
use crate::io::fault::{Fault, quoted};
use crate::io::options::Reader;
use crate::io::source::Piece;

/// Parsed lines, with indices as they were written.
pub struct Lines {
    pub rows: Csr,
    /// Each row's line.
    pub line_numbers: Vec<u64>,
    /// Each row's label as it was typed, which may be empty, and then a line feed.
    labels: String,
    /// One more than the largest index, even if its value was zero.
    pub end: usize,
    /// The first line with index 0.
    pub zero_line: Option<u64>,
    /// For each row of a precomputed kernel, what `rows` loses by leaving out zeros.
    pub kernel_rows: Vec<KernelRow>,
}

pub struct KernelRow {
    /// The value at index 0.
    pub serial_number: Option<f64>,
    pub last_index: usize,
}

impl Lines {
    pub fn new() -> Self {
        Self {
            rows: Csr::with_capacity(0, 0),
            line_numbers: Vec::new(),
            labels: String::new(),
            end: 0,
            zero_line: None,
            kernel_rows: Vec::new(),
        }
    }

    pub fn parse(piece: Piece<'_>, reader: &Reader<'_>) -> Result<Self, Fault> {
        let mut lines = Self::new();
        let mut pairs = Vec::new();
        // A test file's precomputed row has no serial number, and LIBSVM lets it write anything there.
        let skips_zero = reader.precomputed && !reader.is_training();
        let is_skipped = |field: &str| field.starts_with("qid:") || (skips_zero && field.starts_with("0:"));
        for (line_number, line) in piece.lines() {
            let on_this_line = |cause| Fault::at(line_number, cause);
            let mut fields = fields(line).peekable();
            if fields.peek().is_none() {
                continue;
            }
            let label = fields.next_if(|field| !field.contains(':')).unwrap_or_default();
            check_label(label).map_err(on_this_line)?;
            lines.push(fields.filter(|field| !is_skipped(field)), &mut pairs).map_err(on_this_line)?;
            lines.line_numbers.push(line_number);
            lines.labels.push_str(label);
            lines.labels.push('\n');
            let value_at_zero = match pairs.first() {
                Some(&(0, value)) => Some(value),
                _ => None,
            };
            if value_at_zero.is_some() {
                lines.zero_line.get_or_insert(line_number);
            }
            if reader.precomputed {
                let last_index = pairs.last().map_or(0, |&(index, _)| index);
                lines.kernel_rows.push(KernelRow { serial_number: value_at_zero, last_index });
            }
        }
        Ok(lines)
    }

    /// Adds a row of `index:value` fields, in any order. `pairs` is left holding them, sorted.
    pub fn push<'a>(
        &mut self,
        fields: impl Iterator<Item = &'a str>,
        pairs: &mut Vec<(usize, f64)>,
    ) -> Result<(), String> {
        pairs.clear();
        for field in fields {
            pairs.push(parse_pair(field)?);
        }
        pairs.sort_unstable_by_key(|&(index, _)| index);
        if let Some(twice) = pairs.windows(2).find(|pairs| pairs[0].0 == pairs[1].0) {
            return Err(format!("the index {} is repeated", twice[0].0));
        }
        for &(index, value) in pairs.iter() {
            self.rows.push(index, value);
        }
        self.rows.end_row();
        self.end = self.end.max(pairs.last().map_or(0, |&(index, _)| index + 1));
        Ok(())
    }

    pub fn append(&mut self, other: Self) {
        self.rows.append(&other.rows);
        self.line_numbers.extend(other.line_numbers);
        self.labels.push_str(&other.labels);
        self.end = self.end.max(other.end);
        self.zero_line = self.zero_line.or(other.zero_line);
        self.kernel_rows.extend(other.kernel_rows);
    }

    /// Each row's label as it was typed. It is empty where the row has none.
    pub fn labels(&self) -> impl Iterator<Item = &str> + Clone {
        self.labels.split_terminator('\n')
    }

    /// The largest index, or 0 if there is none.
    pub fn last_index(&self) -> usize {
        self.end.saturating_sub(1)
    }

    /// The memory that the pairs and the labels take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows.features[..]) + size_of_val(&self.rows.values[..]) + self.labels.len()
    }
}

/// A line's fields, without its comment.
pub fn fields(line: &str) -> std::str::SplitAsciiWhitespace<'_> {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

fn check_label(field: &str) -> Result<(), String> {
    match Label::parse(field) {
        Label::Text(_) if field.parse::<f64>().is_ok() => {
            Err(format!("the label {} is not finite", quoted(field)))
        }
        Label::Text(_) if field.contains([',', ';']) => Err(format!(
            "the label {} is not one number or word; write decimals with a point, and one label a line",
            quoted(field)
        )),
        _ => Ok(()),
    }
}

/// Parses `index:value`.
#[inline]
pub fn parse_pair(field: &str) -> Result<(usize, f64), String> {
    let refuse = |cause: &str| Err(format!("{} {cause}", quoted(field)));
    // On fields this short, a plain loop is quicker than `split_once`.
    let Some(colon) = field.bytes().position(|byte| byte == b':') else {
        return refuse("is not an index:value pair: it has no colon");
    };
    let index_text = &field[..colon];
    let value_text = &field[colon + 1..];
    let index = match index_text.parse::<usize>() {
        Ok(index) if index < MAX_FEATURES => index,
        _ if !index_text.is_empty() && index_text.bytes().all(|byte| byte.is_ascii_digit()) => {
            return refuse(&format!("has an index past the limit of {}", MAX_FEATURES - 1));
        }
        _ => return refuse("has an index that is not a whole number from 0 up"),
    };
    match value_text.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok((index, value)),
        Ok(_) => refuse("has a value that is not finite"),
        Err(_) if value_text.is_empty() => refuse("has no value; is the file cut short?"),
        Err(_) if value_text.contains(',') => refuse("has a comma in its value; write decimals with a point"),
        Err(_) => refuse("has a value that is not a number"),
    }
}
