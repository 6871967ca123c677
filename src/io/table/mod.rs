//! Tables: CSV and its kin as people save them, and NumPy arrays.
//!
//! A table is read in steps: `dialect` and `header` look at its first rows, `layout` finds which column is which,
//! `split` and `parse` fill the `cells`, `roles` and `encoding` decide what each column becomes, and `encode` makes the samples.

mod cells;
mod dialect;
mod encode;
mod encoding;
mod header;
mod index_column;
mod layout;
mod parse;
mod roles;
mod split;

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use cells::Cells;
pub use cells::MAX_COLUMNS;
pub(super) use dialect::Dialect;
pub(super) use encoding::{RawTable, fit_medians};
use header::Header;
use layout::{Headings, Layout};
use ndarray::Array2;

use super::fault::Fault;
use super::memory;
use super::options::{Reader, Reference};
use super::target_column::{self, TargetColumn};
use crate::data::{Column, Role, Samples, Schema, Targets};
use crate::error::Error;

/// The contents of a table. [`Dataset`](crate::io::Dataset) describes the fields.
pub(super) struct Table {
    pub samples: Samples<'static>,
    pub target: TargetColumn,
    pub target_fault: Option<String>,
    pub schema: Option<Schema>,
    pub notes: Vec<String>,
    pub raw: Option<RawTable>,
}

pub(super) fn read(
    reader: &Reader<'_>,
    dialect: &Dialect,
    path: &Path,
    text: impl Read,
) -> Result<Table, Error> {
    let in_file = |fault: Fault| fault.in_file(path);
    let header = Header::find(reader, dialect).map_err(in_file)?;
    let layout = Layout::new(reader, &header.names[..header.n_columns]).map_err(in_file)?;
    let verbatim: Vec<usize> = layout.target.into_iter().chain(layout.categorical.iter().copied()).collect();
    let mut cells = Cells::new(header.names, &verbatim, reader.decimal).map_err(in_file)?;
    let rows_above_data = dialect.titles + usize::from(header.is_present);
    let empty_rows =
        parse::read_rows(&mut cells, dialect.separator, rows_above_data, (path, text), reader.is_training())?;

    let mut notes = Vec::new();
    if dialect.titles > 0 {
        notes.push(format!("{} title rows above the table are skipped", dialect.titles));
    }
    if !header.is_present && reader.is_training() {
        notes.push("the table has no header, so its first row is data".to_owned());
    }
    if empty_rows > 0 {
        notes.push(format!("{empty_rows} rows are skipped, because all their cells are empty"));
    }
    from_cells(reader, &layout, cells, notes).map_err(in_file)
}

pub(super) fn from_array(reader: &Reader<'_>, array: Array2<f64>) -> Result<Table, Fault> {
    if array.is_empty() {
        return Err(Fault::new("the array is empty"));
    }
    memory::check_rows(size_of::<f64>() * array.len(), array.nrows(), reader.is_training())
        .map_err(Fault::new)?;
    let cells = Cells::from_array(array)?;
    let layout = Layout::new(reader, &cells.names)?;
    from_cells(reader, &layout, cells, Vec::new())
}

fn from_cells(
    reader: &Reader<'_>,
    layout: &Layout,
    cells: Cells,
    notes: Vec<String>,
) -> Result<Table, Fault> {
    if cells.n_rows() == 0 {
        return Err(Fault::new("the table has no rows of data"));
    }
    match reader.reference {
        Some(reference) => for_prediction(reader, reference, layout, cells, notes),
        None => for_training(reader, layout, cells, notes),
    }
}

/// Encodes the cells as the reference's were.
fn for_prediction(
    reader: &Reader<'_>,
    reference: Reference<'_>,
    layout: &Layout,
    cells: Cells,
    mut notes: Vec<String>,
) -> Result<Table, Fault> {
    let mut target = TargetColumn::default();
    let mut target_fault = None;
    if let Some(column) = layout.target {
        match encode::targets(reader, &cells, column, target_column::has_text(reference.labels)) {
            Ok(found) => target = found,
            // Prediction needs no targets, so a fault among them is an error only to a caller that does.
            Err(fault) => target_fault = Some(format!("line {}: {}", fault.line.unwrap_or(1), fault.cause)),
        }
        if layout.may_have_index {
            target.warnings.extend(index_column::check(&cells, column, &target.targets, reference.labels)?);
        }
    }
    let features: Vec<_> = layout.features.iter().map(|(column, role)| (*column, role)).collect();
    let samples = encode::samples(Cow::Owned(cells), &features, &mut notes)?;
    let schema = reference.schema.map(|schema| schema.clone().with_spellings(target.spellings.clone()));
    Ok(Table { samples, target, target_fault, schema, notes, raw: None })
}

/// Gives each column its role, and fits the encoding to all the rows.
fn for_training(
    reader: &Reader<'_>,
    layout: &Layout,
    cells: Cells,
    mut notes: Vec<String>,
) -> Result<Table, Fault> {
    let headings = Headings::new(&cells.names);
    let mut columns = Vec::new();
    let mut target = TargetColumn::default();
    for (column, name) in cells.names.iter().enumerate() {
        let role = if layout.target == Some(column) {
            let is_text = roles::is_text_target(&cells, column, reader.target_kind);
            target = encode::targets(reader, &cells, column, is_text)?;
            if reader.target.is_none() {
                let title = cells.title(column).replace("column \"", "column, \"");
                notes.push(format!("the target is the last {title}"));
            }
            target_role(&target)
        } else if layout.ignored.contains(&column) {
            Role::Ignored
        } else if layout.categorical.contains(&column) {
            roles::categories(&cells, column, &mut notes)
        } else {
            roles::feature(&cells, column, &mut notes)?
        };
        // Later files are matched by heading, so each one that is used must name one column.
        if let Some(name) = name
            && role != Role::Ignored
        {
            headings.find(name)?;
        }
        columns.push(Column { name: name.clone(), role });
    }
    if layout.target.is_none() {
        let note =
            "no column is the target, so the last is a feature too; `Reader::target` names one to leave out";
        notes.push(note.into());
    }
    check_has_features(&columns, &notes)?;

    let (samples, raw) = encoding::fit_and_encode(cells, &mut columns, &mut notes)?;
    Ok(Table { samples, target, target_fault: None, schema: Some(Schema::Table(columns)), notes, raw })
}

fn target_role(target: &TargetColumn) -> Role {
    let is_text =
        matches!(&target.targets, Targets::Labels(labels) if target_column::has_text(labels.classes()));
    Role::Target { is_text, spellings: target.spellings.clone() }
}

/// The `notes` say why columns were left out.
fn check_has_features(columns: &[Column], notes: &[String]) -> Result<(), Fault> {
    if columns.iter().any(|column| column.role.is_feature()) {
        return Ok(());
    }
    if columns.len() == 1 {
        return Err(Fault::new("the table has one column; separate its cells by commas, semicolons or tabs"));
    }
    let reasons: String = notes.iter().map(|note| format!("; {note}")).collect();
    Err(Fault::new(format!("no column is left as a feature{reasons}")))
}
