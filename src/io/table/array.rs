//! Reads a NumPy array as a table. One of plain numbers becomes the samples as it is, in its own precision.

use std::borrow::Cow;

use ndarray::{Array2, s};

use super::assemble::{Table, from_cells, target_role};
use super::cells::{Cells, MAX_COLUMNS};
use super::layout::Layout;
use super::{encode, encoding};
use crate::data::{Column, Element, Role, Samples, Schema};
use crate::io::fault::Fault;
use crate::io::memory;
use crate::io::options::Reader;
use crate::io::target_column::{self, TargetColumn};

pub fn from_array<T: Element>(reader: &Reader<'_>, array: Array2<T>) -> Result<Table, Fault> {
    if array.is_empty() {
        return Err(Fault::new("the array is empty"));
    }
    if reader.precomputed && reader.is_training() && reader.expects_target() && array.is_square() {
        return Err(Fault::new("a kernel matrix holds no targets; give their file in `Reader::labels`"));
    }
    let is_plain = is_plain(reader, &array);
    let value_bytes = if is_plain { size_of::<T>() } else { size_of::<f64>() };
    memory::check_rows(value_bytes * array.len(), array.nrows(), reader.is_training()).map_err(Fault::new)?;
    if is_plain {
        return from_plain_array(reader, array);
    }
    let cells = Cells::from_array(array.mapv_into_any(T::wide))?;
    let layout = Layout::new(reader, &cells.names)?;
    from_cells(reader, &layout, cells, Vec::new())
}

/// The targets in an array of one column.
pub fn array_targets(reader: &Reader<'_>, column: Array2<f64>) -> Result<TargetColumn, Fault> {
    let is_text = reader.reference.is_some_and(|reference| target_column::has_text(reference.labels));
    encode::targets(reader, &Cells::from_array(column)?, 0, is_text)
}

/// Whether every column is a finite feature, but for a training array's last.
fn is_plain<T: Element>(reader: &Reader<'_>, array: &Array2<T>) -> bool {
    let has_width = match reader.reference {
        Some(reference) => array.ncols() == reference.n_features,
        None => array.ncols() > usize::from(reader.expects_target()),
    };
    let is_number_or_target =
        |column: &Column| matches!(column.role, Role::Number { .. } | Role::Target { .. });
    has_width
        && reader.target.is_none()
        && reader.categorical.is_empty()
        && reader.ignored.is_empty()
        && reader.columns().unwrap_or_default().iter().all(is_number_or_target)
        && array.fold(true, |are_finite, value| are_finite & value.is_finite())
}

fn from_plain_array<T: Element>(reader: &Reader<'_>, array: Array2<T>) -> Result<Table, Fault> {
    let (n_rows, width) = array.dim();
    let has_target = reader.is_training() && reader.expects_target();
    let n_features = width - usize::from(has_target);
    let mut notes = Vec::new();
    let mut target = TargetColumn::default();
    if has_target {
        target = array_targets(reader, array.slice(s![.., n_features..]).mapv(T::wide))?;
        notes.push(format!("the target is the last column {width}"));
    }

    let mut values = if array.is_standard_layout() {
        array.into_raw_vec_and_offset().0
    } else {
        array.iter().copied().collect()
    };
    if has_target {
        (1..n_rows)
            .for_each(|row| values.copy_within(row * width..row * width + n_features, row * n_features));
        values.truncate(n_rows * n_features);
    }
    let samples = Samples::new((n_rows, n_features), T::store(Cow::Owned(values))).map_err(Fault::new)?;

    let schema = match reader.reference {
        Some(reference) => reference.schema.cloned(),
        None if reader.precomputed || width > MAX_COLUMNS => None,
        None => {
            let mut columns = vec![Column { name: None, role: Role::Number { fill: None } }; n_features];
            columns.extend(has_target.then(|| Column { name: None, role: target_role(&target) }));
            encoding::fit_medians(&samples, &mut columns, &Vec::from_iter(0..n_rows));
            Some(Schema::Table(columns))
        }
    };
    Ok(Table { samples, target, target_fault: None, schema, notes, raw: None })
}
