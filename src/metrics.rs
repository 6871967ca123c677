//! How good predictions are.

use std::collections::BTreeMap;

use crate::data::{Label, Labels};
use crate::error::{Error, Result};

/// How often each true class was predicted as each class.
#[derive(Clone, Debug, PartialEq)]
pub struct Confusion {
    classes: Vec<Label>,
    counts: BTreeMap<(usize, usize), u64>,
    /// For each class, the rows that are of it.
    true_totals: Vec<u64>,
    /// For each class, the rows that were predicted as it.
    predicted_totals: Vec<u64>,
}

impl Confusion {
    /// Compares two lists of labels, which need not have the same classes.
    pub fn new(truth: &Labels, predicted: &Labels) -> Result<Self> {
        check_lengths(truth.codes().len(), predicted.codes().len())?;
        let both = truth.chain(predicted);
        let classes = both.classes().to_vec();
        let (truth, predicted) = both.codes().split_at(truth.codes().len());
        let mut counts = BTreeMap::new();
        let mut true_totals = vec![0; classes.len()];
        let mut predicted_totals = vec![0; classes.len()];
        for (&truth, &predicted) in truth.iter().zip(predicted) {
            *counts.entry((truth as usize, predicted as usize)).or_default() += 1;
            true_totals[truth as usize] += 1;
            predicted_totals[predicted as usize] += 1;
        }
        Ok(Self { classes, counts, true_totals, predicted_totals })
    }

    /// The classes of either list, ascending. The other methods take positions in this.
    pub fn classes(&self) -> &[Label] {
        &self.classes
    }

    /// The rows of the class `truth` that were predicted as `predicted`.
    pub fn count(&self, truth: usize, predicted: usize) -> u64 {
        self.counts.get(&(truth, predicted)).copied().unwrap_or(0)
    }

    /// The rows that truly are of this class.
    pub fn rows(&self, class: usize) -> u64 {
        self.true_totals[class]
    }

    /// The rows that were predicted as this class.
    pub fn predicted(&self, class: usize) -> u64 {
        self.predicted_totals[class]
    }

    /// The harmonic mean of this class's precision and recall.
    pub fn f1(&self, class: usize) -> f64 {
        share(2 * self.count(class, class), self.rows(class) + self.predicted(class))
    }

    /// The rows that were predicted rightly.
    pub fn correct(&self) -> u64 {
        (0..self.classes.len()).map(|class| self.count(class, class)).sum()
    }

    /// Their share of all rows.
    pub fn accuracy(&self) -> f64 {
        share(self.correct(), self.counts.values().sum())
    }

    /// Of the rows predicted as this class, the share that are. Zero if there are none.
    pub fn precision(&self, class: usize) -> f64 {
        share(self.count(class, class), self.predicted(class))
    }

    /// Of this class's rows, the share that were found. Zero if there are none.
    pub fn recall(&self, class: usize) -> f64 {
        share(self.count(class, class), self.rows(class))
    }
}

/// The root of the mean squared error.
pub fn rmse(truth: &[f64], predicted: &[f64]) -> Result<f64> {
    check_lengths(truth.len(), predicted.len())?;
    let squared_error: f64 = truth.iter().zip(predicted).map(|(a, b)| (a - b).powi(2)).sum();
    Ok((squared_error / truth.len() as f64).sqrt())
}

/// The share of the variance that the predictions explain. For a constant truth it is 1 if they match, or else 0.
pub fn r2(truth: &[f64], predicted: &[f64]) -> Result<f64> {
    let mean = truth.iter().sum::<f64>() / truth.len() as f64;
    let error = rmse(truth, predicted)?;
    let deviation = rmse(truth, &vec![mean; truth.len()])?;
    Ok(if deviation > 0.0 { 1.0 - (error / deviation).powi(2) } else { f64::from(error == 0.0) })
}

/// The chance that a positive row scores above a negative one, with ties counting half.
pub fn roc_auc(is_positive: &[bool], scores: &[f64]) -> Result<f64> {
    check_lengths(is_positive.len(), scores.len())?;
    let mut ranked: Vec<(f64, bool)> = scores.iter().copied().zip(is_positive.iter().copied()).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    // This is the Mann-Whitney U statistic, over the number of pairs.
    let mut wins = 0.0;
    let mut positives = 0.0;
    let mut negatives = 0.0;
    for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|(_, is_positive)| *is_positive).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    if positives == 0.0 || negatives == 0.0 {
        return Err(Error::Data("ROC AUC needs rows of both kinds".into()));
    }
    Ok(wins / (positives * negatives))
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn check_lengths(truth: usize, predicted: usize) -> Result<()> {
    if truth == predicted && truth > 0 {
        return Ok(());
    }
    Err(Error::Data(format!(
        "there are {truth} targets and {predicted} predictions, but there must be as many of each, and some"
    )))
}
