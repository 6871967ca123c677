//! Files that hold only targets.

use std::io::{BufRead, Read};
use std::path::Path;

use super::fault::quoted;
use super::npy::{self, Matrix};
use super::options::{Reader, TargetKind};
use super::target_column::{self, RawTarget, TargetColumn};
use super::{memory, source, table};
use crate::error::{Error, Result};

/// The targets of so many rows. Text may have a heading.
pub(super) fn read(reader: &Reader<'_>, path: &Path, n_rows: usize) -> Result<TargetColumn> {
    let mut bytes = source::unzip(path, source::open(path)?)?;
    let refuse = |line: Option<u64>, cause: String| Err(Error::format(path, line, cause));
    if bytes.fill_buf().map_err(Error::io(path))?.starts_with(npy::MAGIC) {
        let column = match npy::read(path, bytes, true)? {
            Matrix::Single(column) => column.mapv(f64::from),
            Matrix::Double(column) => column,
        };
        if column.dim() != (n_rows, 1) {
            let (height, width) = column.dim();
            return refuse(
                None,
                format!("the array is {height} by {width}, but the data need {n_rows} targets"),
            );
        }
        return table::array_targets(reader, column).map_err(|fault| fault.in_file(path));
    }

    let mut lines = read_lines(path, source::text(bytes), n_rows + 1)?;
    let has_heading = lines.len() == n_rows + 1 && is_heading(&lines);
    if has_heading {
        lines.remove(0);
    }
    if lines.len() != n_rows {
        let count = if lines.len() > n_rows { "more".into() } else { lines.len().to_string() };
        return refuse(None, format!("the data have {n_rows} rows, but this file has {count} targets"));
    }
    let first_text = lines.iter().find(|(_, text)| target_column::number(text).is_none());
    if let Some((line, text)) = first_text.filter(|_| reader.target_kind == TargetKind::Numbers) {
        return refuse(Some(*line), format!("{} is not a finite number", quoted(text)));
    }
    let targets =
        lines.iter().map(|(_, text)| RawTarget { text: text.into(), number: target_column::number(text) });
    TargetColumn::new(reader, targets, first_text.is_some())
}

/// A heading is no number, and as a class it would have no other row.
fn is_heading(lines: &[(u64, String)]) -> bool {
    let (_, first) = &lines[0];
    target_column::number(first).is_none() && lines[1..].iter().all(|(_, text)| text != first)
}

/// The one cell of each line that is not empty, with the line's number. It stops once there are more than `most`.
fn read_lines(path: &Path, text: impl Read, most: usize) -> Result<Vec<(u64, String)>> {
    let mut lines = Vec::new();
    source::for_each_batch(path, text, |pieces| {
        for (number, line) in pieces.iter().flat_map(|piece| piece.lines()) {
            if line.trim().is_empty() || lines.len() > most {
                continue;
            }
            let cell = only_cell(line).ok_or_else(|| {
                Error::format(
                    path,
                    Some(number),
                    format!("{} is not one target; write one on each line", quoted(line)),
                )
            })?;
            lines.push((number, cell));
        }
        memory::check(2 * size_of_val(&lines[..])).map_err(|cause| Error::format(path, None, cause))
    })?;
    Ok(lines)
}

fn only_cell(line: &str) -> Option<String> {
    if !line.contains(['"', ',', '\t']) {
        return Some(line.trim().to_owned());
    }
    let record = table::csv_reader(b',', line.as_bytes()).records().next()?.ok()?;
    (record.len() == 1 && !record[0].trim().contains('\t')).then(|| record[0].trim().to_owned())
}
