//! The training matrix of some small classes, whose pairs all read their values from one stored float64 matrix.
//!
//! A pair of a few dozen rows would otherwise spend far longer packing its samples than multiplying them.

use super::direct::DirectMatrix;
use crate::error::Result;
use crate::matrix::{KernelMatrix, KernelRows, Rounding};
use crate::numeric::simd::{Precision, Real, Values};
use crate::tuning::cpu::FORMULA_COST;

/// A problem may have one class of each side, and only their samples.
pub struct StoredMatrix<'a> {
    direct: DirectMatrix<'a>,
    /// The samples in ascending order, each with its position in a row of `values`.
    positions: Vec<(u32, u32)>,
    /// The first side's classes, and then the second's, unless they are the same. Values between two classes of one side
    /// are then missing.
    values: Vec<f64>,
}

impl<'a> StoredMatrix<'a> {
    /// Each side has the samples of each of its classes. No sample may be in two classes.
    pub fn new(direct: DirectMatrix<'a>, first_side: &[Vec<u32>], second_side: &[Vec<u32>]) -> Result<Self> {
        let first = first_side.concat();
        let second = if first_side == second_side { Vec::new() } else { second_side.concat() };
        let size = first.len() + second.len();
        let mut values = vec![f64::NAN; size * size];
        if second.is_empty() {
            direct.rectangle(&first, &first, Values::Double(&mut values), size)?;
        } else {
            let mut start = 0;
            for class in first_side.iter().chain(second_side) {
                direct.rectangle(class, class, Values::Double(&mut values[start * size + start..]), size)?;
                start += class.len();
            }
            direct.rectangle(&first, &second, Values::Double(&mut values[first.len()..]), size)?;
            for row in first.len()..size {
                (0..first.len()).for_each(|column| values[row * size + column] = values[column * size + row]);
            }
        }
        let mut positions: Vec<(u32, u32)> = first.into_iter().chain(second).zip(0..).collect();
        positions.sort_unstable();
        Ok(Self { direct, positions, values })
    }

    fn position(&self, sample: u32) -> usize {
        let index = self.positions.partition_point(|&(other, _)| other < sample);
        self.positions[index].1 as usize
    }

    fn row(&self, position: usize) -> &[f64] {
        let size = self.positions.len();
        &self.values[position * size..][..size]
    }

    fn columns<'m>(&'m self, samples: &'m [u32]) -> StoredColumns<'m> {
        StoredColumns {
            matrix: self,
            samples,
            positions: samples.iter().map(|&sample| self.position(sample)).collect(),
        }
    }
}

struct StoredColumns<'a> {
    matrix: &'a StoredMatrix<'a>,
    samples: &'a [u32],
    positions: Vec<usize>,
}

impl StoredColumns<'_> {
    fn copy<T: Real>(&self, rows: &[u32], out: &mut [T], stride: usize) {
        let is_square = rows == self.samples;
        for (index, (&row, out)) in rows.iter().zip(out.chunks_mut(stride)).enumerate() {
            let values =
                self.matrix.row(if is_square { self.positions[index] } else { self.matrix.position(row) });
            out.iter_mut().zip(&self.positions).for_each(|(out, &position)| *out = T::of(values[position]));
        }
    }
}

impl KernelRows for StoredColumns<'_> {
    fn write(&self, rows: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        match out {
            Values::Single(out) => self.copy(rows, out, stride),
            Values::Double(out) => self.copy(rows, out, stride),
        }
        Ok(())
    }
}

impl KernelMatrix for StoredMatrix<'_> {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        self.columns(samples).write(samples, out, stride)
    }

    fn at_columns<'m>(&'m self, columns: &'m [u32]) -> Option<Box<dyn KernelRows + 'm>> {
        Some(Box::new(self.columns(columns)))
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        _: Precision,
    ) -> Result<Vec<f64>> {
        let positions = self.columns(columns).positions;
        let sum = |&row: &u32| {
            let values = self.row(self.position(row));
            positions
                .iter()
                .zip(coefficients)
                .map(|(&position, coefficient)| coefficient * values[position])
                .sum::<f64>()
        };
        Ok(rows.iter().map(sum).collect())
    }

    fn precise_product(&mut self, rows: &[u32], columns: &[u32], coefficients: &[f64]) -> Result<Vec<f64>> {
        self.direct.precise_product(rows, columns, coefficients)
    }

    /// No GPU computes these values.
    fn distrust_device(&mut self) -> Result<()> {
        Ok(())
    }

    fn lowest_safe_precision(&self) -> Precision {
        Precision::Double
    }

    fn rounding(&self, sample: u32) -> Rounding {
        self.direct.rounding(sample)
    }

    /// Reading a value costs about as much as the formula alone.
    fn cost(&self) -> f64 {
        FORMULA_COST
    }
}
