//! Tables: CSV and its kin as people save them, and NumPy arrays.

mod cells;
mod dialect;
mod encode;
mod index_column;
mod layout;
mod learn;
mod number;
mod roles;

use std::borrow::Cow;
use std::io::Read;

use cells::Cells;
pub(super) use dialect::Dialect;
use layout::{Headings, Layout, fold};
pub(super) use learn::Source;
use ndarray::Array2;
pub use number::Decimal;

use super::reader::Earlier;
use super::target_column::{self, TargetColumn};
use super::{Dataset, Reader, memory};
use crate::data::{Column, Role, Targets};

/// The most columns that a table may have.
pub const MAX_COLUMNS: usize = 1 << 20;

/// A line, if there is one to blame, and what is wrong.
type Fault = (Option<u64>, String);

pub(super) fn read(reader: &Reader<'_>, dialect: &Dialect, text: impl Read) -> Result<Dataset, Fault> {
    let first = dialect.first_row();
    let known = reader
        .columns()
        .into_iter()
        .flatten()
        .filter_map(|column| column.name.as_deref())
        .chain(reader.target.as_deref());
    let headings: std::collections::HashSet<String> = first.iter().map(|heading| fold(heading)).collect();
    let is_named = known
        .filter(|name| !name.is_empty() && name.parse::<f64>().is_err())
        .any(|name| headings.contains(&fold(name)));
    // Headings that are numbers could be data, unless they are all the model's.
    let is_repeated = reader.columns().is_some_and(|columns| {
        let features = columns.iter().filter(|column| column.role.n_features() > 0);
        features.clone().count() > 1
            && features
                .into_iter()
                .all(|column| column.name.as_ref().is_some_and(|name| headings.contains(&fold(name))))
    });
    let has_header = reader.header.unwrap_or_else(|| is_named || is_repeated || dialect.looks_headed());
    let name = |at: usize| {
        has_header
            .then(|| first.get(at).map_or("", |name| name.strip_prefix("# ").unwrap_or(name)).to_owned())
    };
    let names: Vec<Option<String>> = (0..dialect.width).map(name).collect();
    if has_header && first.len() < names.len() && first.len() + 1 != names.len() {
        return Err((
            None,
            format!("the header has {} cells, but the rows have {}", first.len(), names.len()),
        ));
    }
    // R leaves out the heading of its row names.
    let is_shifted = has_header && first.len() + 1 == names.len() && !dialect.has_trailing_separator();
    let names: Vec<_> = if is_shifted {
        [Some(String::new())].into_iter().chain(names).take(dialect.width).collect()
    } else {
        names
    };

    let last = dialect.width
        - 1
        - usize::from(
            dialect.has_trailing_separator() && names[dialect.width - 1].as_deref().is_none_or(str::is_empty),
        );
    let layout = Layout::new(reader, &names[..=last])?;
    let verbatim: Vec<usize> = layout.target.into_iter().chain(layout.categorical.iter().copied()).collect();
    let mut cells = Cells::new(names, &verbatim, reader.decimal)?;
    cells.read(dialect, dialect.titles + usize::from(has_header), text, reader.is_training())?;
    let mut notes: Vec<String> = (dialect.titles > 0)
        .then(|| format!("{} title rows above the table are skipped", dialect.titles))
        .into_iter()
        .collect();
    notes.extend(
        (!has_header && reader.earlier.is_none())
            .then(|| "the table has no header, so its first row is data".to_owned()),
    );
    notes.extend(
        (cells.empty_rows > 0)
            .then(|| format!("{} rows are skipped, because all their cells are empty", cells.empty_rows)),
    );
    layout.apply(reader, cells, notes)
}

pub(super) fn from_array(reader: &Reader<'_>, array: Array2<f64>) -> Result<Dataset, Fault> {
    if array.is_empty() {
        return Err((None, "the array is empty".into()));
    }
    memory::check_rows(size_of::<f64>() * array.len(), array.nrows(), reader.is_training())
        .map_err(|cause| (None, cause))?;
    let mut cells = Cells::new(vec![None; array.ncols().min(MAX_COLUMNS + 1)], &[], None)?;
    let value = |((_, at), &value): ((usize, usize), &f64)| {
        if value.is_finite() { value } else { cells.columns[at].word(&value.to_string()) }
    };
    (cells.values, cells.lines) =
        (array.indexed_iter().map(value).collect(), (1..=array.nrows() as u64).collect());
    drop(array);
    Layout::new(reader, &cells.names)?.apply(reader, cells, Vec::new())
}

impl Layout {
    fn apply(self, reader: &Reader<'_>, cells: Cells, notes: Vec<String>) -> Result<Dataset, Fault> {
        if cells.n_rows() == 0 {
            return Err((None, "the table has no rows of data".into()));
        }
        match reader.earlier {
            Some(earlier) => self.for_prediction(reader, earlier, cells, notes),
            None => self.for_training(reader, cells, notes),
        }
    }

    fn for_prediction(
        self,
        reader: &Reader<'_>,
        earlier: Earlier<'_>,
        cells: Cells,
        mut notes: Vec<String>,
    ) -> Result<Dataset, Fault> {
        let is_text = target_column::has_text(earlier.labels);
        let column = self.target.map(|at| encode::targets(reader, &cells, at, is_text)).transpose();
        // Prediction needs no targets, so faults among them wait for whoever does.
        let target_fault =
            column.as_ref().err().map(|(line, cause)| format!("line {}: {cause}", line.unwrap_or(1)));
        let TargetColumn { targets, spellings, mut warnings } = column.ok().flatten().unwrap_or_default();
        if let Some(target) = self.target.filter(|_| self.may_have_index) {
            warnings.extend(index_column::check(&cells, target, &targets, earlier.labels)?);
        }
        let features: Vec<_> = self.features.iter().map(|(at, role)| (*at, role)).collect();
        let samples = encode::samples(Cow::Owned(cells), &features, &mut notes)?;
        let schema = earlier.schema.map(|schema| schema.clone().with_spellings(spellings));
        Ok(Dataset { samples, targets, schema, notes, warnings, target_fault, source: None })
    }

    fn for_training(
        self,
        reader: &Reader<'_>,
        cells: Cells,
        mut notes: Vec<String>,
    ) -> Result<Dataset, Fault> {
        let headings = Headings::new(&cells.names);
        let mut columns = Vec::new();
        let mut target = TargetColumn::default();
        for (at, name) in cells.names.iter().enumerate() {
            let role = match at {
                _ if Some(at) == self.target => {
                    let is_text = roles::is_text_target(&cells, at, reader.target_kind);
                    target = encode::targets(reader, &cells, at, is_text)?;
                    if reader.target.is_none() {
                        let title = cells.title(at).replace("column \"", "column, \"");
                        notes.push(format!("the target is the last {title}"));
                    }
                    let is_text = matches!(&target.targets, Targets::Labels(labels) if target_column::has_text(labels.classes()));
                    Role::Target { is_text, spellings: target.spellings.clone() }
                }
                _ if self.ignored.contains(&at) => Role::Ignored,
                _ if self.categorical.contains(&at) => roles::categories(&cells, at, &mut notes),
                _ => roles::feature(&cells, at, &mut notes)?,
            };
            // Later files are matched by heading, so each one that is used must name one column.
            name.iter()
                .filter(|_| role != Role::Ignored)
                .try_for_each(|name| headings.find(name).map(drop))?;
            columns.push(Column { name: name.clone(), role });
        }
        if self.target.is_none() {
            notes.push(
                "no column is the target, so the last is a feature too; --target names one to leave out"
                    .into(),
            );
        }
        let has_features = columns.iter().any(|column| column.role.is_feature());
        if !has_features && columns.len() == 1 {
            return Err((
                None,
                "the table has one column; separate its cells by commas, semicolons or tabs".into(),
            ));
        } else if !has_features {
            return Err((
                None,
                format!(
                    "no column is left as a feature{}",
                    notes.iter().map(|note| format!("; {note}")).collect::<String>()
                ),
            ));
        }
        learn::dataset(cells, columns, target, notes)
    }
}
