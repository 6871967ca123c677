//! The augmented Lagrangian of Crammer and Singer's problem. Its primal unknowns are a weight vector for each class.
//! A row's variables must add up to zero, so the clamp of the standard QP becomes a projection on a simplex.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use super::lagrangian::{AugmentedLagrangian, FreeDirection, LineProbe, line_search};
use crate::data::Row;
use crate::matrix::LinearFeatures;
use crate::numeric::linalg::{add_scaled, dot, max_abs};
use crate::solver::problem::CrammerSingerProblem;

/// The mean squared norm is taken over about this many rows.
const NORM_PROBES: usize = 4096;

pub struct CrammerSingerLagrangian<'a> {
    problem: &'a CrammerSingerProblem,
    features: &'a dyn LinearFeatures,
    mean_bound: f64,
    /// The range that the variables use. Where the classes can be separated, it is far less than their bounds.
    used_range: f64,
    sigma: f64,
    /// `w` and `Xᵀβ`, class by class.
    weights: Vec<f64>,
    combined_rows: Vec<f64>,
    /// These three go row by row, with an entry for each class.
    centre: Vec<f64>,
    gradient: Vec<f64>,
    pub beta: Vec<f64>,
}

/// The rows in which one class is free, and a number for each.
#[derive(Clone, Default)]
struct ClassRows {
    samples: Vec<u32>,
    /// Each one's position among the rows that have any free class.
    positions: Vec<usize>,
    rates: Vec<f64>,
}

impl<'a> CrammerSingerLagrangian<'a> {
    /// The subproblem at `w = 0`, with a smoothing width of 2, which is that of the margin.
    pub fn new(problem: &'a CrammerSingerProblem, features: &'a dyn LinearFeatures) -> Self {
        let n_rows = problem.samples.len();
        let n_variables = n_rows * problem.n_classes;
        let n_weights = problem.n_classes * features.n_features();
        let mut gradient = vec![0.0; n_variables];
        for (gradient, &own_class) in gradient.chunks_mut(problem.n_classes).zip(&problem.classes) {
            gradient[own_class] = -1.0;
        }
        let mean_bound = problem.bounds.iter().sum::<f64>() / n_rows as f64;
        // A variable of 1 / |x|² moves its own score by the whole margin.
        let probes: Vec<u32> =
            problem.samples.iter().copied().step_by(n_rows.div_ceil(NORM_PROBES)).collect();
        let mut total_squared_norm = 0.0;
        features.for_each_row(&probes, &mut |_, row| total_squared_norm += row.squared_norm_from(0));
        let used_range = mean_bound.min(10.0 * probes.len() as f64 / total_squared_norm);
        let mut this = Self {
            problem,
            features,
            mean_bound,
            used_range,
            sigma: used_range / 2.0,
            weights: vec![0.0; n_weights],
            combined_rows: vec![0.0; n_weights],
            centre: vec![0.0; n_variables],
            gradient,
            beta: vec![0.0; n_variables],
        };
        this.update_beta();
        this
    }

    fn variables_of(&self, row: usize) -> Range<usize> {
        row * self.problem.n_classes..(row + 1) * self.problem.n_classes
    }

    /// Writes the feasible values nearest to `centre - σ gradient` for one row.
    ///
    /// The rooms `upper - β` are not negative and add up to the row's bound, so this is Michelot's projection on a
    /// simplex: `room = max(unconstrained room - shift, 0)`, where the shift rises until the rooms add up.
    fn project_row(&self, row: usize, gradient: impl Fn(usize) -> f64, out: &mut [f64]) {
        let own_class = self.problem.classes[row];
        let bound = self.problem.bounds[row];
        let rooms = out;
        for (room, variable) in rooms.iter_mut().zip(self.variables_of(row)) {
            *room = self.sigma * gradient(variable) - self.centre[variable];
        }
        rooms[own_class] += bound;
        // Measured from the largest, the rooms that matter lose no digits.
        let largest = rooms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        rooms.iter_mut().for_each(|room| *room -= largest);

        let mut shift = -bound;
        let mut n_free = usize::MAX;
        loop {
            let free_rooms = rooms.iter().filter(|&&room| room > shift);
            let (total, count) = free_rooms.fold((0.0, 0), |(total, count), room| (total + room, count + 1));
            if count >= n_free || count == 0 {
                break;
            }
            shift = (total - bound) / count as f64;
            n_free = count;
        }
        let beta = rooms;
        beta.iter_mut().for_each(|room| *room = (shift - *room).min(0.0));
        beta[own_class] += bound;
    }

    /// Sets `β` from the gradient, and keeps `combined_rows` in step.
    fn update_beta(&mut self) {
        let n_classes = self.problem.n_classes;
        let mut beta = vec![0.0; self.beta.len()];
        for (row, out) in beta.chunks_mut(n_classes).enumerate() {
            self.project_row(row, |variable| self.gradient[variable], out);
        }
        let mut samples = vec![Vec::new(); n_classes];
        let mut changes = vec![Vec::new(); n_classes];
        for (row, &sample) in self.problem.samples.iter().enumerate() {
            for (class, variable) in self.variables_of(row).enumerate() {
                if beta[variable] != self.beta[variable] {
                    samples[class].push(sample);
                    changes[class].push(beta[variable] - self.beta[variable]);
                }
            }
        }
        for (class, combined) in self.combined_rows.chunks_mut(self.features.n_features()).enumerate() {
            add_scaled(combined, 1.0, &self.features.combine(&samples[class], &changes[class]));
        }
        self.beta = beta;
    }

    /// `rates` are the changes of the gradient for a step of length 1 along `direction`.
    fn best_length(&self, direction: &[f64], rates: &[f64]) -> f64 {
        let base_curvature = dot(direction, direction);
        line_search(-dot(&self.negative_gradient(), direction), |length| {
            let mut probe =
                LineProbe { derivative_change: length * base_curvature, curvature: base_curvature };
            let mut beta = vec![0.0; self.problem.n_classes];
            for row in 0..self.problem.samples.len() {
                self.project_row(
                    row,
                    |variable| self.gradient[variable] + length * rates[variable],
                    &mut beta,
                );
                // The row's curvature is σ Σ (rate - mean rate)² over its free classes.
                let mut n_free = 0.0f64;
                let mut sum = 0.0;
                let mut sum_of_squares = 0.0;
                for ((class, &beta), variable) in beta.iter().enumerate().zip(self.variables_of(row)) {
                    let rate = rates[variable];
                    let is_free = f64::from(beta < self.problem.upper(row, class));
                    probe.derivative_change -= (beta - self.beta[variable]) * rate;
                    n_free += is_free;
                    sum += is_free * rate;
                    sum_of_squares += is_free * rate * rate;
                }
                probe.curvature += self.sigma * (sum_of_squares - sum * sum / n_free.max(1.0));
            }
            probe
        })
    }
}

impl AugmentedLagrangian for CrammerSingerLagrangian<'_> {
    fn features(&self) -> &dyn LinearFeatures {
        self.features
    }

    fn n_variables(&self) -> usize {
        self.beta.len()
    }

    fn sigma(&self) -> f64 {
        self.sigma
    }

    fn smoothing_width(&self) -> f64 {
        self.used_range / self.sigma
    }

    fn negative_gradient(&self) -> Vec<f64> {
        self.combined_rows.iter().zip(&self.weights).map(|(combined, weight)| combined - weight).collect()
    }

    fn base_diagonal(&self) -> Vec<f64> {
        vec![1.0; self.weights.len()]
    }

    /// A row has a direction from its first free class to each of its others.
    fn free_directions(&self) -> Vec<FreeDirection> {
        let mut directions = Vec::new();
        for (row, beta) in self.beta.chunks(self.problem.n_classes).enumerate() {
            let mut free_classes =
                (0..beta.len()).filter(|&class| beta[class] < self.problem.upper(row, class));
            let first = free_classes.next().unwrap_or(0) as u16;
            let sample = self.problem.samples[row];
            directions.extend(free_classes.map(|class| FreeDirection {
                index: row as u32,
                sample,
                groups: [first, class as u16],
            }));
        }
        directions
    }

    /// The entries are exact for a row with two free classes, which most have.
    fn for_each_entry(&self, direction: FreeDirection, row: Row<'_>, mut visit: impl FnMut(usize, f64)) {
        let [first, second] = direction.groups.map(|class| usize::from(class) * self.features.n_features());
        row.for_each(|feature, value| {
            visit(first + feature, FRAC_1_SQRT_2 * value);
            visit(second + feature, -FRAC_1_SQRT_2 * value);
        });
    }

    /// Each of a row's free variables moves by the change of its gradient, less the mean of those changes.
    fn hessian_product(&self, directions: &[FreeDirection], vector: &[f64]) -> Vec<f64> {
        let mut by_class = vec![ClassRows::default(); self.problem.n_classes];
        let mut free_counts = Vec::new();
        for of_row in directions.chunk_by(|a, b| a.index == b.index) {
            let free_classes =
                of_row.iter().map(|direction| direction.groups[1]).chain([of_row[0].groups[0]]);
            for class in free_classes.map(usize::from) {
                by_class[class].samples.push(of_row[0].sample);
                by_class[class].positions.push(free_counts.len());
            }
            free_counts.push(of_row.len() as f64 + 1.0);
        }

        let mut mean_rates = vec![0.0; free_counts.len()];
        for (rows, weights) in by_class.iter_mut().zip(vector.chunks(self.features.n_features())) {
            rows.rates = self.features.project(&rows.samples, weights);
            for (&position, rate) in rows.positions.iter().zip(&rows.rates) {
                mean_rates[position] += rate / free_counts[position];
            }
        }
        let mut product = Vec::with_capacity(vector.len());
        for mut rows in by_class {
            for (rate, &position) in rows.rates.iter_mut().zip(&rows.positions) {
                *rate -= mean_rates[position];
            }
            product.extend(self.features.combine(&rows.samples, &rows.rates));
        }
        product
    }

    fn advance(&mut self, direction: &[f64]) -> f64 {
        let mut rates = vec![0.0; self.beta.len()];
        for (class, weights) in direction.chunks(self.features.n_features()).enumerate() {
            let class_rates = self.features.project(&self.problem.samples, weights);
            for (row_rates, rate) in rates.chunks_mut(self.problem.n_classes).zip(class_rates) {
                row_rates[class] = rate;
            }
        }
        let length = self.best_length(direction, &rates);
        add_scaled(&mut self.weights, length, direction);
        add_scaled(&mut self.gradient, length, &rates);
        self.update_beta();
        length * max_abs(rates.into_iter())
    }

    fn violation(&self) -> f64 {
        max_abs(self.beta.iter().zip(&self.centre).map(|(beta, centre)| beta - centre)) / self.sigma
    }

    fn recentre(&mut self, sigma_factor: f64) {
        self.centre.clone_from(&self.beta);
        self.used_range = self.mean_bound.min(max_abs(self.beta.iter().copied()));
        self.sigma *= sigma_factor;
        self.update_beta();
    }

    fn roll_back(&mut self) {
        self.beta.clone_from(&self.centre);
    }
}
