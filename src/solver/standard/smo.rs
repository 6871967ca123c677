//! Sequential minimal optimisation with LIBSVM's second-order pair selection (Fan, Chen and Lin, 2005).
//!
//! A step raises `βᵢ` and lowers `βⱼ` by the same amount, within one group:
//!
//! ```text
//! i = argmin over I_up of g
//! j = argmax over I_low of (gⱼ - gᵢ)² / aᵢⱼ    where gⱼ > gᵢ, and aᵢⱼ = Kᵢᵢ + Kⱼⱼ - 2 Kᵢⱼ
//! step = min((gⱼ - gᵢ) / aᵢⱼ, upperᵢ - βᵢ, βⱼ - lowerⱼ)
//! ```
//!
//! That takes two branch-free passes over the block. The one that finds `i` also adds the last step to the gradient.

use pulp::{Simd, WithSimd};

use super::block::Block;
use crate::numeric::simd::{Pack, Precision, Real, arch};

/// With two groups, each takes this many steps before the other has its turn.
const STEPS_PER_TURN: u64 = 16;
/// A step that leaves less than this share of itself to a bound ends on that bound. Such a sliver is rounding, and
/// would make a support vector of nothing.
const SLIVER: f64 = 1e-13;

/// The settings for one block.
#[derive(Clone, Copy)]
pub struct Smo<T> {
    goal: T,
    n_groups: usize,
    /// Whether the rounding of each new `β` moves the gradient enough that it must be accounted for.
    tracks_rounding: bool,
}

/// `βᵢ` has risen and `βⱼ` has fallen by `length`.
#[derive(Clone, Copy)]
struct Step<T> {
    i: usize,
    j: usize,
    length: T,
}

impl<T: Real> Smo<T> {
    /// Steps end once each group's gap is at most `goal`.
    pub fn new(block: &Block<'_, T>, goal: f64) -> Self {
        Self {
            goal: T::of(goal),
            n_groups: if block.variables.iter().any(|variable| variable.group == 1) { 2 } else { 1 },
            tracks_rounding: T::PRECISION == Precision::Double && effect_of_rounding(block) > goal / 100.0,
        }
    }

    /// Returns the steps taken, which are fewer than `max_steps` if the goal is reached.
    pub fn take_steps(self, block: &mut Block<'_, T>, max_steps: u64) -> u64 {
        arch().dispatch(SmoLoop { smo: self, block, max_steps })
    }

    /// Takes steps within one group, and returns how many.
    #[inline(always)]
    fn take_turn<S: Simd>(self, simd: S, block: &mut Block<'_, T>, group: usize, max_steps: u64) -> u64 {
        let Some(any) = block.first_present() else { return 0 };
        let mut last_step = Step { i: any, j: any, length: T::zero() };
        let mut n_steps = 0;
        loop {
            let (i, min_up) = update_gradient_and_select_i(simd, block, group, last_step);
            if n_steps == max_steps || !min_up.is_finite() {
                return n_steps;
            }
            let (j, gap) = select_j(simd, block, group, i, min_up);
            if gap <= self.goal || i == j || !block.is_present(j) {
                return n_steps;
            }
            let old_beta_i = block.beta[i];
            let old_beta_j = block.beta[j];
            last_step = move_pair(block, i, j);
            if self.tracks_rounding {
                let rise = block.beta[i] - old_beta_i;
                let fall = old_beta_j - block.beta[j];
                if rise == 0.0 && fall == 0.0 {
                    return n_steps;
                }
                let length = last_step.length.wide();
                block.update_gradient(&[(i, rise - length), (j, length - fall)]);
            }
            n_steps += 1;
        }
    }
}

/// The most that rounding one `β` to float64 can move a gradient: `u × max |βⱼ| √Kⱼⱼ × max √Kᵢᵢ`.
fn effect_of_rounding<T: Real>(block: &Block<'_, T>) -> f64 {
    let scales = || block.diagonal.iter().map(|value| value.wide().abs().sqrt());
    let largest_term = scales().zip(&block.beta).map(|(scale, beta)| scale * beta.abs()).fold(0.0, f64::max);
    Precision::Double.roundoff() * largest_term * scales().fold(0.0, f64::max)
}

/// The loop of [`Smo::take_steps`], as pulp compiles it for each instruction set.
struct SmoLoop<'b, 'a, T> {
    smo: Smo<T>,
    block: &'b mut Block<'a, T>,
    max_steps: u64,
}

impl<T: Real> WithSimd for SmoLoop<'_, '_, T> {
    type Output = u64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> u64 {
        let Self { smo, block, max_steps } = self;
        let mut n_steps = 0;
        let mut group = 0;
        // The groups that have met the goal since any step of another group.
        let mut n_solved_groups = 0;
        while n_solved_groups < smo.n_groups && n_steps < max_steps {
            let steps_left = max_steps - n_steps;
            let allowed = if smo.n_groups == 1 { steps_left } else { steps_left.min(STEPS_PER_TURN) };
            let taken = smo.take_turn(simd, block, group, allowed);
            n_steps += taken;
            n_solved_groups = if taken == 0 { n_solved_groups + 1 } else { usize::from(taken < allowed) };
            group = (group + 1) % smo.n_groups;
        }
        n_steps
    }
}

/// Adds `length × (Kᵢ - Kⱼ)` to the gradient. Returns the group's next `i`, and its gradient.
#[inline(always)]
fn update_gradient_and_select_i<S: Simd, T: Real>(
    simd: S,
    block: &mut Block<'_, T>,
    group: usize,
    step: Step<T>,
) -> (usize, T) {
    let registers = Pack::<S, T>::view;
    let length = Pack::splat(simd, step.length);
    let zero = length.constant(0.0);
    let kernel_rows = registers(block.kernel_row(step.i)).iter().zip(registers(block.kernel_row(step.j)));
    let masks_and_indices = registers(&block.up_masks[group]).iter().zip(registers(&block.indices));
    let gradients = Pack::<S, T>::view_mut(&mut block.gradient).iter_mut();
    let mut best = ArgMax::new(simd);
    for ((gradient, (&k_i, &k_j)), (&up_mask, &index)) in gradients.zip(kernel_rows).zip(masks_and_indices) {
        let updated =
            (Pack::new(simd, k_i) - Pack::new(simd, k_j)).mul_add(length, Pack::new(simd, *gradient));
        *gradient = updated.raw;
        best.offer(zero - (updated + Pack::new(simd, up_mask)), Pack::new(simd, index));
    }
    let (i, negated_gradient) = best.result();
    (i, -negated_gradient)
}

/// Returns the `j` that lowers the objective most together with `i`, and the group's gap.
#[inline(always)]
fn select_j<S: Simd, T: Real>(
    simd: S,
    block: &Block<'_, T>,
    group: usize,
    i: usize,
    gradient_i: T,
) -> (usize, T) {
    let registers = Pack::<S, T>::view;
    let gradient_i = Pack::splat(simd, gradient_i);
    let k_ii = Pack::splat(simd, block.diagonal[i]);
    let least_curvature = Pack::splat(simd, least_curvature(block, i));
    let zero = k_ii.constant(0.0);
    let gradients_and_masks = registers(&block.gradient).iter().zip(registers(&block.low_masks[group]));
    let kernel_values = registers(&block.diagonal).iter().zip(registers(block.kernel_row(i)));
    let mut best = ArgMax::new(simd);
    let mut gap = zero;
    for (((&gradient_j, &low_mask), (&k_jj, &k_ij)), &index) in
        gradients_and_masks.zip(kernel_values).zip(registers(&block.indices))
    {
        let violation = (Pack::new(simd, gradient_j) - gradient_i + Pack::new(simd, low_mask)).max(zero);
        let curvature = Pack::new(simd, k_ij).mul_add(zero.constant(-2.0), k_ii + Pack::new(simd, k_jj));
        gap = gap.max(violation);
        // A division would take most of this loop's time, and a nearly best pair is as good.
        let mut reciprocal = curvature.max(least_curvature);
        for lane in reciprocal.lanes() {
            *lane = lane.rough_reciprocal();
        }
        best.offer(violation * violation * reciprocal, Pack::new(simd, index));
    }
    let (j, _) = best.result();
    (j, gap.largest())
}

/// LIBSVM's `τ`. A curvature below it is rounding, or the kernel is indefinite.
#[inline(always)]
fn least_curvature<T: Real>(block: &Block<'_, T>, i: usize) -> T {
    block.diagonal[i].abs() * T::epsilon() + T::of(1e-20)
}

/// Moves a pair to its optimum. The gradient is left for the next pass to update.
#[inline(always)]
fn move_pair<T: Real>(block: &mut Block<'_, T>, i: usize, j: usize) -> Step<T> {
    let curvature = block.diagonal[i] + block.diagonal[j] - T::of(2.0) * block.kernel_row(i)[j];
    let unclipped = (block.gradient[j] - block.gradient[i]) / curvature.max(least_curvature(block, i));
    let upper = block.variables[i].upper;
    let lower = block.variables[j].lower;
    let room_up = upper - block.beta[i];
    let room_down = block.beta[j] - lower;
    let length = unclipped.wide().min(room_up).min(room_down);
    let with_sliver = length * (1.0 + SLIVER);
    block.set_beta(i, if with_sliver >= room_up { upper } else { block.beta[i] + length });
    block.set_beta(j, if with_sliver >= room_down { lower } else { block.beta[j] - length });
    Step { i, j, length: T::of(length) }
}

/// The greatest key seen in each lane, and its index.
struct ArgMax<S: Simd, T: Real> {
    simd: S,
    keys: Pack<S, T>,
    indices: Pack<S, T>,
}

impl<S: Simd, T: Real> ArgMax<S, T> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { simd, keys: Pack::splat(simd, T::neg_infinity()), indices: Pack::splat(simd, T::zero()) }
    }

    /// Of equal keys the last wins, at any SIMD width.
    #[inline(always)]
    fn offer(&mut self, keys: Pack<S, T>, indices: Pack<S, T>) {
        self.indices = keys.if_less(self.keys, self.indices, indices);
        self.keys = self.keys.max(keys);
    }

    /// The index of the greatest key in any lane, and that key.
    #[inline(always)]
    fn result(&self) -> (usize, T) {
        let greatest = self.keys.largest();
        let zero = self.keys.constant(0.0);
        let index = self.keys.if_less(Pack::splat(self.simd, greatest), zero, self.indices).largest();
        (index.wide() as u32 as usize, greatest)
    }
}
