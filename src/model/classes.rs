//! How a classifier's scores become a class.

use serde::{Deserialize, Serialize};

use super::{Machine, probability};
use crate::data::Label;

/// A classifier's classes, and how its machines divide them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Classes {
    pub labels: Vec<Label>,
    /// The class weights.
    pub factors: Vec<f64>,
    /// Whether the probabilities are rates, which the class weights multiply when a class is chosen. In format
    /// version 1, which lacks this field, the weights are part of the probabilities already.
    #[serde(default)]
    pub weighs_probabilities: bool,
    /// Whether two rules of LIBSVM's apply: a pair's score of exactly 0 points to the class that comes later in
    /// `precedence`, and the probabilities of two classes are clamped as those of any other pair.
    #[serde(default)]
    pub follows_libsvm: bool,
    /// A class that had no weight is never predicted.
    pub has_weight: Vec<bool>,
    /// A machine for each pair, whose positive scores point to the second; or else one for each class.
    pub by_pairs: bool,
    /// The classes in the order in which they win ties.
    pub precedence: Vec<usize>,
}

impl Classes {
    pub fn n_machines(&self) -> usize {
        let count = self.labels.len();
        if self.by_pairs { count * count.saturating_sub(1) / 2 } else { count }
    }

    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.labels.len();
        (0..count).flat_map(move |first| (first + 1..count).map(move |second| (first, second)))
    }

    /// The machine of two classes, and the sign that makes its scores point to `one`.
    pub fn machine_of(&self, one: usize, other: usize) -> (usize, f64) {
        let (first, second) = (one.min(other), one.max(other));
        (
            first * (2 * self.labels.len() - first - 1) / 2 + second - first - 1,
            if one == second { 1.0 } else { -1.0 },
        )
    }

    /// The class with the highest weight times probability if the machines know probabilities, and otherwise
    /// the one with the most votes or the highest score.
    pub fn decide(&self, machines: &[Machine], scores: &[f64]) -> u32 {
        match self.probabilities(machines, scores) {
            Some(probabilities) => self.best(&self.weigh(probabilities)).0,
            None if self.labels.len() == 2 => u32::from(self.points_to_second(0, 1, scores[0])),
            None if self.by_pairs => self.best(&self.votes(scores)).0,
            None => self.best(scores).0,
        }
    }

    /// Whether moving each score by up to `error` could change the class, or a score's sign.
    pub fn is_fragile(&self, machines: &[Machine], scores: &[f64], error: f64) -> bool {
        let near_zero = scores.iter().fold(false, |near, score| near | (score.abs() <= error));
        near_zero
            || match self.probabilities(machines, scores) {
                Some(probabilities) => {
                    let steepest = machines
                        .iter()
                        .filter_map(|machine| machine.sigmoid)
                        .fold(0.0, |most, sigmoid| sigmoid.slope.abs().max(most));
                    self.best(&self.weigh(probabilities)).1 <= 2.0 * steepest * error
                }
                None => !self.by_pairs && self.best(scores).1 <= 2.0 * error,
            }
    }

    pub fn probabilities(&self, machines: &[Machine], scores: &[f64]) -> Option<Vec<f64>> {
        machines.first()?.sigmoid?;
        let each = machines
            .iter()
            .zip(scores)
            .map(|(machine, &score)| machine.sigmoid.unwrap_or_default().at(score));
        let mut shares: Vec<f64> = match self.labels.len() {
            2 if self.follows_libsvm => {
                each.map(probability::clamp).flat_map(|second| [1.0 - second, second]).collect()
            }
            2 => each.flat_map(|second| [1.0 - second, second]).collect(),
            count if self.by_pairs => {
                // Classes without weight would pull the others together, so they stay out of the coupling.
                let live: Vec<usize> = (0..count).filter(|&class| self.has_weight[class]).collect();
                let rank =
                    |class| if live.len() == count { Some(class) } else { live.binary_search(&class).ok() };
                let pairs = self
                    .pairs()
                    .zip(each)
                    .filter_map(|((first, second), share)| Some(((rank(first)?, rank(second)?), share)));
                let coupled = probability::couple(live.len(), pairs);
                (0..count).map(|class| rank(class).map_or(0.0, |at| coupled[at])).collect()
            }
            _ => each
                .zip(&self.has_weight)
                .map(|(share, &live)| if live { share.max(f64::MIN_POSITIVE) } else { 0.0 })
                .collect(),
        };
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
        Some(shares)
    }

    /// A number for each class that ranks them: its own score, or else its votes, with scikit-learn's
    /// tie-break by the sum of its pairs' scores.
    pub fn rank(&self, scores: &[f64]) -> Vec<f64> {
        if !self.by_pairs {
            return scores.to_vec();
        }
        let mut sums = vec![0.0; self.labels.len()];
        for ((first, second), score) in self.pairs().zip(scores) {
            sums[first] -= score;
            sums[second] += score;
        }
        self.votes(scores)
            .into_iter()
            .zip(sums)
            .map(|(votes, sum)| votes + sum / (3.0 * (sum.abs() + 1.0)))
            .collect()
    }

    /// Each probability times its class weight. The weights are scaled to at most 1, so they magnify no error.
    fn weigh(&self, mut probabilities: Vec<f64>) -> Vec<f64> {
        if self.weighs_probabilities {
            let largest = self.factors.iter().copied().fold(0.0, f64::max);
            probabilities
                .iter_mut()
                .zip(&self.factors)
                .for_each(|(share, factor)| *share *= factor / largest);
        }
        probabilities
    }

    fn points_to_second(&self, first: usize, second: usize, score: f64) -> bool {
        if self.follows_libsvm && score == 0.0 {
            return self.precedence.iter().find(|&&class| class == first || class == second) == Some(&first);
        }
        score >= 0.0
    }

    fn votes(&self, mut scores: &[f64]) -> Vec<f64> {
        let mut votes = vec![0u32; self.labels.len()];
        for first in 0..votes.len() {
            let (own, rest) = scores.split_at(votes.len() - first - 1);
            let mut own_votes = 0;
            for ((second, votes), &score) in votes.iter_mut().enumerate().skip(first + 1).zip(own) {
                let is_for_second = self.points_to_second(first, second, score);
                *votes += u32::from(is_for_second);
                own_votes += u32::from(!is_for_second);
            }
            votes[first] += own_votes;
            scores = rest;
        }
        votes.into_iter().map(f64::from).collect()
    }

    /// The class with the highest merit, and its lead over the next.
    fn best(&self, merits: &[f64]) -> (u32, f64) {
        let (mut best, mut highest, mut next) = (0, f64::NEG_INFINITY, f64::NEG_INFINITY);
        for (class, merit) in self
            .precedence
            .iter()
            .filter(|&&class| self.has_weight[class])
            .map(|&class| (class as u32, merits[class]))
        {
            next = next.max(merit.min(highest));
            if merit > highest {
                (best, highest) = (class, merit);
            }
        }
        (best, highest - next)
    }
}
