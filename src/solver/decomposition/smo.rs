//! Solves one block by sequential minimal optimisation, with second-order pair selection
//! (Fan, Chen and Lin, 2005), in two branch-free passes a step.

use pulp::{Simd, WithSimd};

use super::newton;
use crate::numeric::simd::{Aligned, Pack, Precision, Real, vectorised};
use crate::solver::{Variable, active_set};

/// The QP of a working set.
pub struct Block<'a, T> {
    pub variables: &'a [Variable],
    pub values: Vec<f64>,
    /// Rows are as far apart as the other buffers are long.
    pub kernel: &'a [T],
    /// Less a constant for each group, so that float32 spends its digits on the differences.
    pub gradient: Aligned<T>,
    diagonal: Aligned<T>,
    /// Per group: zero for a member that can rise (or fall), and otherwise an infinity that rules it out.
    rise: [Aligned<T>; 2],
    fall: [Aligned<T>; 2],
    positions: Aligned<T>,
}

#[derive(Default)]
pub struct Outcome {
    pub steps: u64,
    pub newton_steps: u64,
}

/// With two groups, each takes this many steps before the other has its turn.
const TURN: u64 = 16;

impl<'a, T: Real> Block<'a, T> {
    pub fn new(variables: &'a [Variable], values: Vec<f64>, gradient: Aligned<T>, kernel: &'a [T]) -> Self {
        let (size, stride) = (variables.len(), gradient.len());
        let filled = |value: T| Aligned::collect(std::iter::repeat_n(value, size), value);
        let mut block = Self {
            variables,
            values,
            kernel,
            gradient,
            diagonal: Aligned::collect((0..size).map(|at| kernel[at * stride + at]), T::zero()),
            rise: [filled(T::infinity()), filled(T::infinity())],
            fall: [filled(T::neg_infinity()), filled(T::neg_infinity())],
            positions: Aligned::collect((0..size).map(|at| T::of(at as f64)), T::zero()),
        };
        (0..size).for_each(|at| block.set(at, block.values[at]));
        block
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, value: f64) {
        let Variable { group, lower, upper, .. } = self.variables[at];
        self.values[at] = value;
        self.rise[usize::from(group & 1)][at] = if value < upper { T::zero() } else { T::infinity() };
        self.fall[usize::from(group & 1)][at] = if value > lower { T::zero() } else { T::neg_infinity() };
    }

    #[inline(always)]
    pub fn row(&self, at: usize) -> &'a [T] {
        &self.kernel[at * self.gradient.len()..][..self.gradient.len()]
    }

    /// Adds the effect of these changes of the values to the gradient, summed in float64.
    pub fn follow(&mut self, changes: &[(usize, f64)]) {
        let mut effect = vec![0.0; self.gradient.len()];
        vectorised(
            #[inline(always)]
            || {
                for &(at, change) in changes {
                    effect
                        .iter_mut()
                        .zip(self.row(at))
                        .for_each(|(effect, value)| *effect += change * value.wide());
                }
                self.gradient
                    .iter_mut()
                    .zip(effect)
                    .for_each(|(gradient, effect)| *gradient += T::of(effect));
            },
        );
    }

    /// Whether rounding one value can move a gradient by a hundredth of `goal`.
    fn has_coarse_values(&self, goal: f64) -> bool {
        let scales = || self.diagonal.iter().map(|value| value.wide().abs().sqrt());
        let largest_term =
            scales().zip(&self.values).map(|(scale, value)| scale * value.abs()).fold(0.0, f64::max);
        Precision::Double.roundoff() * largest_term * scales().fold(0.0, f64::max) > goal / 100.0
    }

    /// Takes steps until the gap is at most `goal`, or `max_steps` are taken.
    ///
    /// Among many free variables with a flat objective, pair steps crawl. Whenever they have cost as much
    /// as a Newton step would, one is taken, so that neither method can waste more than half the time.
    pub fn solve(&mut self, goal: f64, max_steps: u64) -> Outcome {
        // In processor cycles, as measured with AVX-512.
        let (mut outcome, step_cost) =
            (Outcome::default(), 200.0 + 0.16 * (self.gradient.len() * size_of::<T>()) as f64);
        let (groups, mut credit) =
            (1 + usize::from(self.variables.iter().any(|variable| variable.group == 1)), 0.0);
        let mut burst = 2 * self.variables.len() as u64;
        let is_coarse = T::PRECISION == Precision::Double && self.has_coarse_values(goal);
        while outcome.steps < max_steps {
            let allowed = burst.min(max_steps - outcome.steps);
            let steps = pulp::Arch::new().dispatch(Steps {
                block: self,
                groups,
                goal: T::of(goal),
                allowed,
                is_coarse,
            });
            outcome.steps += steps;
            credit += steps as f64 * step_cost;
            if steps < allowed || outcome.steps == max_steps {
                break;
            }
            let free: Vec<usize> =
                (0..self.values.len()).filter(|&at| self.variables[at].is_free(self.values[at])).collect();
            if credit > active_set::cost(free.len()) {
                credit -= newton::step(self, &free);
                outcome.newton_steps += 1;
            }
            burst = ((active_set::cost(free.len()) / step_cost) as u64)
                .clamp(32, 32 + 2 * self.variables.len() as u64);
        }
        outcome
    }

    /// Adds `step` times the difference of two rows to the gradient, and finds the group's best variable to raise.
    #[inline(always)]
    fn update<S: Simd>(&mut self, simd: S, group: usize, (up, down, step): (usize, usize, T)) -> (usize, T) {
        let (view, step) = (Pack::<S, T>::view, Pack::splat(simd, step));
        let rows = view(self.row(up)).iter().zip(view(self.row(down)));
        let candidates = view(&self.rise[group]).iter().zip(view(&self.positions));
        let mut best = Best::new(simd);
        for ((gradient, (&up, &down)), (&rise, &position)) in
            Pack::<S, T>::view_mut(&mut self.gradient).iter_mut().zip(rows).zip(candidates)
        {
            let updated =
                (Pack::new(simd, up) - Pack::new(simd, down)).mul_add(step, Pack::new(simd, *gradient));
            *gradient = updated.raw;
            best.offer(step.constant(0.0) - (updated + Pack::new(simd, rise)), Pack::new(simd, position));
        }
        let (up, negated) = best.winner();
        (up, -negated)
    }

    /// The variable whose fall, as `up` rises, lowers the objective most; and the group's gap.
    #[inline(always)]
    fn partner<S: Simd>(&self, simd: S, group: usize, up: usize, lowest: T) -> (usize, T) {
        let view = Pack::<S, T>::view;
        let (lowest, own, floor) = (
            Pack::splat(simd, lowest),
            Pack::splat(simd, self.diagonal[up]),
            Pack::splat(simd, self.flattest(up)),
        );
        let (mut best, mut gap, zero) = (Best::new(simd), lowest.constant(0.0), lowest.constant(0.0));
        let slopes = view(&self.gradient).iter().zip(view(&self.fall[group]));
        let curvatures = view(&self.diagonal).iter().zip(view(self.row(up)));
        for (((&gradient, &fall), (&diagonal, &cross)), &position) in
            slopes.zip(curvatures).zip(view(&self.positions))
        {
            let slope = (Pack::new(simd, gradient) - lowest + Pack::new(simd, fall)).max(zero);
            let curvature = Pack::new(simd, cross)
                .mul_add(zero.constant(-2.0), own + Pack::new(simd, diagonal))
                .max(floor);
            gap = gap.max(slope);
            best.offer(slope * slope / curvature, Pack::new(simd, position));
        }
        (best.winner().0, gap.largest())
    }

    /// Curvature below this is rounding, or the kernel is indefinite.
    #[inline(always)]
    fn flattest(&self, at: usize) -> T {
        self.diagonal[at].abs() * T::epsilon() + T::of(1e-20)
    }

    /// Moves a pair to its optimum, and returns how far.
    #[inline(always)]
    fn step(&mut self, up: usize, down: usize) -> T {
        let curvature = (self.diagonal[up] + self.diagonal[down] - T::of(2.0) * self.row(up)[down])
            .max(self.flattest(up));
        let (upper, lower) = (self.variables[up].upper, self.variables[down].lower);
        let (room_up, room_down) = (upper - self.values[up], self.values[down] - lower);
        let step = ((self.gradient[down] - self.gradient[up]) / curvature).wide().min(room_up).min(room_down);
        // A sliver of room that is left only by rounding would make a support vector of nothing.
        let reach = step * (1.0 + 1e-13);
        self.set(up, if reach >= room_up { upper } else { self.values[up] + step });
        self.set(down, if reach >= room_down { lower } else { self.values[down] - step });
        T::of(step)
    }
}

struct Steps<'b, 'a, T> {
    block: &'b mut Block<'a, T>,
    groups: usize,
    goal: T,
    allowed: u64,
    /// Whether the gradient must follow the rounding of each new value too.
    is_coarse: bool,
}

impl<T: Real> WithSimd for Steps<'_, '_, T> {
    type Output = u64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> u64 {
        let Self { block, groups, goal, allowed, is_coarse } = self;
        let (mut steps, mut settled, mut group) = (0, 0, 0);
        while settled < groups && steps < allowed {
            let (first, end) = (steps, if groups == 1 { allowed } else { allowed.min(steps + TURN) });
            let mut pending = (0, 0, T::zero());
            loop {
                let (up, lowest) = block.update(simd, group, pending);
                if steps == end || !lowest.is_finite() {
                    break;
                }
                let (down, gap) = block.partner(simd, group, up, lowest);
                if gap <= goal || up == down {
                    break;
                }
                let before = [block.values[up], block.values[down]];
                let step = block.step(up, down);
                if is_coarse {
                    let rise = block.values[up] - before[0];
                    let fall = before[1] - block.values[down];
                    if rise == 0.0 && fall == 0.0 {
                        break;
                    }
                    block.follow(&[(up, rise - step.wide()), (down, step.wide() - fall)]);
                }
                pending = (up, down, step);
                steps += 1;
            }
            settled = if steps == first { settled + 1 } else { usize::from(steps < end) };
            group = (group + 1) % groups;
        }
        steps
    }
}

/// The greatest key seen in each lane, and its position.
struct Best<S: Simd, T: Real> {
    simd: S,
    key: Pack<S, T>,
    position: Pack<S, T>,
}

impl<S: Simd, T: Real> Best<S, T> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { simd, key: Pack::splat(simd, T::neg_infinity()), position: Pack::splat(simd, T::zero()) }
    }

    /// Of equal keys the last wins, at any SIMD width.
    #[inline(always)]
    fn offer(&mut self, key: Pack<S, T>, position: Pack<S, T>) {
        self.position = key.if_less(self.key, self.position, position);
        self.key = self.key.max(key);
    }

    #[inline(always)]
    fn winner(&self) -> (usize, T) {
        let key = self.key.largest();
        let position =
            self.key.if_less(Pack::splat(self.simd, key), self.key.constant(0.0), self.position).largest();
        (position.wide() as u32 as usize, key)
    }
}
