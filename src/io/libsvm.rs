//! LIBSVM's text format: on each line a label, then `index:value` pairs.

use std::io::Read;
use std::path::Path;

use super::target_column::{self, TargetColumn, Typed};
use super::{Dataset, Reader, memory, source};
use crate::data::{Csr, Label, MAX_FEATURES, Samples, Schema};
use crate::error::{Error, Result};

use crate::threads;

/// Parsed lines, with indices as they were written.
pub(super) struct Lines {
    pub rows: Csr,
    /// Each row's line.
    line_numbers: Vec<u64>,
    /// Each row's label as it was typed, which may be empty, and then a line feed.
    labels: String,
    /// One more than the largest index, even if its value was zero.
    pub end: usize,
    /// The first line with index 0.
    zero_line: Option<u64>,
}

/// Whether most of these lines that have a second field have an `index:value` pair there.
pub(super) fn is_likely(head: &[u8]) -> bool {
    let is_pair = |field: &str| {
        field.starts_with("qid:")
            || field.split_once(':').is_some_and(|(index, value)| {
                index.parse::<u64>().is_ok() && !value.contains([':', ';']) && value.matches(',').count() < 2
            })
    };
    let has_pair = |line: &str| {
        let mut fields = line.split('#').next()?.split_ascii_whitespace();
        let (first, second) = (fields.next()?, fields.next());
        (second.is_some() || first.contains([':', ',', ';', '|']))
            .then(|| second.map_or(pair(first).is_ok(), is_pair) && !first.contains([';', '|']))
    };
    let verdicts: Vec<bool> =
        String::from_utf8_lossy(head).split(['\n', '\r']).filter_map(has_pair).take(100).collect();
    // A header would be the first line, and is no pair.
    verdicts.first() == Some(&true)
        && 2 * verdicts.iter().filter(|&&verdict| verdict).count() >= verdicts.len()
}

pub(super) fn read(reader: &Reader<'_>, path: &Path, text: impl Read) -> Result<Dataset> {
    let mut all = Lines::new();
    source::for_each_batch(path, text, |pieces| {
        let work = 200.0 * pieces.iter().map(|(_, piece)| piece.len()).sum::<usize>() as f64;
        let parse = |&piece| {
            Lines::parse(piece, reader).map_err(|(line, cause)| Error::format(path, Some(line), cause))
        };
        let parsed: Vec<Lines> =
            threads::run(None, work, || threads::map(pieces.iter(), work, parse).into_iter().collect())?;
        parsed.into_iter().for_each(|lines| all.append(lines));
        let bytes =
            size_of_val(&all.rows.features[..]) + size_of_val(&all.rows.values[..]) + all.labels.len();
        memory::check_rows(bytes, all.rows.n_rows(), reader.is_training())
            .map_err(|cause| Error::format(path, all.line_numbers.last().copied(), cause))
    })?;
    if all.line_numbers.is_empty() {
        return Err(Error::format(path, Some(1), "the file is empty: it has no samples"));
    }
    let zero_based = match (reader.earlier.and_then(|earlier| earlier.schema), all.zero_line) {
        _ if reader.precomputed => false,
        (Some(Schema::Libsvm { zero_based: false, .. }), Some(line)) => {
            return Err(Error::format(
                path,
                Some(line),
                "there is an index 0, but the model's training file counted features from 1",
            ));
        }
        (Some(&Schema::Libsvm { zero_based, .. }), _) => zero_based,
        (_, zero_line) => zero_line.is_some(),
    };
    let TargetColumn { targets, spellings, warnings } = targets(reader, path, &all)?;
    if reader.precomputed {
        all.drop_row_numbers(path, reader.earlier.map(|earlier| earlier.n_features))?;
    }
    let width = all.end.saturating_sub(usize::from(!zero_based));
    if !zero_based {
        all.rows.features.iter_mut().for_each(|feature| *feature -= 1);
    }
    let samples = Samples::sparse(all.rows, width)?.compact().open_ended(true);
    let earlier_schema = reader.earlier.and_then(|earlier| earlier.schema.cloned());
    let schema = earlier_schema.unwrap_or(Schema::Libsvm { zero_based, spellings: Vec::new() });
    Ok(Dataset {
        samples,
        targets,
        schema: Some(schema.with_spellings(spellings)),
        notes: Vec::new(),
        warnings,
        target_fault: None,
        source: None,
    })
}

impl Lines {
    pub fn new() -> Self {
        Self {
            rows: Csr::with_capacity(0, 0),
            line_numbers: Vec::new(),
            labels: String::new(),
            end: 0,
            zero_line: None,
        }
    }

    fn parse(piece: (u64, &str), reader: &Reader<'_>) -> Result<Self, (u64, String)> {
        let (mut lines, mut pairs) = (Self::new(), Vec::new());
        for (number, line) in source::lines(piece) {
            let mut fields = line.split('#').next().unwrap_or_default().split_ascii_whitespace().peekable();
            if fields.peek().is_none() {
                continue;
            }
            let label = fields.next_if(|field| !field.contains(':')).unwrap_or_default();
            check_label(label).map_err(|cause| (number, cause))?;
            // A test file's precomputed row has no number, and LIBSVM lets it write anything there.
            let is_skipped = |field: &&str| {
                field.starts_with("qid:")
                    || (reader.precomputed && reader.earlier.is_some() && field.starts_with("0:"))
            };
            lines
                .push(fields.filter(|field| !is_skipped(field)), &mut pairs)
                .map_err(|cause| (number, cause))?;
            lines.zero_line = lines.zero_line.or(pairs.first().filter(|pair| pair.0 == 0).map(|_| number));
            lines.line_numbers.push(number);
            lines.labels.push_str(label);
            lines.labels.push('\n');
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

    fn append(&mut self, other: Self) {
        self.rows.append(&other.rows);
        self.line_numbers.extend(other.line_numbers);
        self.labels.push_str(&other.labels);
        self.end = self.end.max(other.end);
        self.zero_line = self.zero_line.or(other.zero_line);
    }

    fn drop_row_numbers(&mut self, path: &Path, n_columns: Option<usize>) -> Result<()> {
        let mut rows = Csr::with_capacity(self.line_numbers.len(), self.rows.values.len());
        for (row, &line) in self.line_numbers.iter().enumerate() {
            let (indices, values) = self.rows.entries(row);
            let is_numbered = indices.first() == Some(&0);
            if is_numbered && values[0] != (row + 1) as f64 {
                return Err(Error::format(
                    path,
                    Some(line),
                    format!("index 0 holds {}, but must hold the row's number, {}", values[0], row + 1),
                ));
            }
            indices
                .iter()
                .zip(values)
                .skip(usize::from(is_numbered))
                .for_each(|(&index, &value)| rows.push(index as usize, value));
            rows.end_row();
        }
        (self.rows, self.end) = (rows, self.end.max(1 + n_columns.unwrap_or(self.line_numbers.len())));
        Ok(())
    }
}

/// Quotes a field for a message, cut short if it is long.
pub(super) fn quoted(field: &str) -> String {
    format!(
        "{:?}{}",
        field.chars().take(40).collect::<String>(),
        if field.chars().nth(40).is_some() { "…" } else { "" }
    )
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
fn pair(field: &str) -> Result<(usize, f64), String> {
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

/// Every line must be like the first: a number, a word or no label. Otherwise a typing slip would make a class.
fn targets(reader: &Reader<'_>, path: &Path, lines: &Lines) -> Result<TargetColumn> {
    let labels = lines.labels.split_terminator('\n');
    let is_plain_number = |label: &str| label.parse::<f64>().is_ok();
    // A label such as `(1)` or `10%` is at home among numbers and among words.
    let kind = |label: &str| match label {
        "" => Some("no label"),
        _ if is_plain_number(label) => Some("a numeric label"),
        _ if target_column::number(label).is_none() => Some("a text label"),
        _ => None,
    };
    let usual = labels.clone().filter(|label| !label.is_empty()).find_map(kind).unwrap_or("a text label");
    let mut kinds = labels.clone().map(|label| kind(label).unwrap_or(usual)).zip(&lines.line_numbers);
    let Some((first, first_line)) = kinds.next() else { return Ok(TargetColumn::default()) };
    if let Some((other, &line)) = kinds.find(|&(other, _)| other != first) {
        let cause = format!("this line has {other}, but line {first_line} has {first}");
        return Err(Error::format(path, Some(line), cause));
    }
    if lines.labels.starts_with('\n') {
        return Ok(TargetColumn::default());
    }
    let is_text = !labels.clone().all(is_plain_number);
    let rows = labels.map(|text| Typed { text: text.into(), number: target_column::number(text) });
    TargetColumn::new(reader, rows, is_text)
}
