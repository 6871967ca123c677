//! The whole QP at once, by Clarabel.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultInfo, DefaultSettings, DefaultSolver, IPSolver, SolverStatus, SupportedConeT};

use super::decomposition::inseparable;
use super::{Limits, Point, Problem};
use crate::error::{Error, Result};
use crate::matrix::KernelMatrix;
use crate::numeric::linalg::Cholesky;
use crate::numeric::simd::Values;

/// Time is cubic, and at this size an iteration takes about a second.
const MAX_VARIABLES: usize = 4000;

pub fn check_size(n_variables: usize) -> Result<()> {
    if n_variables <= MAX_VARIABLES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "the clarabel solver takes at most {MAX_VARIABLES} variables, and this problem has {n_variables}; use the decomposition solver"
    )))
}

/// Clarabel's optimum, with the variables whose bounds are active moved onto them, and its iterations.
pub fn approach(
    problem: &Problem,
    matrix: &mut dyn KernelMatrix,
    limits: Limits<'_>,
) -> Result<(Point, u64)> {
    let size = problem.variables.len();
    let samples: Vec<u32> = problem.variables.iter().map(|variable| variable.sample).collect();
    let mut kernel = vec![0.0; size * size];
    matrix.block(&samples, Values::Double(&mut kernel), size)?;
    // The ridge forgives a matrix that was rounded to float32 before it came here.
    let ridge = 1e-7 * (0..size).map(|at| kernel[at * size + at].abs()).sum::<f64>() + f64::MIN_POSITIVE;
    if Cholesky::new(size, |row, column| {
        kernel[row * size + column] + if row == column { ridge } else { 0.0 }
    })
    .is_none()
    {
        let cause = "the kernel matrix is not positive semi-definite, which the clarabel solver needs; use the decomposition solver";
        return Err(Error::Unsolvable(cause.into()));
    }

    let constraints = Constraints::new(problem);
    let linear: Vec<f64> = problem.variables.iter().map(|variable| variable.linear).collect();
    let accuracy = (limits.tol * 1e-6).clamp(1e-12, 1e-9);
    let settings = DefaultSettings {
        verbose: false,
        max_iter: limits.max_iterations.min(200) as u32,
        tol_gap_abs: accuracy,
        tol_gap_rel: accuracy,
        tol_feas: accuracy,
        direct_solve_method: "faer".into(),
        max_threads: crate::threads::available() as u32,
        ..DefaultSettings::default()
    };
    let (rows, cones) = constraints.matrix(size);
    let mut solver = DefaultSolver::new(
        &upper_triangle(kernel, size),
        &linear,
        &rows,
        &constraints.limits,
        &cones,
        settings,
    )
    .map_err(|cause| Error::Unsolvable(format!("the clarabel solver refused the problem: {cause}")))?;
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
        return Err(inseparable());
    }
    let mut values: Vec<f64> =
        found.x.iter().map(|&value| if value.is_finite() && !is_unbounded { value } else { 0.0 }).collect();
    let scale = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for &(row, at, sign) in constraints.entries.iter().filter(|entry| entry.0 >= constraints.n_equalities) {
        if found.s[row] < (found.z[row] * scale).min(1e-4 * scale) {
            values[at] = sign * constraints.limits[row];
        }
    }
    Ok((Point::at(values), found.iterations.into()))
}

fn upper_triangle(kernel: Vec<f64>, size: usize) -> CscMatrix {
    let starts = (0..=size).map(|column| column * (column + 1) / 2).collect();
    let values = (0..size).flat_map(|column| &kernel[column * size..][..=column]).copied().collect();
    CscMatrix::new(size, size, starts, (0..size).flat_map(|column| 0..=column).collect(), values)
}

/// The groups' sums and the fixed variables as equalities, then each finite bound as an inequality.
#[derive(Default)]
struct Constraints {
    /// Row, variable and coefficient.
    entries: Vec<(usize, usize, f64)>,
    limits: Vec<f64>,
    n_equalities: usize,
}

impl Constraints {
    fn new(problem: &Problem) -> Self {
        let (mut all, variables) = (Self::default(), problem.variables.iter().enumerate());
        for (group, sum) in (0..).zip(problem.sums) {
            all.push(
                variables.clone().filter(|(_, variable)| variable.group == group).map(|(at, _)| at),
                1.0,
                sum,
            );
        }
        variables
            .clone()
            .filter(|(_, variable)| variable.lower == variable.upper)
            .for_each(|(at, _)| all.push([at], 1.0, 0.0));
        all.n_equalities = all.limits.len();
        for (at, variable) in variables.filter(|(_, variable)| variable.lower < variable.upper) {
            all.push([at], 1.0, variable.upper);
            all.push([at], -1.0, -variable.lower);
        }
        all
    }

    fn push(&mut self, variables: impl IntoIterator<Item = usize>, sign: f64, limit: f64) {
        let (row, before) = (self.limits.len(), self.entries.len());
        self.entries.extend(variables.into_iter().filter(|_| limit.is_finite()).map(|at| (row, at, sign)));
        self.limits.extend((self.entries.len() > before).then_some(limit));
    }

    fn matrix(&self, size: usize) -> (CscMatrix, [SupportedConeT<f64>; 2]) {
        let (rows, columns, values) = self.entries.iter().copied().collect();
        let cones = [
            SupportedConeT::ZeroConeT(self.n_equalities),
            SupportedConeT::NonnegativeConeT(self.limits.len() - self.n_equalities),
        ];
        (CscMatrix::new_from_triplets(self.limits.len(), size, rows, columns, values), cones)
    }
}
