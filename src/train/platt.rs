//! Platt scaling (Platt, 1999): fits a sigmoid to a machine's scores on rows that it was not trained on.

use super::solve::{SolvedProblem, TrainedMachine, solve};
use super::trainer::Trainer;
use crate::data::{Labels, Split, Targets, k_fold};
use crate::error::{Error, Result};
use crate::formulation::Example;
use crate::matrix::KernelMatrix;
use crate::model::PlattScaling;
use crate::params::Params;
use crate::solver::{Monitor, Point, Status};
use crate::threads;

pub(super) const FOLDS: usize = 5;
/// Scores that are off by this much move a sigmoid far less than the choice of folds does.
const FOLD_TOL: f64 = 0.02;

/// The range of the slope where the held-out scores say nothing.
const GENTLEST_FALLBACK_SLOPE: f64 = 0.01;
const STEEPEST_FALLBACK_SLOPE: f64 = 0.5;

const MAX_NEWTON_STEPS: usize = 100;
const MAX_HALVINGS: i32 = 50;
/// Newton's method stops once a step promises less than this share of the loss.
const NEWTON_TOL: f64 = 1e-9;
/// A step is taken if it gains this share of what its slope promises (Armijo's condition).
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// This is added to the Hessian's diagonal, which keeps it definite when all scores are equal.
const RIDGE: f64 = 1e-12;

/// What the calibrations of all of a fit's machines share.
pub(super) struct Calibration<'a, 's> {
    pub trainer: &'a Trainer<'s>,
    pub params: &'a Params,
    pub monitor: &'a Monitor,
}

/// A machine that was trained without one fold.
struct FoldFit {
    status: Status,
    /// Its score of every example.
    scores: Vec<f64>,
}

impl Calibration<'_, '_> {
    /// Sets the machine's sigmoid.
    ///
    /// Class weights are costs. They shape the scores, but not the sigmoid, so that its probabilities are rates.
    pub fn calibrate(
        &self,
        trained: &mut TrainedMachine,
        examples: &[Example],
        solved: Option<&SolvedProblem>,
        matrix: &mut dyn KernelMatrix,
    ) -> Result<()> {
        let in_sample = match solved {
            Some(solved) => solved.scores(examples.len()),
            None => vec![trained.machine.intercept; examples.len()],
        };
        // An example keeps the whole machine's score unless its fold gives it another.
        let mut held_out = in_sample.clone();

        let n_positive = count_positives(examples);
        // With fewer rows than folds, holding one out tips the balance against it, and scores come out reversed.
        let has_enough_rows = n_positive.min(examples.len() - n_positive) >= FOLDS;
        if let Some(solved) = solved.filter(|_| has_enough_rows) {
            let splits = stratified_folds(examples, self.params.seed)?;
            let fits = self.fit_folds(examples, &splits, &solved.solution.point, matrix)?;
            for (split, fit) in splits.iter().zip(fits) {
                let Some(FoldFit { status, scores }) = fit else { continue };
                trained.status = trained.status.max(status);
                if status != Status::TimeLimit {
                    split.test.iter().for_each(|&example| held_out[example] = scores[example]);
                }
            }
        } else {
            (0..FOLDS).for_each(|_| self.monitor.finish_one());
        }

        let targets = &self.trainer.subproblems.targets;
        let unweighted_by_class: Vec<Example> =
            examples.iter().map(|&example| targets.without_class_weight(example)).collect();
        trained.machine.sigmoid = Some(rising_sigmoid(&unweighted_by_class, &held_out, &in_sample));
        Ok(())
    }

    /// Each fold starts from the whole solution, with its test rows' weights at zero.
    fn fit_folds(
        &self,
        examples: &[Example],
        splits: &[Split],
        start: &Point,
        matrix: &mut dyn KernelMatrix,
    ) -> Result<Vec<Option<FoldFit>>> {
        let Trainer { rows, subproblems, .. } = self.trainer;
        let params = Params { tol: self.params.tol.max(FOLD_TOL), ..self.params.clone() };
        let weights: Vec<f64> = examples.iter().map(|example| example.weight).collect();
        let fit_fold = |split: &Split, matrix: &mut dyn KernelMatrix| {
            let reweighted = examples.iter().zip(split.training_weights(&weights));
            let examples: Vec<Example> =
                reweighted.map(|(&example, weight)| Example { weight, ..example }).collect();
            match solve(&params, subproblems, &examples, matrix, Some(start.clone()), self.monitor) {
                Ok(Some(solved)) => Ok(Some(FoldFit {
                    status: solved.solution.status,
                    scores: solved.scores(examples.len()),
                })),
                // A fold that leaves nu-SVC no margin has no scores.
                Ok(None) | Err(Error::Unsolvable(_)) => Ok(None),
                Err(error) => Err(error),
            }
        };
        // On the CPU the folds take turns with the cached columns. On a GPU they run together, and share dispatches.
        if rows.runs_folds_together() {
            threads::queue(splits.len(), |fold| fit_fold(&splits[fold], &mut *rows.matrix(0, false)))
        } else {
            splits.iter().map(|split| fit_fold(split, matrix)).collect()
        }
    }
}

fn count_positives(examples: &[Example]) -> usize {
    examples.iter().filter(|example| example.target > 0.0).count()
}

/// The splits hold positions in `examples`.
fn stratified_folds(examples: &[Example], seed: u64) -> Result<Vec<Split>> {
    let is_positive: Vec<bool> = examples.iter().map(|example| example.target > 0.0).collect();
    k_fold(examples.len(), &Targets::Labels(Labels::new(&is_positive)?), FOLDS, seed)
}

/// A falling sigmoid would reverse the classes. It means that the held-out scores say nothing, so then only
/// the direction is taken from the training scores, the slope is kept gentle, and the mean score gets the base rate.
fn rising_sigmoid(examples: &[Example], held_out: &[f64], in_sample: &[f64]) -> PlattScaling {
    let sigmoid = fit_sigmoid(examples, held_out);
    if sigmoid.slope > 0.0 {
        return sigmoid;
    }
    let slope =
        fit_sigmoid(examples, in_sample).slope.clamp(GENTLEST_FALLBACK_SLOPE, STEEPEST_FALLBACK_SLOPE);
    let base_log_odds = fit_sigmoid(examples, &vec![0.0; examples.len()]).offset;
    let total: f64 = examples.iter().map(|example| example.weight).sum();
    let mean_score: f64 =
        examples.iter().zip(held_out).map(|(example, score)| example.weight / total * score).sum();
    PlattScaling { slope, offset: base_log_odds - slope * mean_score }
}

/// Minimises the log loss by Newton's method with backtracking (Lin, Lin and Weng, 2007).
fn fit_sigmoid(examples: &[Example], scores: &[f64]) -> PlattScaling {
    let loss = LogLoss::new(examples, scores);
    // A score of 1 is on the margin, so a slope of that order is close. Huge scores need a gentler start.
    let mean_size = scores.iter().map(|score| score.abs()).sum::<f64>() / scores.len().max(1) as f64;
    let mut current = loss.at(PlattScaling { slope: 2.0 / mean_size.max(1.0), offset: 0.0 });
    for _ in 0..MAX_NEWTON_STEPS {
        match loss.newton_step(&current) {
            Some(next) => current = next,
            None => break,
        }
    }
    current.sigmoid
}

/// The weighted mean of `log(1 + eᶻ) - t z`, where `z = slope × score + offset`.
struct LogLoss<'a> {
    examples: &'a [Example],
    scores: &'a [f64],
    /// Platt's softened targets `t`: `1 / (N₋ + 2)` and `(N₊ + 1) / (N₊ + 2)`.
    negative_target: f64,
    positive_target: f64,
    total_weight: f64,
}

/// The loss of one sigmoid, and its derivatives by the slope `a` and the offset `b`.
struct Iterate {
    sigmoid: PlattScaling,
    loss: f64,
    gradient: [f64; 2],
    /// The entries `aa`, `ab` and `bb`.
    hessian: [f64; 3],
}

impl<'a> LogLoss<'a> {
    fn new(examples: &'a [Example], scores: &'a [f64]) -> Self {
        let n_positive = count_positives(examples) as f64;
        let n_negative = examples.len() as f64 - n_positive;
        Self {
            examples,
            scores,
            negative_target: 1.0 / (n_negative + 2.0),
            positive_target: (n_positive + 1.0) / (n_positive + 2.0),
            total_weight: examples.iter().map(|example| example.weight).sum(),
        }
    }

    fn at(&self, sigmoid: PlattScaling) -> Iterate {
        let mut sum = Iterate { sigmoid, loss: 0.0, gradient: [0.0; 2], hessian: [RIDGE, 0.0, RIDGE] };
        for (example, &score) in self.examples.iter().zip(self.scores) {
            let weight = example.weight / self.total_weight;
            let target = if example.target > 0.0 { self.positive_target } else { self.negative_target };
            let log_odds = sigmoid.slope * score + sigmoid.offset;
            // Everything is written through e^-|z|, which cannot overflow.
            let tail = (-log_odds.abs()).exp();
            let probability = if log_odds >= 0.0 { 1.0 / (1.0 + tail) } else { tail / (1.0 + tail) };
            let residual = probability - target;
            let curvature = probability * (1.0 - probability);

            sum.loss += weight * (log_odds.max(0.0) + (1.0 + tail).ln() - target * log_odds);
            sum.gradient[0] += weight * (residual * score);
            sum.gradient[1] += weight * residual;
            sum.hessian[0] += weight * (curvature * score * score);
            sum.hessian[1] += weight * (curvature * score);
            sum.hessian[2] += weight * curvature;
        }
        sum
    }

    /// The next iterate along `-H⁻¹ g`, or `None` if no step gains enough.
    fn newton_step(&self, from: &Iterate) -> Option<Iterate> {
        let [by_slope, by_offset] = from.gradient;
        let [aa, ab, bb] = from.hessian;
        let determinant = aa * bb - ab * ab;
        let slope_step = (ab * by_offset - bb * by_slope) / determinant;
        let offset_step = (ab * by_slope - aa * by_offset) / determinant;
        let directional_derivative = slope_step * by_slope + offset_step * by_offset;
        let is_promising = directional_derivative < -NEWTON_TOL * from.loss;
        if !is_promising {
            return None;
        }
        for halvings in 0..MAX_HALVINGS {
            let length = 0.5f64.powi(halvings);
            let next = self.at(PlattScaling {
                slope: from.sigmoid.slope + length * slope_step,
                offset: from.sigmoid.offset + length * offset_step,
            });
            if next.loss < from.loss + SUFFICIENT_DECREASE * length * directional_derivative {
                return Some(next);
            }
        }
        None
    }
}
