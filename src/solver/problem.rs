//! The dual QP as plain data, and its solution.

/// Minimise `½ Σᵢⱼ βᵢ βⱼ K(sampleᵢ, sampleⱼ) + Σᵢ linearᵢ βᵢ`, with each `β` within its bounds and the
/// sum of each group fixed.
///
/// A label's sign is part of its variable, so the quadratic term is the bare kernel.
#[derive(Clone, Debug)]
pub struct Problem {
    pub variables: Vec<Variable>,
    pub sums: [f64; 2],
    pub unit: Unit,
}

/// The bounds hold zero between them. With both at zero a variable takes no part, yet gets its output.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub sample: u32,
    /// 0 or 1.
    pub group: u8,
    pub linear: f64,
    pub lower: f64,
    pub upper: f64,
}

/// The size that a user's score of 1 has in this problem. The tolerance shrinks with it, and never grows.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Fixed(f64),
    /// Half the distance between the two groups' thresholds, as in nu-SVC.
    Margin,
}

/// Values of the variables, which need not be feasible.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub values: Vec<f64>,
    /// For each variable, its sample's row of the kernel times the values. NaN where it is not known.
    pub outputs: Vec<f64>,
    /// The total of scaled coefficient changes that reached the outputs through float32.
    pub drift: f64,
}

impl Point {
    pub fn origin(n_variables: usize) -> Self {
        Self { values: vec![0.0; n_variables], outputs: vec![0.0; n_variables], drift: 0.0 }
    }

    /// The same values, for another kernel.
    pub fn without_outputs(self) -> Self {
        Self { outputs: vec![f64::NAN; self.values.len()], drift: 0.0, ..self }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |numbers: &[f64]| numbers.iter().map(|number| number * factor).collect();
        Self { values: scale(&self.values), outputs: scale(&self.outputs), drift: self.drift * factor }
    }
}

#[derive(Clone, Debug)]
pub struct Solution {
    pub point: Point,
    pub optimality: super::Optimality,
    pub status: super::Status,
    pub effort: Effort,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub iterations: u64,
    pub rounds: u64,
    /// Seconds in which the problem kept only one thread busy.
    pub serial_seconds: f64,
}

impl Problem {
    /// Clips the values to their bounds, then mends each group's sum with the variables that suit it
    /// best: free ones first, then by gradient if the outputs are any guide, and otherwise in order.
    pub fn nearest_feasible(&self, point: &Point) -> Vec<f64> {
        let mut values: Vec<f64> = self
            .variables
            .iter()
            .zip(&point.values)
            .map(|(v, value)| value.clamp(v.lower, v.upper))
            .collect();
        let is_warm = point.values.iter().any(|&value| value != 0.0);
        for (group, sum) in (0..).zip(self.sums) {
            let members = (0..values.len()).filter(|&at| self.variables[at].group == group);
            let (total, size) = members
                .clone()
                .fold((0.0, 0.0), |(total, size), at| (total + values[at], size + values[at].abs()));
            let (mut missing, negligible) = (sum - total, 1e-13 * (size + sum.abs()));
            if missing.abs() <= negligible {
                continue;
            }
            let rank = |at: usize| {
                let variable = &self.variables[at];
                (
                    !variable.is_free(values[at]),
                    if is_warm { (point.outputs[at] + variable.linear) * missing.signum() } else { 0.0 },
                )
            };
            let mut members: Vec<((bool, f64), usize)> = members.map(|at| (rank(at), at)).collect();
            members.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            for (_, at) in members {
                let before = values[at];
                values[at] = self.variables[at].snap(before + missing, negligible);
                missing -= values[at] - before;
                if missing.abs() <= negligible {
                    break;
                }
            }
        }
        values
    }
}

impl Variable {
    pub fn is_free(&self, value: f64) -> bool {
        self.lower < value && value < self.upper
    }

    /// The value, or a bound that it is past or within `slack` of.
    pub fn snap(&self, value: f64, slack: f64) -> f64 {
        let (below, above) = (value - self.lower, self.upper - value);
        match below.min(above) <= slack {
            true if below < above => self.lower,
            true => self.upper,
            false => value,
        }
    }
}
