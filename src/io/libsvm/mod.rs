//! LIBSVM's text format: on each line a label, then `index:value` pairs.

mod index_base;
mod lines;
mod precomputed;

use std::io::Read;
use std::path::Path;

pub(super) use lines::Lines;
use lines::pair;

use super::target_column::{self, TargetColumn, Typed};
use super::{Dataset, Reader, memory, source};
use crate::data::{Samples, Schema};
use crate::error::{Error, Result};
use crate::threads;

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
    let lines = parse(reader, path, text)?;
    let TargetColumn { targets, spellings, mut warnings } = targets(reader, path, &lines)?;
    let mut zero_based = false;
    let mut serial_numbers = Vec::new();
    let (rows, width) = match reader.earlier {
        _ if !reader.precomputed => {
            zero_based = index_base::is_zero_based(reader, path, &lines, &mut warnings)?;
            index_base::to_features(lines, zero_based, reader.earlier.map_or(0, |earlier| earlier.n_features))
        }
        Some(earlier) => precomputed::test_matrix(path, lines, earlier)?,
        None => {
            serial_numbers = precomputed::serial_numbers(path, &lines)?;
            precomputed::kernel_matrix(path, lines, &serial_numbers)?
        }
    };
    let earlier_schema = reader.earlier.and_then(|earlier| earlier.schema.cloned());
    let schema =
        earlier_schema.unwrap_or(Schema::Libsvm { zero_based, spellings: Vec::new(), serial_numbers });
    Ok(Dataset {
        samples: Samples::sparse(rows, width)?.dense_if_half_full().with_implicit_width(true),
        targets,
        schema: Some(schema.with_spellings(spellings)),
        notes: Vec::new(),
        warnings,
        target_fault: None,
        source: None,
    })
}

fn parse(reader: &Reader<'_>, path: &Path, text: impl Read) -> Result<Lines> {
    let mut all = Lines::new();
    source::for_each_batch(path, text, |pieces| {
        let work = 200.0 * pieces.iter().map(|(_, piece)| piece.len()).sum::<usize>() as f64;
        let parse = |&piece| {
            Lines::parse(piece, reader).map_err(|(line, cause)| Error::format(path, Some(line), cause))
        };
        let parsed: Vec<Lines> =
            threads::run(None, work, || threads::map(pieces.iter(), work, parse).into_iter().collect())?;
        parsed.into_iter().for_each(|lines| all.append(lines));
        memory::check_rows(all.bytes(), all.rows.n_rows(), reader.is_training())
            .map_err(|cause| Error::format(path, all.line_numbers.last().copied(), cause))
    })?;
    if all.line_numbers.is_empty() {
        return Err(Error::format(path, Some(1), "the file is empty: it has no samples"));
    }
    Ok(all)
}

/// Quotes a field for a message, cut short if it is long.
pub(super) fn quoted(field: &str) -> String {
    format!(
        "{:?}{}",
        field.chars().take(40).collect::<String>(),
        if field.chars().nth(40).is_some() { "…" } else { "" }
    )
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
