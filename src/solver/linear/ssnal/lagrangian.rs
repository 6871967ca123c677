//! What the outer loop and Newton's method need from an augmented Lagrangian.

use crate::data::Row;
use crate::matrix::LinearFeatures;

/// A direction in which a sample's variables are free to move. Each adds `σ a aᵀ` to the Hessian, where `a` is its
/// constraint row over the primal unknowns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FreeDirection {
    /// The variable, or in Crammer and Singer's problem the row.
    pub index: u32,
    pub sample: u32,
    /// The variable's group and a zero, or the two classes that the direction moves between.
    pub groups: [u16; 2],
}

/// One subproblem, at some values of its primal unknowns.
pub trait AugmentedLagrangian {
    fn features(&self) -> &dyn LinearFeatures;

    /// The number of dual variables.
    fn n_variables(&self) -> usize;

    fn sigma(&self) -> f64;

    /// The change of a reduced gradient that takes a typical variable across its whole range.
    fn smoothing_width(&self) -> f64;

    fn negative_gradient(&self) -> Vec<f64>;

    /// The Hessian where no variable is free, which is diagonal.
    fn base_diagonal(&self) -> Vec<f64>;

    /// The free directions, ascending.
    fn free_directions(&self) -> Vec<FreeDirection>;

    /// Visits the non-zeros of a direction's `a`, given its sample's row. Only the preconditioner uses them, so near values will do.
    fn for_each_entry(&self, direction: FreeDirection, row: Row<'_>, visit: impl FnMut(usize, f64));

    /// `Σ a aᵀ vector` over these directions.
    fn hessian_product(&self, directions: &[FreeDirection], vector: &[f64]) -> Vec<f64>;

    /// Goes to about the minimum along a direction, and returns the largest change of a reduced gradient.
    fn advance(&mut self, direction: &[f64]) -> f64;

    /// `max |β - centre| / σ`, which bounds the violation of the original problem's KKT conditions.
    fn violation(&self) -> f64;

    /// Starts the next subproblem: moves the centre to `β`, and multiplies `σ` by this factor.
    fn recentre(&mut self, sigma_factor: f64);

    /// Brings back any variables that were shrunk.
    fn unshrink(&mut self) {}

    /// Puts `β` back at the centre, which is the solution of the last subproblem.
    fn roll_back(&mut self);
}

/// What a line search learns at one step length.
pub struct LineProbe {
    /// The derivative along the line, less its value at the start.
    pub derivative_change: f64,
    pub curvature: f64,
}

/// The step length to about the minimum along a line. The derivative is piecewise linear and rising, so Newton's
/// method within a bracket finds its root.
pub fn line_search(initial_derivative: f64, probe: impl Fn(f64) -> LineProbe) -> f64 {
    const MAX_PROBES: usize = 30;
    let mut length = 1.0;
    let mut shortest = 0.0;
    let mut longest = f64::INFINITY;
    for _ in 0..MAX_PROBES {
        let LineProbe { derivative_change, curvature } = probe(length);
        let derivative = initial_derivative + derivative_change;
        if derivative.abs() <= 0.1 * initial_derivative.abs() || initial_derivative == 0.0 {
            break;
        }
        if derivative > 0.0 {
            longest = length;
        } else {
            shortest = length;
        }
        let newton = length - derivative / curvature;
        let bisection = ((shortest + longest) / 2.0).min(2.0 * length);
        length = if shortest < newton && newton < longest { newton } else { bisection };
    }
    length
}
