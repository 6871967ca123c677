//! What Newton's method needs to know of a proximal problem.

use crate::matrix::LinearFeatures;
use crate::numeric::simd::{sum_over, vectorised};

/// A direction in which a sample's variables are free to move. Each adds a row times itself to the Hessian.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Freedom {
    /// The variable, or in the joint problem the sample's place.
    pub at: u32,
    pub sample: u32,
    /// The variable's group, or the two classes that value moves between.
    pub sides: [u16; 2],
}

/// The smooth dual of a problem plus `|β - centre|² / 2σ`, at some values of its unknowns.
pub trait Proximal {
    fn features(&self) -> &dyn LinearFeatures;

    fn n_variables(&self) -> usize;

    fn sigma(&self) -> f64;

    /// The change of slope that takes a typical variable across its whole range.
    fn band(&self) -> f64;

    /// Minus the gradient.
    fn descent(&self) -> Vec<f64>;

    /// The diagonal that the Hessian has where nothing is free.
    fn own_curvature(&self) -> Vec<f64>;

    /// In ascending order.
    fn freedoms(&self) -> Vec<Freedom>;

    /// Visits the non-zeros of a freedom's row. The preconditioner is their only use, so near values will do.
    fn for_each(&self, freedom: Freedom, visit: impl FnMut(usize, f64));

    /// The freedoms' part of the Hessian, without `σ`, times a vector.
    fn curve(&self, freedoms: &[Freedom], vector: &[f64]) -> Vec<f64>;

    /// Goes to about the minimum along a direction, and returns the largest change of a slope.
    fn advance(&mut self, direction: &[f64]) -> f64;

    /// How far the values are from meeting the original problem's conditions.
    fn violation(&self) -> f64;

    /// Moves the centre to the values, and raises `σ` by this factor.
    fn recentre(&mut self, growth: f64);

    /// Brings back any variables that were set aside.
    fn restore(&mut self) {}

    /// Puts the values back at the centre.
    fn retreat(&mut self);
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorised(
        #[inline(always)]
        || sum_over(a, b, |a, b| a * b),
    )
}

pub fn add(to: &mut [f64], factor: f64, from: &[f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
}

pub fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |largest, value| value.abs().max(largest))
}

/// The step to about the minimum along a line, where the derivative starts at `at_start`. For a step, `rise`
/// gives how far the derivative has risen, and how fast it rises there. It is piecewise linear, so Newton's
/// method within a bracket finds its root.
pub fn step_length(at_start: f64, rise: impl Fn(f64) -> (f64, f64)) -> f64 {
    let (mut length, mut bracket) = (1.0, [0.0, f64::INFINITY]);
    for _ in 0..30 {
        let (risen, second) = rise(length);
        let first = at_start + risen;
        if first.abs() <= 0.1 * at_start.abs() || at_start == 0.0 {
            break;
        }
        bracket[usize::from(first > 0.0)] = length;
        let next = length - first / second;
        length = if bracket[0] < next && next < bracket[1] {
            next
        } else {
            ((bracket[0] + bracket[1]) / 2.0).min(2.0 * length)
        };
    }
    length
}
