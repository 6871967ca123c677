//! The smooth dual of one proximal problem, over the variables that are near enough to the margin to move.

use std::hint::select_unpredictable as select;

use crate::matrix::Features;
use crate::simd::{sum_over, vectorised};
use crate::solver::{Point, Problem};

/// A variable is parked once its slope presses it on its bound by this many bands.
const FAR: f64 = 8.0;
/// Slopes go back and forth, and few change as much as the worst, so only this share of a step counts
/// against the leeway. A wrong guess costs steps, never the answer.
const DRIFT: f64 = 0.3;

/// Vectors over the unknowns hold the weights and then the two thresholds.
pub struct Dual<'a> {
    problem: &'a Problem,
    pub features: &'a dyn Features,
    /// The mean range of a variable.
    reach: f64,
    pub sigma: f64,
    unknowns: Vec<f64>,
    /// The values times their samples, and minus each group's sum.
    image: Vec<f64>,
    /// The variables that are not parked, in order.
    members: Vec<Member>,
    /// For each variable, its value if it is parked.
    parked: Vec<f64>,
    /// How far slopes can still change before a parked variable might move.
    leeway: f64,
    /// Whether the centre is the solution of an earlier proximal problem.
    pub has_solved: bool,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub at: u32,
    pub sample: u32,
    pub group: u8,
    lower: f64,
    upper: f64,
    centre: f64,
    /// Its gradient less its threshold, and the value that this gives it.
    slope: f64,
    value: f64,
}

impl Member {
    #[inline(always)]
    fn clamp(&self, wanted: f64) -> f64 {
        select(wanted < self.lower, self.lower, select(wanted > self.upper, self.upper, wanted))
    }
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

impl<'a> Dual<'a> {
    /// Centred on these values, with a band as wide as their slopes are spread.
    pub fn at_values(problem: &'a Problem, features: &'a dyn Features, values: Vec<f64>) -> Self {
        let mut dual = Self::new(problem, features, values);
        dual.image = dual.combine(dual.members.iter().map(|member| (member, member.value)));
        dual.unknowns = [&dual.image[..features.n_features()], &[0.0; 2]].concat();
        dual.compute_slopes();
        let total: f64 = dual.members.iter().map(|member| member.slope.abs()).sum();
        dual.sigma = dual.reach / (2.0 * total / dual.members.len() as f64).max(1e-3);
        dual.follow_slopes();
        dual
    }

    /// With the unknowns and the band of a similar problem, and centred on `start`, or else between the bounds.
    pub fn following(
        problem: &'a Problem,
        features: &'a dyn Features,
        other: &Dual<'_>,
        start: Option<&Point>,
    ) -> Self {
        let mut dual = Self::new(problem, features, vec![0.0; problem.variables.len()]);
        (dual.unknowns, dual.sigma) = (other.unknowns.clone(), dual.reach / other.band());
        for (at, member) in dual.members.iter_mut().enumerate() {
            member.centre =
                member.clamp(start.map_or((member.lower + member.upper) / 2.0, |start| start.values[at]));
        }
        dual.compute_slopes();
        dual.follow_slopes();
        dual
    }

    fn new(problem: &'a Problem, features: &'a dyn Features, values: Vec<f64>) -> Self {
        let zeros = vec![0.0; features.n_features() + 2];
        let ranges: f64 = problem.variables.iter().map(|variable| variable.upper - variable.lower).sum();
        let mut dual = Self {
            problem,
            features,
            reach: ranges / values.len() as f64,
            sigma: 1.0,
            unknowns: zeros.clone(),
            image: zeros,
            members: Vec::new(),
            parked: values,
            leeway: f64::INFINITY,
            has_solved: false,
        };
        dual.enlist_all();
        dual
    }

    pub fn n_variables(&self) -> usize {
        self.parked.len()
    }

    pub fn band(&self) -> f64 {
        self.reach / self.sigma
    }

    pub fn free(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| (member.lower < member.value) & (member.value < member.upper))
    }

    pub fn into_values(mut self) -> Vec<f64> {
        self.members.iter().for_each(|member| self.parked[member.at as usize] = member.value);
        self.parked
    }

    /// What a vector over the unknowns adds to the slopes of these members.
    pub fn project(&self, members: &[Member], vector: &[f64]) -> Vec<f64> {
        let (weights, thresholds) = vector.split_at(vector.len() - 2);
        let samples: Vec<u32> = members.iter().map(|member| member.sample).collect();
        let mut changes = self.features.project(&samples, weights);
        for (change, member) in changes.iter_mut().zip(members) {
            *change -= thresholds[usize::from(member.group)];
        }
        changes
    }

    /// The transpose of that.
    pub fn combine<'m>(&self, terms: impl Iterator<Item = (&'m Member, f64)>) -> Vec<f64> {
        let (mut samples, mut factors, mut sums) = (Vec::new(), Vec::new(), [0.0; 2]);
        for (member, amount) in terms.filter(|&(_, amount)| amount != 0.0) {
            samples.push(member.sample);
            factors.push(amount);
            sums[usize::from(member.group)] -= amount;
        }
        let mut vector = self.features.combine(&samples, &factors);
        vector.extend(sums);
        vector
    }

    /// Minus the gradient.
    pub fn descent(&self) -> Vec<f64> {
        let mut descent = self.image.clone();
        add(&mut descent, -1.0, &self.pull());
        descent
    }

    /// The gradient, less the values' part in it.
    fn pull(&self) -> Vec<f64> {
        [&self.unknowns[..self.unknowns.len() - 2], &self.problem.sums.map(|sum| -sum)].concat()
    }

    /// How far the values are from meeting the original problem's conditions.
    pub fn violation(&self) -> f64 {
        self.members.iter().map(|member| (member.value - member.centre).abs()).fold(0.0, f64::max)
            / self.sigma
    }

    /// Moves the centre to the values, raises `σ` by this factor, and parks the variables that are far away.
    pub fn recentre(&mut self, growth: f64) {
        self.members.iter_mut().for_each(|member| member.centre = member.value);
        (self.sigma, self.has_solved) = (growth * self.sigma, true);
        self.park(FAR * self.band());
        self.follow_slopes();
    }

    /// Goes back to the last solution, if there is one. Between solutions, the values make a poor model.
    pub fn retreat(&mut self) {
        if self.has_solved {
            self.members.iter_mut().for_each(|member| member.value = member.centre);
        }
    }

    /// Brings the parked variables back.
    pub fn restore(&mut self) {
        if self.members.len() < self.n_variables() {
            self.enlist_all();
            self.compute_slopes();
            self.follow_slopes();
        }
        self.leeway = f64::INFINITY;
    }

    fn park(&mut self, distance: f64) {
        let before = self.members.len();
        self.members.retain(|member| {
            let is_far = (member.value == member.centre)
                & ((member.value == member.lower) & (member.slope > distance)
                    | (member.value == member.upper) & (member.slope < -distance));
            self.parked[member.at as usize] = member.value;
            !is_far
        });
        if self.members.len() < before {
            self.leeway = self.leeway.min(distance);
        }
    }

    /// Makes every variable a member. Their slopes are then unknown.
    fn enlist_all(&mut self) {
        let all =
            (0..).zip(&self.problem.variables).zip(&self.parked).map(|((at, variable), &value)| Member {
                at,
                sample: variable.sample,
                group: variable.group,
                lower: variable.lower,
                upper: variable.upper,
                centre: value,
                slope: f64::NAN,
                value,
            });
        for member in std::mem::replace(&mut self.members, all.collect()) {
            self.members[member.at as usize] = member;
        }
    }

    /// No variable may be parked.
    fn compute_slopes(&mut self) {
        let outputs = self.project(&self.members, &self.unknowns);
        for ((member, variable), output) in self.members.iter_mut().zip(&self.problem.variables).zip(outputs)
        {
            member.slope = output + variable.linear;
        }
    }

    fn follow_slopes(&mut self) {
        let follow = |member: &mut Member| {
            let value = member.clamp(member.centre - self.sigma * member.slope);
            value - std::mem::replace(&mut member.value, value)
        };
        let changes: Vec<f64> = self.members.iter_mut().map(follow).collect();
        let effect = self.combine(self.members.iter().zip(changes));
        add(&mut self.image, 1.0, &effect);
    }

    /// Goes to about the minimum along a direction, and returns the largest change of a slope.
    pub fn advance(&mut self, direction: &[f64]) -> f64 {
        let changes = self.project(&self.members, direction);
        let length = self.step_length(direction, &changes);
        add(&mut self.unknowns, length, direction);
        self.members.iter_mut().zip(&changes).for_each(|(member, change)| member.slope += length * change);
        self.follow_slopes();
        let largest = length * changes.iter().fold(0.0, |largest, change| change.abs().max(largest));
        self.leeway -= DRIFT * largest;
        if self.leeway < 0.0 {
            self.restore();
            self.park((FAR * self.band()).max(4.0 * largest));
        }
        largest
    }

    /// The derivative is piecewise linear and rises, so Newton's method within a bracket finds its root.
    fn step_length(&self, direction: &[f64], changes: &[f64]) -> f64 {
        let weights = &direction[..direction.len() - 2];
        let (at_start, bend) = (-dot(&self.descent(), direction), dot(weights, weights));
        let (mut length, mut bracket) = (1.0, [0.0, f64::INFINITY]);
        for _ in 0..30 {
            let (mut first, mut second) = (at_start + length * bend, bend);
            for (member, change) in self.members.iter().zip(changes) {
                let wanted = member.centre - self.sigma * (member.slope + length * change);
                let value = member.clamp(wanted);
                first -= (value - member.value) * change;
                second += select(value == wanted, self.sigma * change * change, 0.0);
            }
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
}
