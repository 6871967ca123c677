//! The stop rule, and how good a point is.
//!
//! A point is optimal if, in each group, no variable that can rise has a lower gradient than one that can
//! fall. The KKT gap is the worst such difference (Keerthi and others, 2001), as in LIBSVM.

use std::hint::select_unpredictable as select;

use super::{Unit, Variable};

/// Nu-SVC with this margin is like a C of 100,000. A thinner one is as good as none, and chasing it would never end.
pub const THINNEST_MARGIN: f64 = 1e-5;

/// Per group, the lowest gradient of a variable that can rise, and the highest of one that can fall.
#[derive(Clone, Copy, Debug)]
pub struct Extremes {
    pub min_up: [f64; 2],
    pub max_low: [f64; 2],
}

impl Default for Extremes {
    fn default() -> Self {
        Self { min_up: [f64::INFINITY; 2], max_low: [f64::NEG_INFINITY; 2] }
    }
}

impl Extremes {
    /// Takes each variable with its value, and the gradients that count for rising and for falling.
    #[inline(always)]
    pub fn of<'a>(entries: impl Iterator<Item = (&'a Variable, f64, [f64; 2])>) -> Self {
        let mut extremes = Self::default();
        for (variable, value, [rising, falling]) in entries {
            let group = usize::from(variable.group & 1);
            // New extremes are rare, so these two branches are predictable where the bounds are not.
            let rising = select(value < variable.upper, rising, f64::INFINITY);
            let falling = select(value > variable.lower, falling, f64::NEG_INFINITY);
            if rising < extremes.min_up[group] {
                extremes.min_up[group] = rising;
            }
            if falling > extremes.max_low[group] {
                extremes.max_low[group] = falling;
            }
        }
        extremes
    }

    pub fn gap(&self) -> f64 {
        (self.max_low[0] - self.min_up[0]).max(self.max_low[1] - self.min_up[1]).max(0.0)
    }

    /// The middle of the group's extremes, or the only one that it has.
    pub fn middle(&self, group: usize) -> f64 {
        let (min_up, max_low) = (self.min_up[group], self.max_low[group]);
        [min_up / 2.0 + max_low / 2.0, min_up, max_low]
            .into_iter()
            .find(|level| level.is_finite())
            .unwrap_or(0.0)
    }

    /// Nu-SVC's margin: half the distance between the two groups' middles.
    pub fn margin(&self) -> f64 {
        (self.middle(0) - self.middle(1)) / 2.0
    }

    /// The gap at which to stop.
    pub fn tolerance(&self, tol: f64, unit: Unit) -> f64 {
        tol * match unit {
            Unit::Fixed(unit) => unit.min(1.0),
            Unit::Margin => self.margin().clamp(THINNEST_MARGIN, 1.0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Optimality {
    pub extremes: Extremes,
    /// Per group, the multiplier of its sum: the mean gradient of the free variables, or else the middle.
    pub thresholds: [f64; 2],
    /// What the problem minimises.
    pub objective: f64,
    /// How far the primal objective is above minus that.
    pub duality_gap: f64,
}

impl Optimality {
    pub fn of(variables: &[Variable], values: &[f64], outputs: &[f64]) -> Self {
        let entries = || {
            variables
                .iter()
                .zip(values)
                .zip(outputs)
                .map(|((variable, &value), output)| (variable, value, output + variable.linear))
        };
        let extremes =
            Extremes::of(entries().map(|(variable, value, gradient)| (variable, value, [gradient; 2])));
        let thresholds = [0, 1].map(|group| {
            let free = entries().filter(|(variable, value, _)| {
                usize::from(variable.group) == group && variable.is_free(*value)
            });
            let (count, sum) =
                free.fold((0.0, 0.0), |(count, sum), (.., gradient)| (count + 1.0, sum + gradient));
            if count > 0.0 { sum / count } else { extremes.middle(group) }
        });
        let (mut objective, mut duality_gap) = (0.0, 0.0);
        for (variable, value, gradient) in entries() {
            objective += value * (gradient + variable.linear) / 2.0;
            // A hard margin has no loss term, which an infinite bound would make infinite.
            let slope = gradient - thresholds[usize::from(variable.group)];
            let best = select(slope > 0.0, variable.lower, variable.upper);
            duality_gap += slope * (value - if best.is_finite() { best } else { 0.0 });
        }
        Self { extremes, thresholds, objective, duality_gap }
    }
}
