//! What goes into a solve besides its problem, and what comes out.

use super::feasibility::nearest_feasible;
use super::optimality::Optimality;
use super::problem::Problem;
use super::status::Status;

/// Values of the variables, which need not be feasible. Each vector has an entry for each variable.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub beta: Vec<f64>,
    /// `(Kβ)ᵢ`, or NaN where it is not known. The gradient is this plus the variable's linear term.
    pub kernel_sums: Vec<f64>,
    /// A bound on the error of each kernel sum.
    pub error_bounds: Vec<f64>,
}

impl Point {
    pub fn origin(n_variables: usize) -> Self {
        let zeros = || vec![0.0; n_variables];
        Self { beta: zeros(), kernel_sums: zeros(), error_bounds: zeros() }
    }

    /// A point whose kernel sums are not known.
    pub fn at(beta: Vec<f64>) -> Self {
        Self { kernel_sums: vec![f64::NAN; beta.len()], error_bounds: vec![0.0; beta.len()], beta }
    }

    /// The same point, for use with another kernel.
    pub fn without_kernel_sums(self) -> Self {
        Self::at(self.beta)
    }

    /// The point times a positive factor. The error bounds leave out the rounding of this multiplication, because
    /// a solver allows for that in any start.
    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |numbers: &[f64]| numbers.iter().map(|number| number * factor).collect();
        Self {
            beta: scale(&self.beta),
            kernel_sums: scale(&self.kernel_sums),
            error_bounds: scale(&self.error_bounds),
        }
    }

    pub fn is_origin(&self) -> bool {
        self.beta.iter().all(|&beta| beta == 0.0)
    }

    /// A `β` near this one that is feasible in `problem`.
    pub fn feasible_beta(&self, problem: &Problem) -> Vec<f64> {
        nearest_feasible(problem, &self.beta, |at| self.kernel_sums[at] + problem.variables[at].linear)
    }
}

/// Where the decomposition loop starts.
pub struct Start {
    pub point: Point,
    /// The iterations that another method spent on getting there.
    pub iterations: u64,
    /// Whether the point is so close to the optimum that float32 would only disturb it.
    pub needs_float64: bool,
}

impl Start {
    pub fn new(point: Point, iterations: u64) -> Self {
        Self { point, iterations, needs_float64: false }
    }

    pub fn in_float64(point: Point, iterations: u64) -> Self {
        Self { point, iterations, needs_float64: true }
    }
}

#[derive(Clone, Debug)]
pub struct Solution {
    pub point: Point,
    pub optimality: Optimality,
    pub status: Status,
    /// The KKT gap of the coefficients as the model will hold them.
    pub kkt_gap: f64,
    pub stats: SolverStats,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SolverStats {
    pub iterations: u64,
    pub rounds: u64,
    /// The most shards that held the gradient at once.
    pub shards: usize,
    /// The seconds in which one thread worked, and no other thread or device.
    pub serial_seconds: f64,
    /// Whether the certificate found a kernel sum outside its error bound, and so computed them all again.
    pub found_bound_broken: bool,
}

impl SolverStats {
    /// Adds the statistics of an earlier solve, whose iterations this one's count started from.
    pub fn include(&mut self, earlier: &Self) {
        self.rounds += earlier.rounds;
        self.shards = self.shards.max(earlier.shards);
        self.serial_seconds += earlier.serial_seconds;
        self.found_bound_broken |= earlier.found_bound_broken;
    }
}
