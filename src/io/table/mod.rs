//! Tables: CSV and its kin as people save them, and NumPy arrays.
//!
//! A table is read in steps: `dialect` and `header` look at its first rows, `layout` finds which column is which,
//! `split` and `parse` fill the `cells`, `roles` and `encoding` decide what each column becomes, and `encode` makes the samples.

mod array;
mod assemble;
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

use std::io::Read;
use std::path::Path;

pub(super) use array::{array_targets, from_array};
pub(super) use assemble::Table;
use assemble::from_cells;
use cells::Cells;
pub use cells::MAX_COLUMNS;
pub(super) use dialect::{Dialect, csv_reader};
pub(super) use encoding::{RawTable, fit_medians};
use header::Header;
use layout::Layout;

use super::fault::Fault;
use super::options::Reader;
use crate::error::Error;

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
