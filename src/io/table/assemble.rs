//! Turns a table's cells into samples and targets.

use std::borrow::Cow;

use super::cells::Cells;
use super::encoding::RawTable;
use super::layout::{Headings, Layout};
use super::{encode, encoding, index_column, roles};
use crate::data::{Column, Role, Samples, Schema, Targets};
use crate::io::fault::Fault;
use crate::io::options::{Reader, Reference};
use crate::io::target_column::{self, TargetColumn};

/// The contents of a table. [`Dataset`](crate::io::Dataset) describes the fields.
pub struct Table {
    pub samples: Samples<'static>,
    pub target: TargetColumn,
    pub target_fault: Option<String>,
    pub schema: Option<Schema>,
    pub notes: Vec<String>,
    pub raw: Option<RawTable>,
}

pub fn from_cells(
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
    if layout.target.is_none() && reader.labels.is_none() {
        let note =
            "no column is the target, so the last is a feature too; `Reader::target` names one to leave out";
        notes.push(note.into());
    }
    check_has_features(&columns, &notes)?;

    let (samples, raw) = encoding::fit_and_encode(cells, &mut columns, &mut notes)?;
    Ok(Table { samples, target, target_fault: None, schema: Some(Schema::Table(columns)), notes, raw })
}

pub fn target_role(target: &TargetColumn) -> Role {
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
