//! Parses lines of a label and `index:value` pairs.

use super::quoted;
use crate::data::{Csr, Label, MAX_FEATURES};
use crate::io::{Reader, source};

/// Parsed lines, with indices as they were written.
pub struct Lines {
    pub rows: Csr,
    /// Each row's line.
    pub line_numbers: Vec<u64>,
    /// Each row's label as it was typed, which may be empty, and then a line feed.
    pub labels: String,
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

    /// An error has its line's number.
    pub fn parse(piece: (u64, &str), reader: &Reader<'_>) -> Result<Self, (u64, String)> {
        let mut lines = Self::new();
        let mut pairs = Vec::new();
        // A test file's precomputed row has no serial number, and LIBSVM lets it write anything there.
        let skips_zero = reader.precomputed && !reader.is_training();
        let is_skipped = |field: &str| field.starts_with("qid:") || (skips_zero && field.starts_with("0:"));
        for (number, line) in source::lines(piece) {
            let mut fields = line.split('#').next().unwrap_or_default().split_ascii_whitespace().peekable();
            if fields.peek().is_none() {
                continue;
            }
            let label = fields.next_if(|field| !field.contains(':')).unwrap_or_default();
            check_label(label).map_err(|cause| (number, cause))?;
            lines
                .push(fields.filter(|field| !is_skipped(field)), &mut pairs)
                .map_err(|cause| (number, cause))?;
            lines.line_numbers.push(number);
            lines.labels.push_str(label);
            lines.labels.push('\n');
            let at_zero = pairs.first().filter(|pair| pair.0 == 0).map(|pair| pair.1);
            if at_zero.is_some() {
                lines.zero_line.get_or_insert(number);
            }
            if reader.precomputed {
                let last_index = pairs.last().map_or(0, |pair| pair.0);
                lines.kernel_rows.push(KernelRow { serial_number: at_zero, last_index });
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
            pairs.push(pair(field)?);
        }
        pairs.sort_unstable_by_key(|pair| pair.0);
        if let Some(twice) = pairs.windows(2).find(|pairs| pairs[0].0 == pairs[1].0) {
            return Err(format!("the index {} is repeated", twice[0].0));
        }
        pairs.iter().for_each(|&(index, value)| self.rows.push(index, value));
        self.rows.end_row();
        self.end = self.end.max(pairs.last().map_or(0, |pair| pair.0 + 1));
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

    /// The memory that the pairs and the labels take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.rows.features[..]) + size_of_val(&self.rows.values[..]) + self.labels.len()
    }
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

#[inline]
pub fn pair(field: &str) -> Result<(usize, f64), String> {
    let fault = |cause: &str| Err(format!("{} {cause}", quoted(field)));
    let Some(colon) = field.bytes().position(|byte| byte == b':') else {
        return fault("is not an index:value pair: it has no colon");
    };
    let (index, value) = (&field[..colon], &field[colon + 1..]);
    match (index.parse::<usize>(), value.parse::<f64>()) {
        (Ok(index @ ..MAX_FEATURES), Ok(value)) if value.is_finite() => Ok((index, value)),
        (Ok(..MAX_FEATURES), Ok(_)) => fault("has a value that is not finite"),
        (Ok(..MAX_FEATURES), _) if value.is_empty() => fault("has no value; is the file cut short?"),
        (Ok(..MAX_FEATURES), _) if value.contains(',') => {
            fault("has a comma in its value; write decimals with a point")
        }
        (Ok(..MAX_FEATURES), _) => fault("has a value that is not a number"),
        _ if !index.is_empty() && index.bytes().all(|byte| byte.is_ascii_digit()) => {
            fault(&format!("has an index past the limit of {}", MAX_FEATURES - 1))
        }
        _ => fault("has an index that is not a whole number from 0 up"),
    }
}
