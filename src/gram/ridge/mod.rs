//! Solves `(K + ridge W⁻¹) c = y` for weights `W`: directly if it is small, and otherwise by conjugate gradients.
//!
//! With `S = √W` that is `(S K S + ridge I) z = S y` and `c = S z`, which allows weights of zero.

mod conjugate_gradients;
mod direct;
mod preconditioner;
mod system;

pub(super) use system::RidgeSystem;

use crate::error::{Error, Result};
use crate::numeric::linalg::{dot, max_abs};
use crate::solver::Status;
use crate::tuning::solver::{LARGEST_DIRECT_RIDGE, LARGEST_INDEFINITE_RIDGE};
pub(crate) use conjugate_gradients::Limits;

/// A solution for each target.
pub(crate) struct Solved {
    pub coefficients: Vec<Vec<f64>>,
    pub status: Status,
    /// The largest relative residual.
    pub residual: f64,
    pub n_products: u64,
    /// `yᵀc - ½ cᵀ(K + ridge W⁻¹) c`, summed over the targets, and how far the primal objective is above it.
    pub dual_objective: f64,
    pub duality_gap: f64,
}

/// The targets come one after another.
pub(super) fn solve(mut system: RidgeSystem<'_>, targets: &[f64], limits: Limits<'_>) -> Result<Solved> {
    let size = system.size();
    // Each target is divided by its largest entry, so that no square overflows.
    let weighted: Vec<Vec<f64>> = targets.chunks_exact(size).map(|target| system.scaled(target)).collect();
    let units: Vec<f64> =
        weighted.iter().map(|target| max_abs(target.iter().copied()).max(f64::MIN_POSITIVE)).collect();
    let divided = |(target, unit): (Vec<f64>, &f64)| target.into_iter().map(|entry| entry / unit).collect();
    let targets: Vec<Vec<f64>> = weighted.into_iter().zip(&units).map(divided).collect();

    let largest_direct =
        if system.may_be_indefinite() { LARGEST_INDEFINITE_RIDGE } else { LARGEST_DIRECT_RIDGE };
    let iterated =
        if size > largest_direct { conjugate_gradients::solve(&mut system, &targets, limits)? } else { None };
    let (solutions, limit_reached) = match iterated {
        Some(outcome) => outcome,
        None if size <= LARGEST_INDEFINITE_RIDGE => (direct::solve(&mut system, &targets)?, None),
        None => {
            return Err(Error::Unsolvable(format!(
                "the kernel matrix plus the ridge is not positive definite, as it must be above \
                 {LARGEST_INDEFINITE_RIDGE} rows; raise the ridge, or take another kernel"
            )));
        }
    };

    let mut solved = Solved {
        coefficients: Vec::new(),
        status: Status::Converged,
        residual: 0.0,
        n_products: system.n_products,
        dual_objective: 0.0,
        duality_gap: 0.0,
    };
    for ((solution, target), unit) in solutions.iter().zip(&targets).zip(units) {
        let system::Solution { values, residual } = solution;
        let squared_residual = dot(residual, residual);
        if !squared_residual.is_finite() {
            return Err(Error::Unsolvable(
                "the solution overflows float64; scale the features, or raise the ridge".into(),
            ));
        }
        solved.residual = solved.residual.max((squared_residual / dot(target, target).max(1.0)).sqrt());
        solved.dual_objective += unit * unit * (dot(values, target) + dot(values, residual)) / 2.0;
        solved.duality_gap += unit * unit * squared_residual / (2.0 * system.ridge);
        solved.coefficients.push(system.scaled(values).into_iter().map(|entry| entry * unit).collect());
    }
    if solved.residual > limits.tol {
        solved.status = limit_reached.unwrap_or(Status::Stalled);
    }
    Ok(solved)
}
