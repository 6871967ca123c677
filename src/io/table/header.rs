//! Decides whether a table's first row is a header, and names the columns.

use std::collections::HashSet;

use super::dialect::Dialect;
use super::layout::fold_case;
use crate::io::fault::Fault;
use crate::io::options::Reader;

pub struct Header {
    pub is_present: bool,
    /// A heading for each cell of a row. All are `None` if there is no header.
    pub names: Vec<Option<String>>,
    /// The cells of a row, less the empty one that a separator at the end of every row makes.
    pub n_columns: usize,
}

impl Header {
    pub fn find(reader: &Reader<'_>, dialect: &Dialect) -> Result<Self, Fault> {
        let is_present = reader
            .header
            .unwrap_or_else(|| has_known_headings(reader, dialect.first_row()) || dialect.looks_headed());
        let names = if is_present { headings(dialect)? } else { vec![None; dialect.width] };
        let is_last_unnamed = names[dialect.width - 1].as_deref().is_none_or(str::is_empty);
        let is_padded = is_last_unnamed && dialect.has_trailing_separator();
        Ok(Self { is_present, names, n_columns: dialect.width - usize::from(is_padded) })
    }
}

/// Whether the row holds the name of the target, or of one of the reference's columns.
fn has_known_headings(reader: &Reader<'_>, row: &[String]) -> bool {
    let cells: HashSet<String> = row.iter().map(|cell| fold_case(cell)).collect();
    let is_in_row = |name: &str| cells.contains(&fold_case(name));
    let columns = reader.columns().unwrap_or_default();
    let mut known =
        columns.iter().filter_map(|column| column.name.as_deref()).chain(reader.target.as_deref());
    if known.any(|name| !name.is_empty() && name.parse::<f64>().is_err() && is_in_row(name)) {
        return true;
    }
    // Headings that are numbers could be data, unless those of all the features are there.
    let mut features = columns.iter().filter(|column| column.role.n_features() > 0);
    features.clone().count() > 1 && features.all(|column| column.name.as_deref().is_some_and(is_in_row))
}

/// The first row, as a heading for each column.
fn headings(dialect: &Dialect) -> Result<Vec<Option<String>>, Fault> {
    let row = dialect.first_row();
    let width = dialect.width;
    if row.len() + 1 < width {
        return Err(Fault::new(format!("the header has {} cells, but the rows have {width}", row.len())));
    }
    // NumPy writes its header as a comment.
    let mut headings: Vec<&str> = row.iter().map(|cell| cell.strip_prefix("# ").unwrap_or(cell)).collect();
    // R leaves out the heading of its row names.
    if row.len() + 1 == width && !dialect.has_trailing_separator() {
        headings.insert(0, "");
    }
    headings.resize(width, "");
    Ok(headings.into_iter().map(|heading| Some(heading.to_owned())).collect())
}
