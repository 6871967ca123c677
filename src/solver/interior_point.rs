//! Solves the whole QP at once, by Clarabel's interior-point method (Goulart and Chen, 2024).

use clarabel::algebra::CscMatrix;
use clarabel::solver::{
    DefaultInfo, DefaultSettings, DefaultSolution, DefaultSolver, IPSolver, SolverStatus, SupportedConeT,
};

use super::monitor::Limits;
use super::problem::Problem;
use super::solution::{Point, Start};
use super::status::Failure;
use crate::error::{Error, Result};
use crate::matrix::KernelMatrix;
use crate::numeric::linalg::Cholesky;
use crate::numeric::simd::Values;

/// The time is cubic, and at this size an iteration takes about a second.
const MAX_VARIABLES: usize = 4000;

pub fn check_size(n_variables: usize) -> Result<()> {
    if n_variables <= MAX_VARIABLES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "the clarabel solver takes at most {MAX_VARIABLES} variables, and this problem has {n_variables}; use the decomposition solver"
    )))
}

/// Clarabel's optimum, with the variables whose bounds are active moved onto them.
pub fn initialise(
    problem: &Problem,
    matrix: &mut dyn KernelMatrix,
    limits: Limits<'_>,
) -> Result<Start, Failure> {
    let size = problem.variables.len();
    let samples: Vec<u32> = problem.variables.iter().map(|variable| variable.sample).collect();
    let mut kernel = vec![0.0; size * size];
    matrix.block(&samples, Values::Double(&mut kernel), size)?;
    check_convex(&kernel, size)?;

    let hessian = upper_triangle(kernel, size);
    let linear: Vec<f64> = problem.variables.iter().map(|variable| variable.linear).collect();
    let constraints = Constraints::new(problem);
    let matrix = constraints.matrix(size);
    let cones = constraints.cones();
    let mut solver =
        DefaultSolver::new(&hessian, &linear, &matrix, &constraints.right_sides, &cones, settings(limits))
            .map_err(|cause| {
                Error::Unsolvable(format!("the clarabel solver refused the problem: {cause}"))
            })?;
    let monitor = limits.monitor.clone();
    solver.set_termination_callback(move |info: &DefaultInfo<f64>| {
        monitor.report(1, info.gap_abs).is_err() || monitor.is_out_of_time(true)
    });
    solver.solve();

    let found = &solver.solution;
    let is_unbounded =
        matches!(found.status, SolverStatus::DualInfeasible | SolverStatus::AlmostDualInfeasible);
    if is_unbounded
        && problem.variables.iter().any(|variable| (variable.upper - variable.lower).is_infinite())
    {
        return Err(Failure::Unbounded);
    }
    let usable = |&beta: &f64| if beta.is_finite() && !is_unbounded { beta } else { 0.0 };
    let mut beta: Vec<f64> = found.x.iter().map(usable).collect();
    constraints.move_onto_active_bounds(found, &mut beta);
    Ok(Start::in_float64(Point::at(beta), found.iterations.into()))
}

fn check_convex(kernel: &[f64], size: usize) -> Result<()> {
    // The ridge forgives a matrix that was rounded to float32 before it came here.
    let trace: f64 = (0..size).map(|at| kernel[at * size + at].abs()).sum();
    let ridge = 1e-7 * trace + f64::MIN_POSITIVE;
    let entry =
        |row: usize, column: usize| kernel[row * size + column] + if row == column { ridge } else { 0.0 };
    if Cholesky::new(size, entry).is_some() {
        return Ok(());
    }
    Err(Error::Unsolvable(
        "the kernel matrix is not positive semi-definite, which the clarabel solver needs; use the decomposition solver".into(),
    ))
}

fn settings(limits: Limits<'_>) -> DefaultSettings<f64> {
    let accuracy = (limits.tol * 1e-6).clamp(1e-12, 1e-9);
    DefaultSettings {
        verbose: false,
        max_iter: limits.max_iterations.min(200) as u32,
        tol_gap_abs: accuracy,
        tol_gap_rel: accuracy,
        tol_feas: accuracy,
        direct_solve_method: "faer".into(),
        max_threads: crate::threads::available() as u32,
        ..DefaultSettings::default()
    }
}

fn upper_triangle(kernel: Vec<f64>, size: usize) -> CscMatrix {
    let column_starts = (0..=size).map(|column| column * (column + 1) / 2).collect();
    let rows = (0..size).flat_map(|column| 0..=column).collect();
    let values = (0..size).flat_map(|column| &kernel[column * size..][..=column]).copied().collect();
    CscMatrix::new(size, size, column_starts, rows, values)
}

/// Clarabel's `Aβ + s = b`. The first rows have `s = 0`, and hold the groups' sums and the fixed variables. The
/// others have `s ≥ 0`, and hold a finite bound each.
#[derive(Default)]
struct Constraints {
    entries: Vec<Entry>,
    right_sides: Vec<f64>,
    n_equalities: usize,
}

/// A non-zero of `A`.
struct Entry {
    constraint: usize,
    variable: usize,
    sign: f64,
}

impl Constraints {
    fn new(problem: &Problem) -> Self {
        let variables = || problem.variables.iter().enumerate();
        let mut constraints = Self::default();
        for (group, sum) in (0..).zip(problem.group_sums) {
            let members = variables().filter(|(_, variable)| variable.group == group);
            constraints.push(members.map(|(at, _)| at), 1.0, sum);
        }
        for (at, _) in variables().filter(|(_, variable)| variable.lower == variable.upper) {
            constraints.push([at], 1.0, 0.0);
        }
        constraints.n_equalities = constraints.right_sides.len();
        for (at, variable) in variables().filter(|(_, variable)| variable.lower < variable.upper) {
            constraints.push([at], 1.0, variable.upper);
            constraints.push([at], -1.0, -variable.lower);
        }
        constraints
    }

    /// Adds a constraint on `sign × Σ β` over these variables, unless there are none or its right side is infinite.
    fn push(&mut self, variables: impl IntoIterator<Item = usize>, sign: f64, right_side: f64) {
        let mut variables = variables.into_iter().peekable();
        if variables.peek().is_none() || !right_side.is_finite() {
            return;
        }
        let constraint = self.right_sides.len();
        self.entries.extend(variables.map(|variable| Entry { constraint, variable, sign }));
        self.right_sides.push(right_side);
    }

    fn matrix(&self, n_variables: usize) -> CscMatrix {
        let rows = self.entries.iter().map(|entry| entry.constraint).collect();
        let columns = self.entries.iter().map(|entry| entry.variable).collect();
        let values = self.entries.iter().map(|entry| entry.sign).collect();
        CscMatrix::new_from_triplets(self.right_sides.len(), n_variables, rows, columns, values)
    }

    fn cones(&self) -> [SupportedConeT<f64>; 2] {
        let n_inequalities = self.right_sides.len() - self.n_equalities;
        [SupportedConeT::ZeroConeT(self.n_equalities), SupportedConeT::NonnegativeConeT(n_inequalities)]
    }

    /// An interior point never reaches a bound. A bound is taken as active if its slack `s` is small beside both
    /// its multiplier `z` and the largest variable.
    fn move_onto_active_bounds(&self, found: &DefaultSolution<f64>, beta: &mut [f64]) {
        let largest = beta.iter().fold(0.0, |largest, beta| beta.abs().max(largest));
        for entry in self.entries.iter().filter(|entry| entry.constraint >= self.n_equalities) {
            if found.s[entry.constraint] < (found.z[entry.constraint] * largest).min(1e-4 * largest) {
                beta[entry.variable] = entry.sign * self.right_sides[entry.constraint];
            }
        }
    }
}
