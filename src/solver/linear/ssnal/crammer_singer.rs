//! The proximal form of Crammer and Singer's problem. The unknowns are a weight vector for each class.

use super::proximal::{Freedom, Proximal, add, dot, largest, step_length};
use crate::matrix::LinearFeatures;
use crate::solver::crammer_singer::CrammerSingerProblem;

/// Tables go sample by sample, with an entry for each class.
pub struct Joint<'a> {
    problem: &'a CrammerSingerProblem,
    features: &'a dyn LinearFeatures,
    mean_bound: f64,
    /// The range that values use. Where the classes can be separated, it is far less than their bounds.
    reach: f64,
    sigma: f64,
    /// Class by class: the weights, and the values times their samples.
    weights: Vec<f64>,
    image: Vec<f64>,
    centre: Vec<f64>,
    slopes: Vec<f64>,
    pub values: Vec<f64>,
}

impl<'a> Joint<'a> {
    /// At zero, with a band as wide as the margin on both sides.
    pub fn new(problem: &'a CrammerSingerProblem, features: &'a dyn LinearFeatures) -> Self {
        let (size, n_classes) = (problem.samples.len(), problem.n_classes);
        let (table, weights) = (vec![0.0; size * n_classes], vec![0.0; n_classes * features.n_features()]);
        let (mean_bound, mut slopes) = (problem.bounds.iter().sum::<f64>() / size as f64, table.clone());
        slopes.chunks_mut(n_classes).zip(&problem.classes).for_each(|(slopes, &own)| slopes[own] = -1.0);
        let norms: f64 =
            problem.samples.iter().map(|&sample| features.row(sample).squared_norm_from(0)).sum();
        let reach = mean_bound.min(10.0 * size as f64 / norms);
        let (image, centre) = (weights.clone(), table.clone());
        let mut joint = Self {
            problem,
            features,
            mean_bound,
            reach,
            sigma: reach / 2.0,
            weights,
            image,
            centre,
            slopes,
            values: table,
        };
        joint.follow_slopes();
        joint
    }

    fn span(&self, at: usize) -> std::ops::Range<usize> {
        at * self.problem.n_classes..(at + 1) * self.problem.n_classes
    }

    fn upper(&self, at: usize, class: usize) -> f64 {
        if class == self.problem.classes[at] { self.problem.bounds[at] } else { 0.0 }
    }

    /// Writes a sample's values for these slopes: the nearest that sum to zero and keep their bounds. That is a
    /// projection on a simplex, whose shift only falls as classes are found to be at their bounds.
    fn project(&self, at: usize, slope: impl Fn(usize) -> f64, out: &mut [f64]) {
        let (own, bound) = (self.problem.classes[at], self.problem.bounds[at]);
        out.iter_mut()
            .zip(self.span(at))
            .for_each(|(out, at)| *out = self.sigma * slope(at) - self.centre[at]);
        // Each now holds its room below its bound, before the shift.
        out[own] += bound;
        let most = out.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        out.iter_mut().for_each(|room| *room -= most);
        let (mut level, mut count) = (-bound, usize::MAX);
        loop {
            let free = out.iter().filter(|&&room| room > level);
            let (total, found) = free.fold((0.0, 0), |(total, found), room| (total + room, found + 1));
            if found >= count || found == 0 {
                break;
            }
            (level, count) = ((total - bound) / found as f64, found);
        }
        out.iter_mut().for_each(|room| *room = (level - *room).min(0.0));
        out[own] += bound;
    }

    fn follow_slopes(&mut self) {
        let mut values = vec![0.0; self.values.len()];
        for (at, out) in values.chunks_mut(self.problem.n_classes).enumerate() {
            self.project(at, |at| self.slopes[at], out);
        }
        let mut terms = vec![(Vec::new(), Vec::new()); self.problem.n_classes];
        for (at, &sample) in self.problem.samples.iter().enumerate() {
            for ((samples, changes), at) in terms.iter_mut().zip(self.span(at)) {
                if values[at] != self.values[at] {
                    samples.push(sample);
                    changes.push(values[at] - self.values[at]);
                }
            }
        }
        for (image, (samples, changes)) in self.image.chunks_mut(self.features.n_features()).zip(terms) {
            add(image, 1.0, &self.features.combine(&samples, &changes));
        }
        self.values = values;
    }
}

impl Proximal for Joint<'_> {
    fn features(&self) -> &dyn LinearFeatures {
        self.features
    }

    fn n_variables(&self) -> usize {
        self.values.len()
    }

    fn sigma(&self) -> f64 {
        self.sigma
    }

    fn band(&self) -> f64 {
        self.reach / self.sigma
    }

    fn descent(&self) -> Vec<f64> {
        self.image.iter().zip(&self.weights).map(|(image, weight)| image - weight).collect()
    }

    fn own_curvature(&self) -> Vec<f64> {
        vec![1.0; self.weights.len()]
    }

    /// Between a sample's first free class and each of the others.
    fn freedoms(&self) -> Vec<Freedom> {
        let mut freedoms = Vec::new();
        for (at, values) in self.values.chunks(self.problem.n_classes).enumerate() {
            let mut free = (0..values.len()).filter(|&class| values[class] < self.upper(at, class));
            let (first, sample) = (free.next().unwrap_or(0) as u16, self.problem.samples[at]);
            freedoms.extend(free.map(|class| Freedom {
                at: at as u32,
                sample,
                sides: [first, class as u16],
            }));
        }
        freedoms
    }

    /// This is exact for a sample with two free classes, which most have.
    fn for_each(&self, Freedom { sample, sides, .. }: Freedom, mut visit: impl FnMut(usize, f64)) {
        let [first, second] = sides.map(|class| usize::from(class) * self.features.n_features());
        self.features.row(sample).for_each(|feature, value| {
            visit(first + feature, std::f64::consts::FRAC_1_SQRT_2 * value);
            visit(second + feature, -std::f64::consts::FRAC_1_SQRT_2 * value);
        });
    }

    /// A sample's free values move by their slopes' changes, less the mean of those.
    fn curve(&self, freedoms: &[Freedom], vector: &[f64]) -> Vec<f64> {
        let (mut by_class, mut counts) = (vec![(Vec::new(), Vec::new()); self.problem.n_classes], Vec::new());
        for own in freedoms.chunk_by(|a, b| a.at == b.at) {
            for class in own.iter().map(|freedom| freedom.sides[1]).chain([own[0].sides[0]]) {
                let (samples, places) = &mut by_class[usize::from(class)];
                samples.push(own[0].sample);
                places.push(counts.len());
            }
            counts.push(own.len() as f64 + 1.0);
        }
        let (mut means, mut changes) = (vec![0.0; counts.len()], Vec::new());
        for ((samples, places), weights) in by_class.iter().zip(vector.chunks(self.features.n_features())) {
            let own = self.features.project(samples, weights);
            places.iter().zip(&own).for_each(|(&at, change)| means[at] += change / counts[at]);
            changes.push(own);
        }
        let combine = |((samples, places), mut changes): (&(Vec<u32>, Vec<usize>), Vec<f64>)| {
            changes.iter_mut().zip(places).for_each(|(change, &at)| *change -= means[at]);
            self.features.combine(samples, &changes)
        };
        by_class.iter().zip(changes).flat_map(combine).collect()
    }

    fn advance(&mut self, direction: &[f64]) -> f64 {
        let (n_classes, mut changes) = (self.problem.n_classes, vec![0.0; self.values.len()]);
        for (class, weights) in direction.chunks(self.features.n_features()).enumerate() {
            let own = self.features.project(&self.problem.samples, weights);
            changes.chunks_mut(n_classes).zip(own).for_each(|(changes, change)| changes[class] = change);
        }
        let bend = dot(direction, direction);
        let length = step_length(-dot(&self.descent(), direction), |length| {
            let (mut risen, mut second, mut values) = (length * bend, bend, vec![0.0; n_classes]);
            for at in 0..self.problem.samples.len() {
                self.project(at, |at| self.slopes[at] + length * changes[at], &mut values);
                let (mut count, mut sum, mut squares) = (0.0f64, 0.0, 0.0);
                for ((class, &value), entry) in values.iter().enumerate().zip(self.span(at)) {
                    let (change, is_free) = (changes[entry], f64::from(value < self.upper(at, class)));
                    risen -= (value - self.values[entry]) * change;
                    (count, sum, squares) =
                        (count + is_free, sum + is_free * change, squares + is_free * change * change);
                }
                second += self.sigma * (squares - sum * sum / count.max(1.0));
            }
            (risen, second)
        });
        add(&mut self.weights, length, direction);
        add(&mut self.slopes, length, &changes);
        self.follow_slopes();
        length * largest(changes.into_iter())
    }

    fn violation(&self) -> f64 {
        largest(self.values.iter().zip(&self.centre).map(|(value, centre)| value - centre)) / self.sigma
    }

    fn recentre(&mut self, growth: f64) {
        self.centre.clone_from(&self.values);
        self.reach = self.mean_bound.min(largest(self.values.iter().copied()));
        self.sigma *= growth;
        self.follow_slopes();
    }

    fn retreat(&mut self) {
        self.values.clone_from(&self.centre);
    }
}
