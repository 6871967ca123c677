//! How a classifier's scores become a class.

use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::probability;
use crate::data::Label;
use crate::numeric::simd::vectorised;

/// The most classes that a model may have. One-vs-one then has half a million machines.
pub const MAX_CLASSES: usize = 1000;

/// A classifier's classes, and how its machines divide them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Classes {
    pub labels: Vec<Label>,
    #[serde(rename = "factors")]
    pub class_weights: Vec<f64>,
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
    /// Whether each pair has a machine, whose positive scores point to the second. Otherwise each class has one.
    #[serde(rename = "by_pairs")]
    pub is_one_vs_one: bool,
    /// The classes in the order in which they win ties.
    pub precedence: Vec<usize>,
}

/// The class with the highest value.
struct Winner {
    class: u32,
    /// Its value less the next highest.
    lead: f64,
}

impl Classes {
    pub fn n_machines(&self) -> usize {
        let count = self.labels.len();
        if self.is_one_vs_one { count * count.saturating_sub(1) / 2 } else { count }
    }

    /// The pairs in the order of their machines: (0, 1), (0, 2), … (1, 2), ….
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let count = self.labels.len();
        (0..count).flat_map(move |first| (first + 1..count).map(move |second| (first, second)))
    }

    /// The machine of two classes, and the sign that makes its scores point to `one`.
    pub fn machine_of(&self, one: usize, other: usize) -> (usize, f64) {
        let first = one.min(other);
        let second = one.max(other);
        // Each class i before `first` begins k - 1 - i pairs.
        let earlier_pairs = first * (2 * self.labels.len() - first - 1) / 2;
        let sign = if one == second { 1.0 } else { -1.0 };
        (earlier_pairs + second - first - 1, sign)
    }

    pub(super) fn is_valid(&self) -> bool {
        let count = self.labels.len();
        let mut sorted_precedence = self.precedence.clone();
        sorted_precedence.sort_unstable();
        (2..=MAX_CLASSES).contains(&count)
            && self.labels.is_sorted_by(|a, b| a < b)
            && sorted_precedence.into_iter().eq(0..count)
            && self.class_weights.len() == count
            && self.has_weight.len() == count
            && self.has_weight.contains(&true)
            && (self.is_one_vs_one || count > 2)
    }

    /// The class with the highest weight times probability if the machines know probabilities, and otherwise
    /// the one with the most votes or the highest score.
    pub fn decide(&self, machines: &[Machine], scores: &[f64]) -> u32 {
        match self.probabilities(machines, scores) {
            Some(probabilities) => self.winner(&self.weigh(probabilities)).class,
            None if self.labels.len() == 2 => u32::from(self.points_to_second(0, 1, scores[0])),
            None if self.is_one_vs_one => self.winner(&self.votes(scores)).class,
            None => self.winner(scores).class,
        }
    }

    /// Whether moving each score by up to `error` could change the class, or a score's sign.
    pub fn class_or_sign_may_change(&self, machines: &[Machine], scores: &[f64], error: f64) -> bool {
        any_is_near_zero(scores, error) || self.class_may_change(machines, scores, error)
    }

    /// Whether it could change the class.
    pub fn class_may_change(&self, machines: &[Machine], scores: &[f64], error: f64) -> bool {
        match self.probabilities(machines, scores) {
            Some(probabilities) => {
                let sigmoids = machines.iter().filter_map(|machine| machine.sigmoid);
                let steepest = sigmoids.fold(0.0, |steepest, sigmoid| sigmoid.slope.abs().max(steepest));
                self.winner(&self.weigh(probabilities)).lead <= 2.0 * steepest * error
            }
            None if self.is_one_vs_one => {
                any_is_near_zero(scores, error) && self.vote_may_change(scores, error)
            }
            None => self.winner(scores).lead <= 2.0 * error,
        }
    }

    /// Whether another class would win if every pair within `error` of a tie went against the winner, and for that class.
    fn vote_may_change(&self, scores: &[f64], error: f64) -> bool {
        let sure_votes = self.tally(scores, |_, _, score| [score < -error, score > error]);
        let mut most_votes = self.tally(scores, |_, _, score| [score <= error, score >= -error]);
        let winner = self.winner(&sure_votes).class;
        most_votes[winner as usize] = sure_votes[winner as usize];
        self.winner(&most_votes).class != winner
    }

    /// Each class's probability, if the machines know probabilities.
    pub fn probabilities(&self, machines: &[Machine], scores: &[f64]) -> Option<Vec<f64>> {
        machines.first()?.sigmoid?;
        let of_machines = machines
            .iter()
            .zip(scores)
            .map(|(machine, &score)| machine.sigmoid.unwrap_or_default().at(score));
        let mut probabilities: Vec<f64> = match self.labels.len() {
            2 if self.follows_libsvm => {
                of_machines.map(probability::clamp).flat_map(|second| [1.0 - second, second]).collect()
            }
            2 => of_machines.flat_map(|second| [1.0 - second, second]).collect(),
            _ if self.is_one_vs_one => self.couple(of_machines),
            _ => of_machines
                .zip(&self.has_weight)
                .map(|(own, &has_weight)| if has_weight { own.max(f64::MIN_POSITIVE) } else { 0.0 })
                .collect(),
        };
        let total: f64 = probabilities.iter().sum();
        probabilities.iter_mut().for_each(|probability| *probability /= total);
        Some(probabilities)
    }

    /// A number for each class that ranks them. In one-vs-one it is scikit-learn's `votes + s / (3 (|s| + 1))`,
    /// where `s` sums the class's pairwise scores and so only breaks ties.
    pub fn class_scores(&self, scores: &[f64]) -> Vec<f64> {
        if !self.is_one_vs_one {
            return scores.to_vec();
        }
        let mut sums = vec![0.0; self.labels.len()];
        for ((first, second), score) in self.pairs().zip(scores) {
            sums[first] -= score;
            sums[second] += score;
        }
        let votes = self.votes(scores);
        votes.into_iter().zip(sums).map(|(votes, sum)| votes + sum / (3.0 * (sum.abs() + 1.0))).collect()
    }

    /// Pairwise coupling. Classes without weight would pull the others together, so they stay out of it.
    fn couple(&self, of_pairs: impl Iterator<Item = f64>) -> Vec<f64> {
        let count = self.labels.len();
        let weighted: Vec<usize> = (0..count).filter(|&class| self.has_weight[class]).collect();
        let position =
            |class| if weighted.len() == count { Some(class) } else { weighted.binary_search(&class).ok() };
        let pairs = self.pairs().zip(of_pairs).filter_map(|((first, second), of_second)| {
            let pair = (position(first)?, position(second)?);
            Some((pair, of_second))
        });
        let coupled = probability::couple(weighted.len(), pairs);
        (0..count).map(|class| position(class).map_or(0.0, |position| coupled[position])).collect()
    }

    /// Each probability times its class weight. The weights are scaled to at most 1, so they magnify no error.
    fn weigh(&self, mut probabilities: Vec<f64>) -> Vec<f64> {
        if self.weighs_probabilities {
            let largest = self.class_weights.iter().copied().fold(0.0, f64::max);
            for (probability, weight) in probabilities.iter_mut().zip(&self.class_weights) {
                *probability *= weight / largest;
            }
        }
        probabilities
    }

    fn points_to_second(&self, first: usize, second: usize, score: f64) -> bool {
        if self.follows_libsvm && score == 0.0 {
            let earlier = self.precedence.iter().find(|&&class| class == first || class == second);
            return earlier == Some(&first);
        }
        score >= 0.0
    }

    fn votes(&self, scores: &[f64]) -> Vec<f64> {
        if !self.follows_libsvm {
            return self.tally(scores, |_, _, score| [score < 0.0, score >= 0.0]);
        }
        self.tally(scores, |first, second, score| {
            let is_for_second = self.points_to_second(first, second, score);
            [!is_for_second, is_for_second]
        })
    }

    /// Each class's votes, where `ballot(first, second, score)` says which of a pair get one. The pairs that begin with one
    /// class lie together, so the inner loop is over slices.
    fn tally(&self, mut scores: &[f64], ballot: impl Fn(usize, usize, f64) -> [bool; 2]) -> Vec<f64> {
        let mut votes = vec![0u64; self.labels.len()];
        vectorised(
            #[inline(always)]
            || {
                for first in 0..votes.len() {
                    let (against_later, rest) = scores.split_at(votes.len() - first - 1);
                    let mut first_votes = 0;
                    for (offset, (second_votes, &score)) in
                        votes[first + 1..].iter_mut().zip(against_later).enumerate()
                    {
                        let [for_first, for_second] = ballot(first, first + 1 + offset, score);
                        first_votes += u64::from(for_first);
                        *second_votes += u64::from(for_second);
                    }
                    votes[first] += first_votes;
                    scores = rest;
                }
            },
        );
        votes.into_iter().map(|votes| votes as f64).collect()
    }

    fn winner(&self, values: &[f64]) -> Winner {
        let mut best = 0;
        let mut highest = f64::NEG_INFINITY;
        let mut next_highest = f64::NEG_INFINITY;
        for &class in self.precedence.iter().filter(|&&class| self.has_weight[class]) {
            let value = values[class];
            next_highest = next_highest.max(value.min(highest));
            if value > highest {
                best = class;
                highest = value;
            }
        }
        Winner { class: best as u32, lead: highest - next_highest }
    }
}

fn any_is_near_zero(scores: &[f64], error: f64) -> bool {
    // A fold has no early exit, and so vectorises.
    scores.iter().fold(false, |is_near, score| is_near | (score.abs() <= error))
}
