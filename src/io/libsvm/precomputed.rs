//! Precomputed kernels. Index 0 holds a training row's serial number, and index `j` the kernel value with
//! the row whose serial number is `j`. So a training file may have its lines in any order, or only some of them.

use super::lines::Lines;
use crate::data::{Csr, Schema};
use crate::io::fault::Fault;
use crate::io::memory;
use crate::io::options::Reference;

/// Each training row's serial number, or none if the file is the whole matrix in order. A row without one
/// has its position.
pub fn serial_numbers(lines: &Lines) -> Result<Vec<u32>, Fault> {
    let n_columns = lines.last_index();
    let mut numbers = Vec::new();
    for (position, (row, &line)) in (1u32..).zip(lines.kernel_rows.iter().zip(&lines.line_numbers)) {
        let number = row.serial_number.unwrap_or(position.into());
        if number.fract() != 0.0 || !(1.0..=n_columns as f64).contains(&number) {
            let cause = format!(
                "the row's serial number is {number}, but index 0 must name one of the kernel's columns, from 1 to {n_columns}"
            );
            return Err(Fault::at(line, cause));
        }
        numbers.push(number as u32);
    }
    let is_whole_matrix = numbers.iter().copied().eq(1..=n_columns as u32);
    Ok(if is_whole_matrix { Vec::new() } else { numbers })
}

/// The rows of a test file, which must each reach the last column that the model uses.
pub fn test_matrix(lines: Lines, reference: Reference<'_>) -> Result<(Csr, usize), Fault> {
    let serial_numbers = reference.schema.map_or(&[][..], Schema::serial_numbers);
    let needed = serial_numbers.iter().max().map_or(reference.n_features, |&last| last as usize);
    if let Some(short) = lines.kernel_rows.iter().position(|row| row.last_index < needed) {
        let cause = format!(
            "the row ends at index {}, but the model needs kernel values up to index {needed}; write zeros too",
            lines.kernel_rows[short].last_index
        );
        return Err(Fault::at(lines.line_numbers[short], cause));
    }
    kernel_matrix(lines, serial_numbers)
}

/// The rows with a column for each training row, and their width.
pub fn kernel_matrix(lines: Lines, serial_numbers: &[u32]) -> Result<(Csr, usize), Fault> {
    let mut matrix = Csr::with_capacity(lines.rows.n_rows(), lines.rows.values.len());
    for row in 0..lines.rows.n_rows() {
        let (indices, values) = lines.rows.entries(row);
        if serial_numbers.is_empty() {
            for (&index, &value) in indices.iter().zip(values).filter(|&(&index, _)| index > 0) {
                matrix.push(index as usize - 1, value);
            }
        }
        for (column, number) in serial_numbers.iter().enumerate() {
            if let Ok(at) = indices.binary_search(number) {
                matrix.push(column, values[at]);
            }
        }
        matrix.end_row();
        // Repeated serial numbers can make the matrix far larger than the file.
        if matrix.values.len() > lines.rows.values.len() {
            memory::check(3 * size_of_val(&matrix.values[..])).map_err(Fault::new)?;
        }
    }
    let width = if serial_numbers.is_empty() { lines.last_index() } else { serial_numbers.len() };
    Ok((matrix, width))
}
