//! Platt scaling: fits a sigmoid to a machine's scores on rows that it was not trained on.

use super::Subproblems;
use super::trainer::{Solved, Trained, scores, solve};
use crate::backend::TrainingSet;
use crate::data::assign_folds;
use crate::error::{Error, Result};
use crate::formulation::Example;
use crate::matrix::KernelMatrix;
use crate::model::PlattScaling;
use crate::params::Params;
use crate::solver::{Monitor, Status};
use crate::threads;

pub const FOLDS: usize = 5;
/// Scores that are off by this much move a sigmoid far less than the choice of folds does.
const FOLD_TOL: f64 = 0.02;

/// Sets the machine's sigmoid. Each fold starts from the whole solution, with its own rows' weights at zero.
///
/// Class weights are costs. They shape the scores, but not the sigmoid, so that its probabilities are rates.
pub(super) fn calibrate(
    params: &Params,
    subproblems: &Subproblems,
    examples: &[Example],
    solved: Option<&Solved>,
    (set, matrix): (&TrainingSet<'_>, &mut dyn KernelMatrix),
    monitor: &Monitor,
    trained: &mut Trained,
) -> Result<()> {
    let (in_sample, positives) =
        (scores(examples, solved), examples.iter().filter(|example| example.target > 0.0).count());
    let mut held_out = in_sample.clone();
    // With fewer rows than folds, holding one out tips the balance against it, and scores come out reversed.
    let whole = solved.filter(|_| positives.min(examples.len() - positives) >= FOLDS);
    let fold_of = assign_folds(examples.len(), |at| u32::from(examples[at].target > 0.0), FOLDS, params.seed);
    let loose = Params { tol: params.tol.max(FOLD_TOL), ..params.clone() };
    let solve_fold = |fold: usize, matrix: &mut dyn KernelMatrix| {
        let Some(whole) = whole else {
            monitor.finish_one();
            return Ok(None);
        };
        let rest: Vec<Example> = examples
            .iter()
            .zip(&fold_of)
            .map(|(&example, &own)| Example {
                weight: if own == fold { 0.0 } else { example.weight },
                ..example
            })
            .collect();
        match solve(&loose, subproblems, &rest, matrix, Some(whole.solution.point.clone()), monitor) {
            // A fold that leaves nu-SVC no margin has no scores, so its rows keep the whole model's.
            Err(Error::Unsolvable(_)) => Ok(None),
            solved => solved
                .map(|solved| solved.map(|solved| (solved.solution.status, scores(&rest, Some(&solved))))),
        }
    };
    // On the CPU the folds take turns with the cached columns. On a GPU they run together, and share dispatches.
    let folds = if set.runs_folds_together() {
        threads::queue(FOLDS, |fold| solve_fold(fold, &mut *set.matrix(0, false)))
    } else {
        (0..FOLDS).map(|fold| solve_fold(fold, matrix)).collect()
    };
    for (fold, (status, fresh)) in
        folds?.into_iter().enumerate().filter_map(|(fold, found)| Some((fold, found?)))
    {
        trained.status = trained.status.max(status);
        let own = held_out
            .iter_mut()
            .zip(fresh)
            .zip(&fold_of)
            .filter(|&(_, &own)| own == fold && status != Status::TimeLimit);
        own.for_each(|((score, fresh), _)| *score = fresh);
    }
    let observed: Vec<Example> =
        examples.iter().map(|&example| subproblems.without_class_weight(example)).collect();
    trained.machine.sigmoid = Some(rising_sigmoid(&observed, &held_out, &in_sample));
    Ok(())
}

/// A falling sigmoid would reverse the classes. It means that the held-out scores say nothing, so then only
/// the direction is taken from the training scores, the slope is kept gentle, and the mean score gets the base rate.
fn rising_sigmoid(examples: &[Example], held_out: &[f64], in_sample: &[f64]) -> PlattScaling {
    let sigmoid = fit_sigmoid(examples, held_out);
    if sigmoid.slope > 0.0 {
        return sigmoid;
    }
    let slope = fit_sigmoid(examples, in_sample).slope.clamp(0.01, 0.5);
    let base_log_odds = fit_sigmoid(examples, &vec![0.0; examples.len()]).offset;
    let total: f64 = examples.iter().map(|example| example.weight).sum();
    let mean_score: f64 =
        examples.iter().zip(held_out).map(|(example, score)| example.weight / total * score).sum();
    PlattScaling { slope, offset: base_log_odds - slope * mean_score }
}

/// Minimises the weighted log loss against Platt's softened targets, by Newton's method with backtracking
/// (Lin, Lin and Weng, 2007).
fn fit_sigmoid(examples: &[Example], scores: &[f64]) -> PlattScaling {
    let positives = examples.iter().filter(|example| example.target > 0.0).count() as f64;
    let softened = [1.0 / (examples.len() as f64 - positives + 2.0), (positives + 1.0) / (positives + 2.0)];
    let total: f64 = examples.iter().map(|example| example.weight).sum();
    // The loss, its gradient, and its Hessian's three entries.
    let measure = |PlattScaling { slope, offset }: PlattScaling| {
        let mut sums = [0.0, 0.0, 0.0, 1e-12, 0.0, 1e-12];
        for (example, &score) in examples.iter().zip(scores) {
            let (odds, target) = (slope * score + offset, softened[usize::from(example.target > 0.0)]);
            let tail = (-odds.abs()).exp();
            let probability = if odds >= 0.0 { 1.0 } else { tail } / (1.0 + tail);
            let (loss, miss, bend) = (
                odds.max(0.0) + (1.0 + tail).ln() - target * odds,
                probability - target,
                probability * (1.0 - probability),
            );
            let terms = [loss, miss * score, miss, bend * score * score, bend * score, bend];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += example.weight / total * term);
        }
        sums
    };
    // A score of 1 is on the margin, so a slope of that order is close. Huge scores need a gentler start.
    let typical = scores.iter().map(|score| score.abs()).sum::<f64>() / scores.len().max(1) as f64;
    let mut sigmoid = PlattScaling { slope: 2.0 / typical.max(1.0), offset: 0.0 };
    let mut here = measure(sigmoid);
    for _ in 0..100 {
        let [loss, by_slope, by_offset, aa, ab, bb] = here;
        let determinant = aa * bb - ab * ab;
        let step =
            [(ab * by_offset - bb * by_slope) / determinant, (ab * by_slope - aa * by_offset) / determinant];
        let descent = step[0] * by_slope + step[1] * by_offset;
        let mut tries = (0..50).take_while(|_| descent < -1e-9 * loss).map(|halvings| {
            let length = 0.5f64.powi(halvings);
            let next = PlattScaling {
                slope: sigmoid.slope + length * step[0],
                offset: sigmoid.offset + length * step[1],
            };
            (length, next, measure(next))
        });
        let Some((_, next, there)) =
            tries.find(|(length, _, there)| there[0] < loss + 1e-4 * length * descent)
        else {
            break;
        };
        (sigmoid, here) = (next, there);
    }
    sigmoid
}
