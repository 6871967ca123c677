//! The augmented Lagrangian of the standard QP. Its primal unknowns are `w` and then the two thresholds, and a
//! variable's constraint row `a` is its sample followed by -1 at its group's threshold.

use std::hint::select_unpredictable as select;

use super::lagrangian::{AugmentedLagrangian, FreeDirection, LineProbe, line_search};
use crate::data::Row;
use crate::matrix::LinearFeatures;
use crate::numeric::linalg::{add_scaled, dot, max_abs};
use crate::solver::problem::Problem;
use crate::solver::shrinking::GradientRange;
use crate::solver::solution::Point;

/// A variable is first shrunk once its reduced gradient presses it on its bound by this many smoothing widths.
const SHRINK_WIDTHS: f64 = 8.0;
/// Reduced gradients go back and forth, and few change as much as the worst. So only this share of a step's largest
/// change counts against the screening margin. A wrong guess costs steps, never the answer.
const SHARE_OF_CHANGE: f64 = 0.3;
/// The number of variables that stand in for the shrunk ones.
const N_PROBES: usize = 256;

pub struct StandardLagrangian<'a> {
    problem: &'a Problem,
    features: &'a dyn LinearFeatures,
    /// The mean of `upper - lower`.
    mean_range: f64,
    sigma: f64,
    primal: Vec<f64>,
    /// `Σ βᵢ aᵢ`: that is `Xᵀβ`, followed by minus each group's sum.
    combined_rows: Vec<f64>,
    /// The variables that are not shrunk, ascending.
    active: Vec<ActiveVariable>,
    /// For each variable, its value if it is shrunk.
    shrunk_beta: Vec<f64>,
    /// How far reduced gradients can still change before a shrunk variable might move.
    screening_margin: f64,
    /// The smoothing widths at which to shrink. It doubles whenever the screening margin runs out.
    shrink_widths: f64,
    /// An even sample of all the variables. A step that the active ones hardly feel may move these far.
    probes: Vec<FreeDirection>,
}

#[derive(Clone, Copy)]
struct ActiveVariable {
    direction: FreeDirection,
    lower: f64,
    upper: f64,
    centre: f64,
    reduced_gradient: f64,
    beta: f64,
}

impl ActiveVariable {
    #[inline(always)]
    fn clamp(&self, beta: f64) -> f64 {
        select(beta < self.lower, self.lower, select(beta > self.upper, self.upper, beta))
    }
}

impl<'a> StandardLagrangian<'a> {
    /// The subproblem centred on a feasible `beta`, with a smoothing width of twice the mean reduced gradient.
    pub fn centred_on(problem: &'a Problem, features: &'a dyn LinearFeatures, beta: Vec<f64>) -> Self {
        let mut this = Self::new(problem, features, beta);
        this.combined_rows =
            this.combine(this.active.iter().map(|variable| (variable.direction, variable.beta)));
        this.primal = [&this.combined_rows[..features.n_features()], &[0.0; 2]].concat();
        this.compute_reduced_gradients();
        let total: f64 = this.active.iter().map(|variable| variable.reduced_gradient.abs()).sum();
        let smoothing_width = (2.0 * total / this.active.len() as f64).max(1e-3);
        this.sigma = this.mean_range / smoothing_width;
        this.update_beta();
        this
    }

    /// The subproblem with the primal unknowns and the smoothing width of a `similar` one. It is centred on
    /// `warm_start`, or else halfway between the bounds.
    pub fn following(
        problem: &'a Problem,
        features: &'a dyn LinearFeatures,
        similar: &StandardLagrangian<'_>,
        warm_start: Option<&Point>,
    ) -> Self {
        let mut this = Self::new(problem, features, vec![0.0; problem.variables.len()]);
        this.primal.clone_from(&similar.primal);
        this.sigma = this.mean_range / similar.smoothing_width();
        for (at, variable) in this.active.iter_mut().enumerate() {
            let halfway = (variable.lower + variable.upper) / 2.0;
            variable.centre = variable.clamp(warm_start.map_or(halfway, |point| point.beta[at]));
        }
        this.compute_reduced_gradients();
        this.update_beta();
        this
    }

    fn new(problem: &'a Problem, features: &'a dyn LinearFeatures, beta: Vec<f64>) -> Self {
        let n_unknowns = features.n_features() + 2;
        let total_range: f64 = problem.variables.iter().map(|variable| variable.upper - variable.lower).sum();
        let mut this = Self {
            problem,
            features,
            mean_range: total_range / beta.len() as f64,
            sigma: 1.0,
            primal: vec![0.0; n_unknowns],
            combined_rows: vec![0.0; n_unknowns],
            active: Vec::new(),
            shrunk_beta: beta,
            screening_margin: f64::INFINITY,
            shrink_widths: SHRINK_WIDTHS,
            probes: Vec::new(),
        };
        this.activate_all();
        this.probes = this.active_directions().step_by(this.active.len().div_ceil(N_PROBES)).collect();
        this
    }

    pub fn into_beta(self) -> Vec<f64> {
        let mut beta = self.shrunk_beta;
        for variable in &self.active {
            beta[variable.direction.index as usize] = variable.beta;
        }
        beta
    }

    fn active_directions(&self) -> impl Iterator<Item = FreeDirection> + Clone {
        self.active.iter().map(|variable| variable.direction)
    }

    /// `a·vector` for each direction.
    fn project(&self, directions: impl Iterator<Item = FreeDirection> + Clone, vector: &[f64]) -> Vec<f64> {
        let (weights, thresholds) = vector.split_at(vector.len() - 2);
        let samples: Vec<u32> = directions.clone().map(|direction| direction.sample).collect();
        let mut products = self.features.project(&samples, weights);
        for (product, direction) in products.iter_mut().zip(directions) {
            *product -= thresholds[usize::from(direction.groups[0])];
        }
        products
    }

    /// `Σ factor × a`, which is the transpose of [`Self::project`].
    fn combine(&self, terms: impl Iterator<Item = (FreeDirection, f64)>) -> Vec<f64> {
        let mut samples = Vec::new();
        let mut factors = Vec::new();
        let mut negated_sums = [0.0; 2];
        for (direction, factor) in terms.filter(|&(_, factor)| factor != 0.0) {
            samples.push(direction.sample);
            factors.push(factor);
            negated_sums[usize::from(direction.groups[0])] -= factor;
        }
        let mut combined = self.features.combine(&samples, &factors);
        combined.extend(negated_sums);
        combined
    }

    /// Shrinks the variables that are centred on a bound, and pressed on it by a reduced gradient over `distance`.
    fn shrink(&mut self, distance: f64) {
        let n_before = self.active.len();
        self.active.retain(|variable| {
            let ActiveVariable { lower, upper, centre, reduced_gradient, beta, .. } = *variable;
            self.shrunk_beta[variable.direction.index as usize] = beta;
            let is_pressed =
                GradientRange::around(0.0, distance).shrinks(beta, lower, upper, reduced_gradient);
            !(is_pressed & (beta == centre))
        });
        if self.active.len() < n_before {
            self.screening_margin = self.screening_margin.min(distance);
        }
    }

    /// Makes every variable active. The reduced gradients of those that were shrunk are then unknown.
    fn activate_all(&mut self) {
        let variables = (0..).zip(&self.problem.variables).zip(&self.shrunk_beta);
        let all = variables.map(|((index, variable), &beta)| ActiveVariable {
            direction: FreeDirection { index, sample: variable.sample, groups: [variable.group.into(), 0] },
            lower: variable.lower,
            upper: variable.upper,
            centre: beta,
            reduced_gradient: f64::NAN,
            beta,
        });
        let were_active = std::mem::replace(&mut self.active, all.collect());
        for variable in were_active {
            self.active[variable.direction.index as usize] = variable;
        }
    }

    /// Computes `r = a·primal + linear` from nothing. No variable may be shrunk.
    fn compute_reduced_gradients(&mut self) {
        let products = self.project(self.active_directions(), &self.primal);
        for ((active, variable), product) in self.active.iter_mut().zip(&self.problem.variables).zip(products)
        {
            active.reduced_gradient = product + variable.linear;
        }
    }

    /// Sets `β = clamp(centre - σ r)`, and keeps `combined_rows` in step.
    fn update_beta(&mut self) {
        let update = |variable: &mut ActiveVariable| {
            let before = variable.beta;
            variable.beta = variable.clamp(variable.centre - self.sigma * variable.reduced_gradient);
            variable.beta - before
        };
        let changes: Vec<f64> = self.active.iter_mut().map(update).collect();
        let effect = self.combine(self.active_directions().zip(changes));
        add_scaled(&mut self.combined_rows, 1.0, &effect);
    }

    /// `rates` are the changes of the active reduced gradients for a step of length 1 along `direction`.
    fn best_length(&self, direction: &[f64], rates: &[f64]) -> f64 {
        let weights = &direction[..direction.len() - 2];
        let base_curvature = dot(weights, weights);
        line_search(-dot(&self.negative_gradient(), direction), |length| {
            let mut probe =
                LineProbe { derivative_change: length * base_curvature, curvature: base_curvature };
            for (variable, rate) in self.active.iter().zip(rates) {
                let unclamped = variable.centre - self.sigma * (variable.reduced_gradient + length * rate);
                let beta = variable.clamp(unclamped);
                probe.derivative_change -= (beta - variable.beta) * rate;
                probe.curvature += select(beta == unclamped, self.sigma * rate * rate, 0.0);
            }
            probe
        })
    }
}

impl AugmentedLagrangian for StandardLagrangian<'_> {
    fn features(&self) -> &dyn LinearFeatures {
        self.features
    }

    fn n_variables(&self) -> usize {
        self.shrunk_beta.len()
    }

    fn sigma(&self) -> f64 {
        self.sigma
    }

    fn smoothing_width(&self) -> f64 {
        self.mean_range / self.sigma
    }

    /// `Xᵀβ - w`, followed by each group's shortfall.
    fn negative_gradient(&self) -> Vec<f64> {
        let weights = self.primal[..self.features.n_features()].iter().copied();
        let at_optimum = weights.chain(self.problem.group_sums.map(|sum| -sum));
        self.combined_rows.iter().zip(at_optimum).map(|(present, at_optimum)| present - at_optimum).collect()
    }

    /// The thresholds have no curvature of their own. A trace of it keeps the Hessian positive definite.
    fn base_diagonal(&self) -> Vec<f64> {
        [vec![1.0; self.features.n_features()], vec![1e-3 * self.sigma; 2]].concat()
    }

    fn free_directions(&self) -> Vec<FreeDirection> {
        let is_free =
            |variable: &&ActiveVariable| (variable.lower < variable.beta) & (variable.beta < variable.upper);
        self.active.iter().filter(is_free).map(|variable| variable.direction).collect()
    }

    fn for_each_entry(&self, direction: FreeDirection, row: Row<'_>, mut visit: impl FnMut(usize, f64)) {
        row.for_each(&mut visit);
        visit(self.features.n_features() + usize::from(direction.groups[0]), -1.0);
    }

    fn hessian_product(&self, directions: &[FreeDirection], vector: &[f64]) -> Vec<f64> {
        let products = self.project(directions.iter().copied(), vector);
        self.combine(directions.iter().copied().zip(products))
    }

    fn advance(&mut self, direction: &[f64]) -> f64 {
        let rates = self.project(self.active_directions(), direction);
        // The line search does not see the shrunk variables, so a step must not go far past the screening margin.
        let probe_rates = self.project(self.probes.iter().copied(), direction);
        let largest_rate = max_abs(rates.iter().copied().chain(probe_rates));
        let allowed_change =
            self.screening_margin.max(SHRINK_WIDTHS * self.smoothing_width()) / SHARE_OF_CHANGE;
        let length = self.best_length(direction, &rates).min(allowed_change / largest_rate);

        add_scaled(&mut self.primal, length, direction);
        for (variable, rate) in self.active.iter_mut().zip(&rates) {
            variable.reduced_gradient += length * rate;
        }
        self.update_beta();

        let largest_change = length * largest_rate;
        self.screening_margin -= SHARE_OF_CHANGE * largest_change;
        if self.screening_margin < 0.0 {
            self.unshrink();
            self.shrink_widths *= 2.0;
            self.shrink((self.shrink_widths * self.smoothing_width()).max(4.0 * largest_change));
        }
        largest_change
    }

    fn violation(&self) -> f64 {
        max_abs(self.active.iter().map(|variable| variable.beta - variable.centre)) / self.sigma
    }

    fn recentre(&mut self, sigma_factor: f64) {
        self.active.iter_mut().for_each(|variable| variable.centre = variable.beta);
        self.sigma *= sigma_factor;
        self.shrink(self.shrink_widths * self.smoothing_width());
        self.update_beta();
    }

    fn unshrink(&mut self) {
        if self.active.len() < self.n_variables() {
            self.activate_all();
            self.compute_reduced_gradients();
            self.update_beta();
        }
        self.screening_margin = f64::INFINITY;
    }

    fn roll_back(&mut self) {
        self.active.iter_mut().for_each(|variable| variable.beta = variable.centre);
    }
}
