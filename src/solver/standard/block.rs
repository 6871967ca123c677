//! The QP of a working set, laid out for SIMD.

use crate::numeric::simd::{Aligned, Real, vectorised};
use crate::solver::problem::Variable;

/// Every [`Aligned`] buffer has an entry for each variable, and then padding up to a whole cache line.
///
/// A variable is *present* once it has its row of the kernel matrix. Until then it cannot move, but its gradient is kept.
pub struct Block<'a, T> {
    pub variables: &'a [Variable],
    pub beta: Vec<f64>,
    /// They are padded like the buffers, or empty.
    kernel_rows: Vec<&'a [T]>,
    pub diagonal: Aligned<T>,
    /// The gradient, less a constant for each group.
    pub gradient: Aligned<T>,
    /// For each group, zero for its variables in `I_up`, and otherwise +∞. Adding it hides the others from a minimum.
    pub up_masks: [Aligned<T>; 2],
    /// For each group, zero for its variables in `I_low`, and otherwise -∞.
    pub low_masks: [Aligned<T>; 2],
    /// 0, 1, 2, …, so that a SIMD search can carry each lane's best index along with its best value.
    pub indices: Aligned<T>,
}

impl<'a, T: Real> Block<'a, T> {
    /// No variable is present yet.
    pub fn new(variables: &'a [Variable], beta: Vec<f64>, gradient: Aligned<T>) -> Self {
        let size = variables.len();
        let filled = |value: T| Aligned::collect(std::iter::repeat_n(value, size), value);
        Self {
            variables,
            beta,
            kernel_rows: vec![&[]; size],
            diagonal: Aligned::zeros(size),
            gradient,
            up_masks: [filled(T::infinity()), filled(T::infinity())],
            low_masks: [filled(T::neg_infinity()), filled(T::neg_infinity())],
            indices: Aligned::collect((0..size).map(|at| T::of(at as f64)), T::zero()),
        }
    }

    /// Makes these variables present. `kernel_rows` has one after another, each as long as the buffers.
    pub fn add_rows(&mut self, variables: impl Iterator<Item = usize>, kernel_rows: &'a [T]) {
        for (at, row) in variables.zip(kernel_rows.chunks_exact(self.gradient.len())) {
            self.kernel_rows[at] = row;
            self.diagonal[at] = row[at];
            self.set_beta(at, self.beta[at]);
        }
    }

    #[inline(always)]
    pub fn is_present(&self, at: usize) -> bool {
        !self.kernel_rows[at].is_empty()
    }

    pub fn first_present(&self) -> Option<usize> {
        (0..self.beta.len()).find(|&at| self.is_present(at))
    }

    /// Sets a variable and its masks. The caller must update the gradient.
    #[inline(always)]
    pub fn set_beta(&mut self, at: usize, beta: f64) {
        let Variable { group, lower, upper, .. } = self.variables[at];
        let group = usize::from(group & 1);
        self.beta[at] = beta;
        self.up_masks[group][at] = if beta < upper { T::zero() } else { T::infinity() };
        self.low_masks[group][at] = if beta > lower { T::zero() } else { T::neg_infinity() };
    }

    #[inline(always)]
    pub fn kernel_row(&self, at: usize) -> &'a [T] {
        &self.kernel_rows[at][..self.gradient.len()]
    }

    pub fn free_variables(&self) -> Vec<usize> {
        (0..self.beta.len())
            .filter(|&at| self.is_present(at) && self.variables[at].is_free(self.beta[at]))
            .collect()
    }

    /// `gradient += K Δβ`
    pub fn update_gradient(&mut self, changes: &[(usize, f64)]) {
        let effects = self.effects(changes);
        self.gradient.iter_mut().zip(effects).for_each(|(gradient, effect)| *gradient += T::of(effect));
    }

    /// `K Δβ`, summed in float64.
    pub fn effects(&self, changes: &[(usize, f64)]) -> Vec<f64> {
        let mut effects = vec![0.0; self.gradient.len()];
        vectorised(
            #[inline(always)]
            || {
                for &(at, change) in changes {
                    for (effect, value) in effects.iter_mut().zip(self.kernel_row(at)) {
                        *effect += change * value.wide();
                    }
                }
            },
        );
        effects
    }
}
