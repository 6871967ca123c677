//! Checks a kernel matrix that the user gives for training.

use crate::data::Samples;
use crate::error::{Error, Result};
use crate::tuning::cpu::SYMMETRY_TILE;

/// `|Kᵢⱼ - Kⱼᵢ|` may be this share of `|Kᵢⱼ| + |Kᵢᵢ| + |Kⱼⱼ|`, which passes float32 and printed values.
const SYMMETRY_TOLERANCE: f64 = 1e-4;

/// The matrix must be square and symmetric.
pub fn check(matrix: &Samples<'_>) -> Result<()> {
    let size = matrix.n_rows();
    let width = matrix.n_features();
    if width != size {
        return Err(Error::Data(format!(
            "a precomputed kernel must be a square matrix, but is {size} by {width}"
        )));
    }
    let diagonal: Vec<f64> = (0..size).map(|row| matrix.row(row).get(row).abs()).collect();
    for first_column in (0..size).step_by(SYMMETRY_TILE) {
        for row in first_column..size {
            for column in first_column..row.min(first_column + SYMMETRY_TILE) {
                let value = matrix.row(row).get(column);
                let mirrored = matrix.row(column).get(row);
                let magnitude = value.abs() + diagonal[row] + diagonal[column];
                if (value - mirrored).abs() > SYMMETRY_TOLERANCE * magnitude {
                    return Err(Error::Data(format!(
                        "a precomputed kernel must be symmetric, but holds {value} at row {row}, column {column} \
                         (counted from 0) and {mirrored} opposite"
                    )));
                }
            }
        }
    }
    Ok(())
}
