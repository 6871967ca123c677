//! The smooth dual of one proximal problem, over the variables that are near enough to the margin to move.

use std::hint::select_unpredictable as select;

use super::proximal::{Freedom, Proximal, add, dot, largest, step_length};
use crate::matrix::LinearFeatures;
use crate::solver::{Point, Problem};

/// A variable is parked once its slope presses it on its bound by this many bands.
const FAR: f64 = 8.0;
/// Slopes go back and forth, and few change as much as the worst, so only this share of a step counts
/// against the leeway. A wrong guess costs steps, never the answer.
const DRIFT: f64 = 0.3;

/// Vectors over the unknowns hold the weights and then the two thresholds.
pub struct Dual<'a> {
    problem: &'a Problem,
    features: &'a dyn LinearFeatures,
    /// The mean range of a variable.
    reach: f64,
    sigma: f64,
    unknowns: Vec<f64>,
    /// The values times their samples, and minus each group's sum.
    image: Vec<f64>,
    /// The variables that are not parked, in order.
    members: Vec<Member>,
    /// For each variable, its value if it is parked.
    parked: Vec<f64>,
    /// How far slopes can still change before a parked variable might move.
    leeway: f64,
    /// The bands at which to park. It doubles whenever the leeway runs out.
    far: f64,
    /// Some of all the variables. A step that the members hardly feel may move these far.
    probes: Vec<Freedom>,
}

#[derive(Clone, Copy)]
struct Member {
    name: Freedom,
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

impl<'a> Dual<'a> {
    /// Centred on these values, with a band as wide as their slopes are spread.
    pub fn at_values(problem: &'a Problem, features: &'a dyn LinearFeatures, values: Vec<f64>) -> Self {
        let mut dual = Self::new(problem, features, values);
        dual.image = dual.combine(dual.members.iter().map(|member| (member.name, member.value)));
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
        features: &'a dyn LinearFeatures,
        other: &Dual<'_>,
        start: Option<&Point>,
    ) -> Self {
        let mut dual = Self::new(problem, features, vec![0.0; problem.variables.len()]);
        (dual.unknowns, dual.sigma) = (other.unknowns.clone(), dual.reach / other.band());
        for (at, member) in dual.members.iter_mut().enumerate() {
            member.centre =
                member.clamp(start.map_or((member.lower + member.upper) / 2.0, |start| start.beta[at]));
        }
        dual.compute_slopes();
        dual.follow_slopes();
        dual
    }

    fn new(problem: &'a Problem, features: &'a dyn LinearFeatures, values: Vec<f64>) -> Self {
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
            far: FAR,
            probes: Vec::new(),
        };
        dual.enlist_all();
        dual.probes = dual.names().step_by(dual.members.len().div_ceil(256)).collect();
        dual
    }

    pub fn into_values(mut self) -> Vec<f64> {
        self.members.iter().for_each(|member| self.parked[member.name.at as usize] = member.value);
        self.parked
    }

    fn names(&self) -> impl Iterator<Item = Freedom> + Clone {
        self.members.iter().map(|member| member.name)
    }

    /// What a vector over the unknowns adds to the slopes of these variables.
    fn project(&self, names: impl Iterator<Item = Freedom> + Clone, vector: &[f64]) -> Vec<f64> {
        let (weights, thresholds) = vector.split_at(vector.len() - 2);
        let samples: Vec<u32> = names.clone().map(|name| name.sample).collect();
        let mut changes = self.features.project(&samples, weights);
        for (change, name) in changes.iter_mut().zip(names) {
            *change -= thresholds[usize::from(name.sides[0])];
        }
        changes
    }

    /// The transpose of that.
    fn combine(&self, terms: impl Iterator<Item = (Freedom, f64)>) -> Vec<f64> {
        let (mut samples, mut factors, mut sums) = (Vec::new(), Vec::new(), [0.0; 2]);
        for (name, amount) in terms.filter(|&(_, amount)| amount != 0.0) {
            samples.push(name.sample);
            factors.push(amount);
            sums[usize::from(name.sides[0])] -= amount;
        }
        let mut vector = self.features.combine(&samples, &factors);
        vector.extend(sums);
        vector
    }

    fn park(&mut self, distance: f64) {
        let before = self.members.len();
        self.members.retain(|member| {
            let is_far = (member.value == member.centre)
                & ((member.value == member.lower) & (member.slope > distance)
                    | (member.value == member.upper) & (member.slope < -distance));
            self.parked[member.name.at as usize] = member.value;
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
                name: Freedom { at, sample: variable.sample, sides: [variable.group.into(), 0] },
                lower: variable.lower,
                upper: variable.upper,
                centre: value,
                slope: f64::NAN,
                value,
            });
        for member in std::mem::replace(&mut self.members, all.collect()) {
            self.members[member.name.at as usize] = member;
        }
    }

    /// No variable may be parked.
    fn compute_slopes(&mut self) {
        let outputs = self.project(self.names(), &self.unknowns);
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
        let effect = self.combine(self.names().zip(changes));
        add(&mut self.image, 1.0, &effect);
    }
}

impl Proximal for Dual<'_> {
    fn features(&self) -> &dyn LinearFeatures {
        self.features
    }

    fn n_variables(&self) -> usize {
        self.parked.len()
    }

    fn sigma(&self) -> f64 {
        self.sigma
    }

    fn band(&self) -> f64 {
        self.reach / self.sigma
    }

    fn descent(&self) -> Vec<f64> {
        let pull = self.unknowns[..self.features.n_features()]
            .iter()
            .copied()
            .chain(self.problem.sums.map(|sum| -sum));
        self.image.iter().zip(pull).map(|(image, pull)| image - pull).collect()
    }

    /// The thresholds have none, so a trace of it keeps the matrix definite.
    fn own_curvature(&self) -> Vec<f64> {
        [vec![1.0; self.features.n_features()], vec![1e-3 * self.sigma; 2]].concat()
    }

    fn freedoms(&self) -> Vec<Freedom> {
        let is_free = |member: &&Member| (member.lower < member.value) & (member.value < member.upper);
        self.members.iter().filter(is_free).map(|member| member.name).collect()
    }

    fn for_each(&self, freedom: Freedom, mut visit: impl FnMut(usize, f64)) {
        self.features.row(freedom.sample).for_each(&mut visit);
        visit(self.features.n_features() + usize::from(freedom.sides[0]), -1.0);
    }

    fn curve(&self, freedoms: &[Freedom], vector: &[f64]) -> Vec<f64> {
        self.combine(freedoms.iter().copied().zip(self.project(freedoms.iter().copied(), vector)))
    }

    fn advance(&mut self, direction: &[f64]) -> f64 {
        let (changes, weights) = (self.project(self.names(), direction), &direction[..direction.len() - 2]);
        let bend = dot(weights, weights);
        let length = step_length(-dot(&self.descent(), direction), |length| {
            let (mut risen, mut second) = (length * bend, bend);
            for (member, change) in self.members.iter().zip(&changes) {
                let wanted = member.centre - self.sigma * (member.slope + length * change);
                let value = member.clamp(wanted);
                risen -= (value - member.value) * change;
                second += select(value == wanted, self.sigma * change * change, 0.0);
            }
            (risen, second)
        });
        // The line search does not see the parked variables, so a step must not go far past them.
        let steepest =
            largest(changes.iter().copied().chain(self.project(self.probes.iter().copied(), direction)));
        let length = length.min(self.leeway.max(FAR * self.band()) / DRIFT / steepest);
        add(&mut self.unknowns, length, direction);
        self.members.iter_mut().zip(&changes).for_each(|(member, change)| member.slope += length * change);
        self.follow_slopes();
        let largest = length * steepest;
        self.leeway -= DRIFT * largest;
        if self.leeway < 0.0 {
            self.restore();
            self.far *= 2.0;
            self.park((self.far * self.band()).max(4.0 * largest));
        }
        largest
    }

    fn violation(&self) -> f64 {
        largest(self.members.iter().map(|member| member.value - member.centre)) / self.sigma
    }

    fn recentre(&mut self, growth: f64) {
        self.members.iter_mut().for_each(|member| member.centre = member.value);
        self.sigma *= growth;
        self.park(self.far * self.band());
        self.follow_slopes();
    }

    fn restore(&mut self) {
        if self.members.len() < self.n_variables() {
            self.enlist_all();
            self.compute_slopes();
            self.follow_slopes();
        }
        self.leeway = f64::INFINITY;
    }

    fn retreat(&mut self) {
        self.members.iter_mut().for_each(|member| member.value = member.centre);
    }
}
