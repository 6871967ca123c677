//! LIBSVM's text format: on each line a label, then `index:value` pairs.

mod index_base;
mod lines;
mod precomputed;

use std::io::Read;
use std::path::Path;

pub(super) use lines::Lines;

use super::fault::Fault;
use super::options::Reader;
use super::target_column::{self, RawTarget, TargetColumn};
use super::{memory, source};
use crate::data::{Samples, Schema, Targets};
use crate::error::{Error, Result};
use crate::threads;
use crate::tuning::input::PARSE_WORK_PER_BYTE;

/// A file's format is told from at most this many lines.
const SNIFFED_LINES: usize = 100;

/// The contents of a file.
pub(super) struct LibsvmText {
    pub samples: Samples<'static>,
    pub targets: Targets,
    pub schema: Schema,
    pub warnings: Vec<String>,
}

/// Whether the first line that shows its format is LIBSVM's, and at least half of all such lines.
pub(super) fn is_likely(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    let verdicts: Vec<bool> =
        head.split(['\n', '\r']).filter_map(is_libsvm_line).take(SNIFFED_LINES).collect();
    let n_libsvm = verdicts.iter().filter(|&&verdict| verdict).count();
    // A table's header would be the first line, and has no pair.
    verdicts.first() == Some(&true) && 2 * n_libsvm >= verdicts.len()
}

/// `None` for a line that either format could have: a blank one, a comment, or a label alone.
fn is_libsvm_line(line: &str) -> Option<bool> {
    let mut fields = lines::fields(line);
    let first = fields.next()?;
    let has_pair = match fields.next() {
        Some(second) => looks_like_pair(second),
        None if first.contains([':', ',', ';', '|']) => lines::parse_pair(first).is_ok(),
        None => return None,
    };
    Some(has_pair && !first.contains([';', '|']))
}

/// A bad value passes, so that the parser can say what is wrong with it. A time of day in a table does not.
fn looks_like_pair(field: &str) -> bool {
    let Some((index, value)) = field.split_once(':') else { return false };
    index == "qid"
        || (index.parse::<u64>().is_ok() && !value.contains([':', ';']) && value.matches(',').count() < 2)
}

pub(super) fn read(reader: &Reader<'_>, path: &Path, text: impl Read) -> Result<LibsvmText> {
    let in_file = |fault: Fault| fault.in_file(path);
    let lines = parse(reader, path, text)?;
    check_label_kinds(&lines).map_err(in_file)?;
    let TargetColumn { targets, spellings, mut warnings } = targets(reader, &lines)?;
    let mut zero_based = false;
    let mut serial_numbers = Vec::new();
    let (rows, width) = if !reader.precomputed {
        let base = index_base::find(reader, &lines).map_err(in_file)?;
        zero_based = base.zero_based;
        warnings.extend(base.warning);
        let n_features = reader.reference.map_or(0, |reference| reference.n_features);
        index_base::to_features(lines, zero_based, n_features)
    } else if let Some(reference) = reader.reference {
        precomputed::test_matrix(lines, reference).map_err(in_file)?
    } else {
        serial_numbers = precomputed::serial_numbers(&lines).map_err(in_file)?;
        precomputed::kernel_matrix(lines, &serial_numbers).map_err(in_file)?
    };
    let schema = match reader.reference.and_then(|reference| reference.schema) {
        Some(schema) => schema.clone(),
        None => Schema::Libsvm { zero_based, spellings: Vec::new(), serial_numbers },
    };
    let samples = Samples::sparse(rows, width)?.dense_if_half_full().with_implicit_width(true);
    Ok(LibsvmText { samples, targets, schema: schema.with_spellings(spellings), warnings })
}

fn parse(reader: &Reader<'_>, path: &Path, text: impl Read) -> Result<Lines> {
    let mut all = Lines::new();
    source::for_each_batch(path, text, |pieces| {
        let bytes: usize = pieces.iter().map(|piece| piece.text.len()).sum();
        let work = PARSE_WORK_PER_BYTE * bytes as f64;
        let parse = |&piece| Lines::parse(piece, reader).map_err(|fault| fault.in_file(path));
        let parsed: Vec<Lines> =
            threads::run(None, work, || threads::map(pieces.iter(), work, parse).into_iter().collect())?;
        for lines in parsed {
            all.append(lines);
        }
        memory::check_rows(all.bytes(), all.rows.n_rows(), reader.is_training())
            .map_err(|cause| Error::format(path, all.line_numbers.last().copied(), cause))
    })?;
    if all.line_numbers.is_empty() {
        return Err(Error::format(path, Some(1), "the file is empty: it has no samples"));
    }
    Ok(all)
}

fn is_plain_number(label: &str) -> bool {
    label.parse::<f64>().is_ok()
}

/// Every line must be like the first: a number, a word or no label. Otherwise a typing slip would make a class.
fn check_label_kinds(lines: &Lines) -> Result<(), Fault> {
    // A label such as `(1)` or `10%` has no kind of its own, as it fits among numbers and among words.
    let own_kind = |label: &str| match label {
        "" => Some("no label"),
        _ if is_plain_number(label) => Some("a numeric label"),
        _ if target_column::number(label).is_none() => Some("a text label"),
        _ => None,
    };
    let usual = lines.labels().filter(|label| !label.is_empty()).find_map(own_kind).unwrap_or("a text label");
    let mut kinds = lines.labels().map(|label| own_kind(label).unwrap_or(usual)).zip(&lines.line_numbers);
    let Some((first, first_line)) = kinds.next() else { return Ok(()) };
    match kinds.find(|&(kind, _)| kind != first) {
        Some((kind, &line)) => {
            Err(Fault::at(line, format!("this line has {kind}, but line {first_line} has {first}")))
        }
        None => Ok(()),
    }
}

fn targets(reader: &Reader<'_>, lines: &Lines) -> Result<TargetColumn> {
    if lines.labels().next().is_none_or(str::is_empty) {
        return Ok(TargetColumn::default());
    }
    let is_text = !lines.labels().all(is_plain_number);
    let rows =
        lines.labels().map(|text| RawTarget { text: text.into(), number: target_column::number(text) });
    TargetColumn::new(reader, rows, is_text)
}
