//! Dense linear algebra.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::traits::RealField;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::simd::{sum_over, vectorised};
use crate::threads;
use crate::tuning::solver::PRECONDITIONER_COLUMNS;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorised(
        #[inline(always)]
        || sum_over(a, b, |a, b| a * b),
    )
}

/// `y += factor × x`
pub fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x);
}

pub fn max_abs(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| value.abs().max(largest))
}

/// Adds `factor × a aᵀ` for each of the `vectors` to the lower triangle of a square matrix, which is stored by columns.
pub fn add_outer_products<T: RealField + Copy>(matrix: &mut [T], vectors: &[T], factor: T) {
    let size = matrix.len().isqrt();
    let a = MatRef::from_column_major_slice(vectors, size, vectors.len() / size);
    let bands = matrix.chunks_mut(PRECONDITIONER_COLUMNS * size).zip((0..).step_by(PRECONDITIONER_COLUMNS));
    threads::for_each(bands, (size * vectors.len()) as f64, |(band, first)| {
        let width = band.len() / size;
        let lower_part = MatMut::from_column_major_slice_mut(band, size, width).get_mut(first.., ..);
        matmul(
            lower_part,
            Accum::Add,
            a.get(first.., ..),
            a.subrows(first, width).transpose(),
            factor,
            Par::Seq,
        );
    });
}

/// The factorisation `A = LLᵀ = RᵀR`, on one thread.
pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// `None` unless the matrix is positive definite. Only its lower triangle is asked for.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let mut matrix =
            Mat::from_fn(size, size, |row, column| if row >= column { entry(row, column) } else { 0.0 });
        let mut scratch =
            MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        factor::cholesky_in_place(
            matrix.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .ok()?;
        Some(Self(matrix))
    }

    /// `A⁻¹ vector`
    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let column = MatMut::from_column_major_slice_mut(&mut vector, self.0.nrows(), 1);
        solve::solve_in_place(self.0.as_ref(), column, Par::Seq, MemStack::new(&mut []));
        vector
    }

    /// `L⁻¹ vector`.
    pub fn solve_lower(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let column = MatMut::from_column_major_slice_mut(&mut vector, self.0.nrows(), 1);
        solve_lower_triangular_in_place(self.0.as_ref(), column, Par::Seq);
        vector
    }

    /// A row of `R`, from its diagonal on.
    #[inline(always)]
    pub fn upper_row(&self, row: usize) -> &[f64] {
        &self.0.col_as_slice(row)[row..]
    }

    #[inline(always)]
    pub fn upper_row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.0.col_as_slice_mut(row)[row..]
    }
}
