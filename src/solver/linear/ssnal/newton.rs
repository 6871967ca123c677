//! Semismooth Newton directions, by preconditioned conjugate gradients. Only the free variables are in the Hessian.

use super::lagrangian::{AugmentedLagrangian, FreeDirection};
use crate::error::Result;
use crate::numeric::linalg::{Cholesky, add_outer_products, add_scaled, dot};
use crate::solver::monitor::Monitor;
use crate::tuning::solver::{CONJUGATE_GRADIENT_COST, PRECONDITIONER_ROWS};

const MAX_CONJUGATE_STEPS: usize = 200;
/// The Hessian of a subsample with this many rows for each unknown leaves about five conjugate-gradient steps.
const ROWS_PER_UNKNOWN: usize = 8;
/// The diagonal is estimated from this many directions.
const DIAGONAL_PROBES: usize = 1024;

pub struct NewtonSolver {
    /// The conjugate-gradient steps that the diagonal preconditioner is expected to take. They only grow with `σ`.
    steps_with_diagonal: usize,
    outer_products: OuterProducts,
}

enum Preconditioner {
    /// The Hessian's diagonal.
    Diagonal(Vec<f64>),
    /// The Hessian of a subsample, factorised.
    Factor(Cholesky),
}

impl Preconditioner {
    fn solve(&self, residual: &[f64]) -> Vec<f64> {
        match self {
            Self::Diagonal(diagonal) => {
                residual.iter().zip(diagonal).map(|(residual, entry)| residual / entry).collect()
            }
            Self::Factor(factor) => factor.solve(residual.to_vec()),
        }
    }
}

impl NewtonSolver {
    pub fn new() -> Self {
        Self { steps_with_diagonal: 10, outer_products: OuterProducts::default() }
    }

    /// Solves `Hessian × direction = -gradient`, nearly.
    pub fn direction(
        &mut self,
        lagrangian: &impl AugmentedLagrangian,
        monitor: &Monitor,
    ) -> Result<Vec<f64>> {
        let free = lagrangian.free_directions();
        let base_diagonal = lagrangian.base_diagonal();
        let preconditioner = self.preconditioner(lagrangian, &free, &base_diagonal);
        let is_diagonal = matches!(preconditioner, Preconditioner::Diagonal(_));

        let mut solution = vec![0.0; base_diagonal.len()];
        let mut residual = lagrangian.negative_gradient();
        let mut search = preconditioner.solve(&residual);
        // rᵀM⁻¹r, for the residual r and the preconditioner M.
        let mut squared_residual = dot(&residual, &search);
        // Steps are cheap once few variables are free, and then it pays to go further. The last directions must be
        // nearly exact, because C magnifies what they leave.
        let free_share = free.len() as f64 / lagrangian.n_variables() as f64;
        let reduction = if is_diagonal { 0.3 * free_share } else { free_share.min(0.1) };
        let goal = squared_residual * reduction.max(1e-4).powi(2);

        for step in 1..=MAX_CONJUGATE_STEPS {
            let mut hessian_search = lagrangian.hessian_product(&free, &search);
            for ((product, base), component) in hessian_search.iter_mut().zip(&base_diagonal).zip(&search) {
                *product = lagrangian.sigma() * *product + base * component;
            }
            let length = squared_residual / dot(&search, &hessian_search).max(f64::MIN_POSITIVE);
            add_scaled(&mut solution, length, &search);
            add_scaled(&mut residual, -length, &hessian_search);
            self.steps_with_diagonal = if is_diagonal { step } else { MAX_CONJUGATE_STEPS };

            monitor.report(0, f64::INFINITY)?;
            let mut next_search = preconditioner.solve(&residual);
            let last_squared_residual = squared_residual;
            squared_residual = dot(&residual, &next_search);
            if squared_residual <= goal || monitor.is_out_of_time(false) {
                break;
            }
            add_scaled(&mut next_search, squared_residual / last_squared_residual, &search);
            search = next_search;
        }
        Ok(solution)
    }

    fn preconditioner(
        &mut self,
        lagrangian: &impl AugmentedLagrangian,
        free: &[FreeDirection],
        base_diagonal: &[f64],
    ) -> Preconditioner {
        if self.is_worth_factorising(lagrangian, base_diagonal.len(), free.len())
            && let Some(factor) = self.factorise(lagrangian, free, base_diagonal)
        {
            return Preconditioner::Factor(factor);
        }
        let stride = free.len().div_ceil(DIAGONAL_PROBES).max(1);
        let weight = lagrangian.sigma() * stride as f64;
        let mut diagonal = base_diagonal.to_vec();
        let probes: Vec<FreeDirection> = free.iter().copied().step_by(stride).collect();
        for_each_entry(lagrangian, &probes, |_, at, value| diagonal[at] += weight * value * value);
        Preconditioner::Diagonal(diagonal)
    }

    /// The factor must cost less than the steps that it spares, and its matrix must be smaller than the data.
    fn is_worth_factorising(
        &self,
        lagrangian: &impl AugmentedLagrangian,
        n_unknowns: usize,
        n_free: usize,
    ) -> bool {
        let row_cost = lagrangian.features().row_cost();
        let cost_of_steps = CONJUGATE_GRADIENT_COST * (self.steps_with_diagonal * n_free) as f64 * row_cost;
        let n_entries = (n_unknowns * n_unknowns) as f64;
        let n_rows = n_free.min(ROWS_PER_UNKNOWN * n_unknowns);
        let cost_of_factor = n_entries * (n_unknowns / 3 + n_rows / 4) as f64;
        cost_of_steps > cost_of_factor && n_entries < lagrangian.n_variables() as f64 * row_cost
    }

    /// The subsample is drawn by a hash of each index. So a sparser one lies within a denser one, and few rows enter
    /// or leave from one step to the next.
    fn factorise(
        &mut self,
        lagrangian: &impl AugmentedLagrangian,
        free: &[FreeDirection],
        base_diagonal: &[f64],
    ) -> Option<Cholesky> {
        let size = base_diagonal.len();
        let one_in = free.len().div_ceil(ROWS_PER_UNKNOWN * size).next_power_of_two() as u32;
        let is_drawn =
            |direction: &&FreeDirection| direction.index.wrapping_mul(0x9E37_79B1) <= u32::MAX / one_in;
        self.outer_products.change_to(lagrangian, size, free.iter().filter(is_drawn).copied().collect());

        let weight = lagrangian.sigma() * f64::from(one_in);
        let sums = &self.outer_products.sums;
        let factor = Cholesky::new(size, |row, column| {
            weight * sums[column * size + row] + if row == column { base_diagonal[row] } else { 0.0 }
        });
        if factor.is_none() {
            // Rounding has built up from the rows that left, or the problem is beyond float64.
            self.outer_products.directions.clear();
        }
        factor
    }
}

/// `Σ a aᵀ` over some directions.
#[derive(Default)]
struct OuterProducts {
    /// These ascend.
    directions: Vec<FreeDirection>,
    /// The matrix, column by column. Only its lower triangle is right.
    sums: Vec<f64>,
}

impl OuterProducts {
    /// Updates the matrix by the directions that enter and leave, unless starting afresh is cheaper.
    fn change_to(
        &mut self,
        lagrangian: &impl AugmentedLagrangian,
        size: usize,
        directions: Vec<FreeDirection>,
    ) {
        let only_in = |these: &[FreeDirection], those: &[FreeDirection]| -> Vec<FreeDirection> {
            these.iter().filter(|this| those.binary_search(this).is_err()).copied().collect()
        };
        let entering = only_in(&directions, &self.directions);
        let leaving = only_in(&self.directions, &directions);
        if entering.len() + leaving.len() < directions.len() {
            self.add(lagrangian, &entering, 1.0);
            self.add(lagrangian, &leaving, -1.0);
        } else {
            self.sums.clear();
            self.sums.resize(size * size, 0.0);
            self.add(lagrangian, &directions, 1.0);
        }
        self.directions = directions;
    }

    fn add(&mut self, lagrangian: &impl AugmentedLagrangian, directions: &[FreeDirection], sign: f64) {
        let size = self.sums.len().isqrt();
        for directions in directions.chunks(PRECONDITIONER_ROWS) {
            // A matrix with each direction's `a` as a column.
            let mut entries = vec![0.0; size * directions.len()];
            for_each_entry(lagrangian, directions, |column, at, value| entries[column * size + at] = value);
            add_outer_products(&mut self.sums, &entries, sign);
        }
    }
}

/// Visits the non-zeros of each direction's `a`: the direction's position, the entry's, and its value.
fn for_each_entry(
    lagrangian: &impl AugmentedLagrangian,
    directions: &[FreeDirection],
    mut visit: impl FnMut(usize, usize, f64),
) {
    let samples: Vec<u32> = directions.iter().map(|direction| direction.sample).collect();
    lagrangian.features().for_each_row(&samples, &mut |position, row| {
        lagrangian.for_each_entry(directions[position], row, |at, value| visit(position, at, value));
    });
}
