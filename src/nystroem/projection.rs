//! From the landmarks' kernel matrix `K` to a projection `P`, for which `PᵀP` is the pseudo-inverse of `K`
//! without its negligible directions.
//!
//! `P` is square. Its rows past the rank are zero, and the others are triangular once its columns are put in
//! order, which halves the work of applying it.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use ndarray::{Array2, ArrayView1, ArrayView2};

use crate::error::{Error, Result};
use crate::tuning::cpu::CHOLESKY_BLOCK;
use crate::{cancel, threads};

/// Eigenvalues below this share of the largest are dropped: float32 would fill their features with noise.
const MIN_EIGENVALUE: f64 = 1e-8;
/// The same for pivots. Below float32's precision, a pivot's feature is smaller than its rounding error.
const MIN_PIVOT: f64 = f32::EPSILON as f64;
/// The columns of the Schur complement that one thread updates at a time.
const UPDATE_COLUMNS: usize = 4 * CHOLESKY_BLOCK;

/// For a positive semi-definite kernel: the inverse of its Cholesky factor over the pivots.
pub fn by_cholesky(kernel: Array2<f64>) -> Result<Array2<f64>> {
    let size = kernel.nrows();
    let (values, _) = kernel.into_raw_vec_and_offset();
    let (factor, pivots) = pivoted_cholesky(values, size)?;
    let rank = pivots.len();
    let triangle = Mat::from_fn(rank, rank, |row, column| factor[column * size + pivots[row]]);
    drop(factor);
    let mut inverse = vec![0.0; rank * rank];
    let blocks = inverse.chunks_mut(CHOLESKY_BLOCK * rank.max(1)).zip((0..).step_by(CHOLESKY_BLOCK));
    threads::for_each_until_cancelled(blocks, (rank as f64).powi(3), |(columns, first)| {
        let width = columns.len() / rank;
        let height = rank - first;
        let mut columns =
            MatMut::from_column_major_slice_mut(columns, rank, width).subrows_mut(first, height);
        (0..width).for_each(|column| columns[(column, column)] = 1.0);
        solve_lower_triangular_in_place(triangle.submatrix(first, first, height, height), columns, Par::Seq);
    });
    cancel::check()?;
    drop(triangle);
    let mut projection = Array2::zeros((size, size));
    for (column, &landmark) in pivots.iter().enumerate() {
        for row in column..rank {
            projection[[row, landmark]] = inverse[column * rank + row];
        }
    }
    Ok(projection)
}

/// The columns of an `L` with `LLᵀ ≈ K`, and the pivot of each. Each pivot is the landmark with the largest
/// diagonal entry in the Schur complement. It is blocked as LAPACK's `dpstrf` is, but swaps no rows.
fn pivoted_cholesky(mut schur: Vec<f64>, size: usize) -> Result<(Vec<f64>, Vec<usize>)> {
    let mut diagonal: Vec<f64> = schur.iter().step_by(size + 1).copied().collect();
    let min_pivot = MIN_PIVOT * diagonal.iter().copied().fold(0.0, f64::max);
    let mut factor: Vec<f64> = Vec::with_capacity(size * size);
    let mut pivots = Vec::new();
    loop {
        // The Schur complement lacks the updates of the columns from here on, until their block is full.
        let block_start = factor.len();
        for _ in 0..CHOLESKY_BLOCK {
            let larger = |best: usize, row: usize| if diagonal[row] > diagonal[best] { row } else { best };
            let pivot = (0..size).fold(0, larger);
            if diagonal[pivot] <= min_pivot {
                return Ok((factor, pivots));
            }
            let mut column = schur[pivot * size..][..size].to_vec();
            for earlier in factor[block_start..].chunks_exact(size) {
                let multiplier = earlier[pivot];
                column.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= multiplier * earlier);
            }
            let root = diagonal[pivot].sqrt();
            for (value, diagonal) in column.iter_mut().zip(&mut diagonal) {
                *value /= root;
                *diagonal -= *value * *value;
            }
            diagonal[pivot] = 0.0;
            factor.extend(column);
            pivots.push(pivot);
        }
        let block = MatRef::from_column_major_slice(&factor[block_start..], size, CHOLESKY_BLOCK);
        let bands = schur.chunks_mut(UPDATE_COLUMNS * size).zip((0..).step_by(UPDATE_COLUMNS));
        threads::for_each(bands, (2 * size * size * CHOLESKY_BLOCK) as f64, |(columns, first)| {
            let width = columns.len() / size;
            let columns = MatMut::from_column_major_slice_mut(columns, size, width);
            matmul(columns, Accum::Add, block, block.subrows(first, width).transpose(), -1.0, Par::Seq);
        });
        cancel::check()?;
    }
}

/// For any symmetric kernel: the inverse root of its positive eigenvalues, rotated into a triangle.
/// It takes about a minute with 5,000 landmarks, and cannot be interrupted.
pub fn by_eigenvalues(kernel: &Array2<f64>) -> Result<Array2<f64>> {
    let size = kernel.nrows();
    let eigen = Mat::from_fn(size, size, |row, column| kernel[[row, column]]).self_adjoint_eigen(Side::Lower);
    let eigen = eigen.map_err(|_| {
        Error::Unsolvable(
            "the landmarks' kernel matrix has no eigenvalues in float64; scale the features".into(),
        )
    })?;
    let eigenvalues = eigen.S().column_vector().reverse_rows();
    let eigenvectors = eigen.U().reverse_cols();
    let min_eigenvalue = MIN_EIGENVALUE * eigenvalues[0].max(0.0);
    let rank = eigenvalues.iter().take_while(|&&eigenvalue| eigenvalue > min_eigenvalue).count();
    // Λ^(-1/2) Uᵀ = QR gives the same PᵀP for P = R.
    // With the landmarks reversed before and after, R is lower triangular.
    let inverse_root = Mat::from_fn(rank, size, |row, column| {
        eigenvectors[(size - 1 - column, row)] / eigenvalues[row].sqrt()
    });
    let factors = inverse_root.qr();
    let triangle = factors.R().reverse_rows_and_cols();
    Ok(Array2::from_shape_fn(
        (size, size),
        |(row, column)| if row < rank { triangle[(row, column)] } else { 0.0 },
    ))
}

/// The rows up to the last that is not all zero, and at least one.
pub fn rank(projection: ArrayView2<'_, f64>) -> usize {
    let is_used = |row: ArrayView1<'_, f64>| row.iter().any(|&value| value != 0.0);
    projection.outer_iter().rposition(is_used).map_or(1, |last| last + 1)
}

/// All the columns, in the order that makes the projection lower triangular. Those that are all zero come last.
pub fn triangular_order(projection: ArrayView2<'_, f64>) -> Vec<usize> {
    let mut non_zeros = vec![0usize; projection.ncols()];
    for row in projection.outer_iter() {
        row.iter().zip(&mut non_zeros).for_each(|(&value, count)| *count += usize::from(value != 0.0));
    }
    let mut order: Vec<usize> = (0..non_zeros.len()).collect();
    order.sort_by_key(|&column| std::cmp::Reverse(non_zeros[column]));
    order
}

/// The same without the columns that are all zero, but with at least one.
pub fn column_order(projection: ArrayView2<'_, f64>) -> Vec<usize> {
    let mut order = triangular_order(projection);
    let n_used = order.partition_point(|&column| projection.column(column).iter().any(|&value| value != 0.0));
    order.truncate(n_used.max(1));
    order
}
