//! Preconditioned conjugate gradients, for all the targets in step, so that they share each product.
//!
//! Steps take float32 products while those serve. Now and then the residuals that the steps keep are replaced by fresh
//! ones in float64 (van der Vorst and Ye, 2000), and only those decide that a solution has converged.

use super::preconditioner::Preconditioner;
use super::system::{RidgeSystem, Solution};
use crate::error::Result;
use crate::numeric::linalg::{add_scaled, dot};
use crate::numeric::simd::Precision;
use crate::solver::{Monitor, Status};

/// A residual is replaced once it has fallen to this share, which is about all that float32 can be trusted with, or after
/// so many steps.
const REDUCTION_BETWEEN_CHECKS: f64 = 1e-3;
const STEPS_BETWEEN_CHECKS: usize = 50;
/// Steps aim for this share of the goal, so that the fresh residual usually meets it.
const SHARE_OF_GOAL: f64 = 0.7;
/// A residual has drifted if the fresh one is this many times as large, and has made no progress unless it is this many
/// times smaller than at the last check.
const CLEAR_FACTOR: f64 = 3.0;
/// Without a limit from the caller, a system that needs more products than this counts as stalled.
const MAX_PRODUCTS: u64 = 5000;

/// When a solve must stop, and what it may store.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub tol: f64,
    pub max_products: Option<u64>,
    pub cache_bytes: Option<usize>,
    pub monitor: &'a Monitor,
}

/// The state for one target.
struct Iterate<'a> {
    target: &'a [f64],
    solution: Solution,
    /// The norm of the residual to reach, and that of the last fresh one.
    goal: f64,
    checked_norm: f64,
    /// The last direction, and the matrix times it. There is none after a restart.
    last: Option<(Vec<f64>, Vec<f64>)>,
    has_stalled: bool,
}

/// The solutions, and the limit that ended the solve, if any. `None` if the matrix is not positive definite.
pub fn solve(
    system: &mut RidgeSystem<'_>,
    targets: &[Vec<f64>],
    limits: Limits<'_>,
) -> Result<Option<(Vec<Solution>, Option<Status>)>> {
    system.store_if_worthwhile(limits.cache_bytes)?;
    let preconditioner = Preconditioner::new(system, limits.monitor)?;
    let mut iterates: Vec<Iterate<'_>> =
        targets.iter().map(|target| Iterate::new(target, limits.tol)).collect();
    let mut precision = system.lowest_precision();
    let mut limit_reached = None;
    while limit_reached.is_none() && iterates.iter().any(Iterate::is_unfinished) {
        let mut is_definite = true;
        for _ in 0..STEPS_BETWEEN_CHECKS {
            let mut moving: Vec<_> = iterates.iter_mut().filter(|iterate| iterate.needs_step()).collect();
            if moving.is_empty() || !is_definite || limit_reached.is_some() {
                break;
            }
            is_definite = step(system, &preconditioner, &mut moving, precision)?;
            let residuals = moving.iter().map(|iterate| limits.tol * iterate.norm() / iterate.goal);
            limits.monitor.report(1, residuals.fold(0.0, f64::max))?;
            limit_reached = limits.reached(system.n_products);
        }
        if !is_definite && precision == Precision::Double {
            return Ok(None);
        }
        let has_progressed = replace_residuals(system, &mut iterates, precision)?;
        if !is_definite || !has_progressed {
            precision = Precision::Double;
        }
    }
    Ok(Some((iterates.into_iter().map(|iterate| iterate.solution).collect(), limit_reached)))
}

/// Returns whether every direction had a positive curvature.
fn step(
    system: &mut RidgeSystem<'_>,
    preconditioner: &Preconditioner,
    iterates: &mut [&mut Iterate<'_>],
    precision: Precision,
) -> Result<bool> {
    let residuals: Vec<&[f64]> = iterates.iter().map(|iterate| &iterate.solution.residual[..]).collect();
    let mut directions = preconditioner.solve(&residuals);
    for (direction, iterate) in directions.iter_mut().zip(iterates.iter_mut()) {
        // This form keeps two directions conjugate even where the residual was replaced between them.
        if let Some((last, last_product)) = iterate.last.take() {
            let overlap = dot(direction, &last_product) / dot(&last, &last_product);
            add_scaled(direction, -overlap, &last);
        }
    }
    let products = system.product(&Vec::from_iter(directions.iter().map(Vec::as_slice)), precision)?;

    let mut is_definite = true;
    for ((iterate, direction), product) in iterates.iter_mut().zip(directions).zip(products) {
        let curvature = dot(&direction, &product);
        if curvature > 0.0 {
            let length = dot(&direction, &iterate.solution.residual) / curvature;
            add_scaled(&mut iterate.solution.values, length, &direction);
            add_scaled(&mut iterate.solution.residual, -length, &product);
            iterate.last = Some((direction, product));
        } else {
            is_definite = false;
        }
    }
    Ok(is_definite)
}

/// Returns whether the steps since the last time, which were in this precision, have all helped.
fn replace_residuals(
    system: &mut RidgeSystem<'_>,
    iterates: &mut [Iterate<'_>],
    precision: Precision,
) -> Result<bool> {
    let unfinished: Vec<_> = iterates.iter_mut().filter(|iterate| iterate.is_unfinished()).collect();
    let (values, targets): (Vec<&[f64]>, Vec<&[f64]>) =
        unfinished.iter().map(|iterate| (&iterate.solution.values[..], iterate.target)).unzip();
    let residuals = system.residuals(&values, &targets)?;

    let mut has_progressed = true;
    for (iterate, fresh) in unfinished.into_iter().zip(residuals) {
        let kept_norm = iterate.norm();
        iterate.solution.residual = fresh;
        let norm = iterate.norm();
        let has_drifted = norm > CLEAR_FACTOR * kept_norm;
        let is_stuck = norm > iterate.checked_norm / CLEAR_FACTOR;
        if has_drifted {
            iterate.last = None;
        }
        has_progressed &= !is_stuck;
        iterate.has_stalled =
            !norm.is_finite() || (has_drifted && is_stuck && precision == Precision::Double);
        iterate.checked_norm = norm;
    }
    Ok(has_progressed)
}

impl Limits<'_> {
    fn reached(&self, n_products: u64) -> Option<Status> {
        match self.max_products {
            _ if self.monitor.is_out_of_time(true) => Some(Status::TimeLimit),
            Some(limit) => (n_products >= limit).then_some(Status::IterationLimit),
            None => (n_products >= MAX_PRODUCTS).then_some(Status::Stalled),
        }
    }
}

impl<'a> Iterate<'a> {
    fn new(target: &'a [f64], tol: f64) -> Self {
        let norm = dot(target, target).sqrt();
        let solution = Solution { values: vec![0.0; target.len()], residual: target.to_vec() };
        Self { target, solution, goal: tol * norm, checked_norm: norm, last: None, has_stalled: false }
    }

    fn norm(&self) -> f64 {
        dot(&self.solution.residual, &self.solution.residual).sqrt()
    }

    fn is_unfinished(&self) -> bool {
        self.checked_norm > self.goal && !self.has_stalled
    }

    fn needs_step(&self) -> bool {
        self.is_unfinished()
            && self.norm() > (SHARE_OF_GOAL * self.goal).max(REDUCTION_BETWEEN_CHECKS * self.checked_norm)
    }
}
