//! Solves a small system from its whole matrix.

use faer::{Col, Mat, Side};

use super::system::{RidgeSystem, Solution};
use crate::error::{Error, Result};
use crate::numeric::linalg::{Cholesky, max_abs};
use crate::threads;

/// By Cholesky's factorisation or, where the matrix is singular or indefinite, by its pseudo-inverse.
pub fn solve(system: &mut RidgeSystem<'_>, targets: &[Vec<f64>]) -> Result<Vec<Solution>> {
    let size = system.size();
    let all: Vec<u32> = (0..size as u32).collect();
    let mut matrix = system.block(&all, &all)?;
    matrix.iter_mut().step_by(size + 1).for_each(|entry| *entry += system.ridge);

    let solutions = match Cholesky::new(size, |row, column| matrix[column * size + row]) {
        Some(factor) => targets.iter().map(|target| factor.solve(target.clone())).collect(),
        None => {
            let targets = targets.to_vec();
            threads::run_detached(move || by_eigenvalues(&matrix, &targets))?
        }
    };
    let residuals = system.residuals(&slices(&solutions), &slices(targets))?;
    Ok(solutions.into_iter().zip(residuals).map(|(values, residual)| Solution { values, residual }).collect())
}

fn slices(vectors: &[Vec<f64>]) -> Vec<&[f64]> {
    vectors.iter().map(Vec::as_slice).collect()
}

/// Eigenvalues that rounding could explain count as zero.
fn by_eigenvalues(matrix: &[f64], targets: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
    let size = matrix.len().isqrt();
    let eigen =
        Mat::from_fn(size, size, |row, column| matrix[column * size + row]).self_adjoint_eigen(Side::Lower);
    let eigen = eigen.map_err(|_| {
        Error::Unsolvable("the kernel matrix has no eigenvalues in float64; scale the features".into())
    })?;
    let eigenvalues = eigen.S().column_vector();
    let noise = f64::EPSILON * size as f64 * max_abs(eigenvalues.iter().copied());
    let solve = |target: &Vec<f64>| {
        let mut components = eigen.U().transpose() * Col::from_fn(size, |row| target[row]);
        for (component, &eigenvalue) in components.iter_mut().zip(eigenvalues.iter()) {
            *component = if eigenvalue.abs() > noise { *component / eigenvalue } else { 0.0 };
        }
        (eigen.U() * components).iter().copied().collect()
    };
    Ok(targets.iter().map(solve).collect())
}
