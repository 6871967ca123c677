//! An active-set Newton step among a block's free variables, which ends the slow convergence of SMO at large C.
//!
//! It minimises the objective over those variables, with each group's sum held. Whenever the Newton direction meets
//! a bound, that variable is fixed there and the direction is computed again for the rest (Nocedal and Wright,
//! Numerical Optimization, 16.5). SMO steps then free the variables that should leave their bounds.
//!
//! A group's first free variable, its *pivot*, takes up what the others gain, so those others are the unknowns.
//! With `RᵀR` their Hessian and `Rᵀy` minus their gradient, the direction solves `R d = y`. Fixing a variable
//! updates `R` and `y` by Givens rotations, which stay accurate where the Hessian is nearly singular.

use std::ops::Range;

use crate::numeric::linalg::Cholesky;
use crate::numeric::simd::{Precision, sum_over, vectorised};
use crate::tuning::solver::{active_set_budget_cycles, factorisation_cycles, fixing_cycles};

/// A variable that is strictly within its bounds.
#[derive(Clone, Copy)]
pub struct FreeVariable {
    /// The index by which the caller knows it.
    pub index: usize,
    pub group: usize,
    pub gradient: f64,
    /// How far it can go each way.
    pub room_up: f64,
    pub room_down: f64,
}

pub struct NewtonStep {
    /// Each variable's index and its change, which equals its room if it ends on a bound. Empty if the step would
    /// not lower the objective.
    pub changes: Vec<(usize, f64)>,
    pub cycles: f64,
}

/// `hessian` takes two variables' indices, and was computed in this precision.
pub fn newton_step(
    mut free: Vec<FreeVariable>,
    hessian: impl Fn(usize, usize) -> f64,
    precision: Precision,
) -> NewtonStep {
    // A pivot's curvature enters all its group's entries, where a large one would drown the others.
    let curvature = |variable: &FreeVariable| hessian(variable.index, variable.index);
    free.sort_by(|a, b| a.group.cmp(&b.group).then(curvature(a).total_cmp(&curvature(b))));
    // Each unknown is a variable and its pivot, as positions in `free`.
    let mut unknowns = Vec::new();
    let mut groups = Vec::new();
    let mut pivot = 0;
    for members in free.chunk_by(|a, b| a.group == b.group) {
        let first_unknown = unknowns.len();
        unknowns.extend((pivot + 1..pivot + members.len()).map(|variable| (variable, pivot)));
        groups.push(Group { pivot, unknowns: first_unknown..unknowns.len() });
        pivot += members.len();
    }

    // The ridge covers the kernel's rounding, and turns a flat direction into a long step to a bound.
    // A negative diagonal shows that the kernel has a negative constant, whose size its rounding has too.
    let constant = free.iter().map(|variable| -curvature(variable)).fold(0.0, f64::max);
    let mut cycles = 0.0;
    let factor = [8.0, 400.0, 2e4].into_iter().find_map(|roundoffs| {
        let ridge = roundoffs * precision.roundoff() * (free.len() as f64).sqrt();
        let entry = |a: usize, b: usize| {
            let value = hessian(free[a].index, free[b].index);
            if a == b { value + ridge * (value + 2.0 * constant) + 1e-20 } else { value }
        };
        cycles += factorisation_cycles(unknowns.len());
        Cholesky::new(unknowns.len(), |row, column| {
            let (a, a_pivot) = unknowns[column];
            let (b, b_pivot) = unknowns[row];
            (entry(a, b) - entry(a, b_pivot)) - (entry(a_pivot, b) - entry(a_pivot, b_pivot))
        })
    });
    let Some(factor) = factor else { return NewtonStep { changes: Vec::new(), cycles } };

    let descent = unknowns.iter().map(|&(variable, pivot)| free[pivot].gradient - free[variable].gradient);
    let mut face = Face {
        rotated_descent: factor.solve_lower(descent.collect()),
        factor,
        variables: unknowns.iter().map(|&(variable, _)| Some(variable)).collect(),
        groups,
        changes: vec![0.0; free.len()],
    };
    vectorised(
        #[inline(always)]
        || {
            while cycles < active_set_budget_cycles(unknowns.len()) {
                cycles += fixing_cycles(unknowns.len());
                let Some(blocked) = face.advance(&free) else { break };
                face.fix(blocked);
            }
        },
    );

    let mut moved: Vec<(&FreeVariable, f64)> = free.iter().zip(face.changes).collect();
    moved.retain(|&(_, change)| change != 0.0);
    if !lowers_objective(&moved, hessian) {
        moved.clear();
    }
    NewtonStep {
        changes: moved.into_iter().map(|(variable, change)| (variable.index, change)).collect(),
        cycles,
    }
}

/// Whether `Δᵀg + ½ ΔᵀHΔ < 0`, with no ridge.
fn lowers_objective(moved: &[(&FreeVariable, f64)], hessian: impl Fn(usize, usize) -> f64) -> bool {
    let term = |&(variable, change): &(&FreeVariable, f64)| {
        let effect: f64 =
            moved.iter().map(|(other, change)| hessian(variable.index, other.index) * change).sum();
        change * (variable.gradient + effect / 2.0)
    };
    moved.iter().map(term).sum::<f64>() < 0.0
}

struct Group {
    /// A position among the free variables.
    pivot: usize,
    unknowns: Range<usize>,
}

/// What a direction ran into.
#[derive(Clone, Copy)]
enum Blocked {
    Unknown(usize),
    PivotOf(usize),
}

/// The problem among the variables that have not been fixed yet.
struct Face {
    /// `R` and `y`.
    factor: Cholesky,
    rotated_descent: Vec<f64>,
    /// Each unknown's position among the free variables, until it is fixed or becomes a pivot.
    variables: Vec<Option<usize>>,
    groups: Vec<Group>,
    /// How far each free variable has gone.
    changes: Vec<f64>,
}

impl Face {
    /// Goes along the Newton direction to its end, or else to the first bound.
    #[inline(always)]
    fn advance(&mut self, free: &[FreeVariable]) -> Option<Blocked> {
        let direction = self.direction();
        let mut moves: Vec<(Blocked, usize, f64)> = Vec::with_capacity(free.len());
        for (at, group) in self.groups.iter().enumerate() {
            for unknown in group.unknowns.clone() {
                moves.extend(
                    self.variables[unknown].map(|own| (Blocked::Unknown(unknown), own, direction[unknown])),
                );
            }
            moves.push((
                Blocked::PivotOf(at),
                group.pivot,
                -direction[group.unknowns.clone()].iter().sum::<f64>(),
            ));
        }
        let mut length = 1.0;
        let mut first_bound = None;
        for &(blocked, variable, rate) in moves.iter().filter(|&&(.., rate)| rate != 0.0) {
            let bound = if rate > 0.0 { free[variable].room_up } else { -free[variable].room_down };
            let reach = ((bound - self.changes[variable]) / rate).max(0.0);
            if reach < length {
                length = reach;
                first_bound = Some((blocked, variable, bound));
            }
        }
        moves.iter().for_each(|&(_, variable, rate)| self.changes[variable] += length * rate);
        self.rotated_descent.iter_mut().for_each(|component| *component *= 1.0 - length);
        let (blocked, variable, bound) = first_bound?;
        self.changes[variable] = bound;
        Some(blocked)
    }

    /// Solves `R d = y` by back substitution. Unknowns that are gone stay at zero.
    #[inline(always)]
    fn direction(&self) -> Vec<f64> {
        let mut direction = vec![0.0; self.variables.len()];
        for unknown in (0..direction.len()).rev().filter(|&unknown| self.variables[unknown].is_some()) {
            let row = self.factor.upper_row(unknown);
            let known = sum_over(&row[1..], &direction[unknown + 1..], |entry, component| entry * component);
            direction[unknown] = (self.rotated_descent[unknown] - known) / row[0];
        }
        direction
    }

    #[inline(always)]
    fn fix(&mut self, blocked: Blocked) {
        let leaving = match blocked {
            Blocked::Unknown(unknown) => Some(unknown),
            Blocked::PivotOf(group) => self.change_pivot(group),
        };
        if let Some(unknown) = leaving {
            self.remove(unknown);
        }
    }

    /// Makes the group's first unknown its pivot, and returns that unknown. The others now move against it, which
    /// subtracts its column of `R` from theirs. They come later, so `R` stays triangular.
    #[inline(always)]
    fn change_pivot(&mut self, group: usize) -> Option<usize> {
        let Range { start, end } = self.groups[group].unknowns;
        let (first, pivot) = (start..end).find_map(|unknown| Some((unknown, self.variables[unknown]?)))?;
        self.groups[group].pivot = pivot;
        for unknown in 0..=first {
            let row = &mut self.factor.upper_row_mut(unknown)[first - unknown..end - unknown];
            let of_pivot = row[0];
            row[1..].iter_mut().for_each(|entry| *entry -= of_pivot);
        }
        Some(first)
    }

    /// Drops an unknown's column of `R`, and rotates the rest of its row into the rows below.
    #[inline(always)]
    fn remove(&mut self, leaving: usize) {
        self.variables[leaving] = None;
        let mut spare_row = self.factor.upper_row(leaving).to_vec();
        let mut spare_descent = self.rotated_descent[leaving];
        for unknown in
            (leaving + 1..self.variables.len()).filter(|&unknown| self.variables[unknown].is_some())
        {
            let row = self.factor.upper_row_mut(unknown);
            let spare_row = &mut spare_row[unknown - leaving..];
            let length = (row[0] * row[0] + spare_row[0] * spare_row[0]).sqrt();
            let cosine = row[0] / length;
            let sine = spare_row[0] / length;
            let rotate = |kept: &mut f64, spare: &mut f64| {
                let old_kept = *kept;
                *kept = cosine * old_kept + sine * *spare;
                *spare = cosine * *spare - sine * old_kept;
            };
            for (kept, spare) in row.iter_mut().zip(spare_row) {
                rotate(kept, spare);
            }
            rotate(&mut self.rotated_descent[unknown], &mut spare_descent);
        }
    }
}
