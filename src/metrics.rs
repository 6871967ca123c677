//! How good predictions are.

use std::collections::BTreeMap;

use crate::data::{Label, Labels};
use crate::error::{Error, Result};

/// How often each true class was predicted as each class.
#[derive(Clone, Debug, PartialEq)]
pub struct Confusion {
    classes: Vec<Label>,
    counts: BTreeMap<(usize, usize), u64>,
    /// For each class, its true rows and the rows predicted as it.
    totals: Vec<[u64; 2]>,
}

impl Confusion {
    /// Compares two lists of labels, which need not have the same classes.
    pub fn new(truth: &Labels, predicted: &Labels) -> Result<Self> {
        check_lengths(truth.codes().len(), predicted.codes().len())?;
        let mut classes = [truth.classes(), predicted.classes()].concat();
        classes.sort();
        classes.dedup();
        let ranks = |labels: &Labels| {
            labels
                .classes()
                .iter()
                .map(|label| classes.partition_point(|class| class < label))
                .collect::<Vec<_>>()
        };
        let (ranks, mut counts, mut totals) =
            ([ranks(truth), ranks(predicted)], BTreeMap::new(), vec![[0; 2]; classes.len()]);
        for (&truth, &predicted) in truth.codes().iter().zip(predicted.codes()) {
            let (truth, predicted) = (ranks[0][truth as usize], ranks[1][predicted as usize]);
            *counts.entry((truth, predicted)).or_default() += 1;
            totals[truth][0] += 1;
            totals[predicted][1] += 1;
        }
        Ok(Self { classes, counts, totals })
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
        self.totals[class][0]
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
        share(self.count(class, class), self.totals[class][1])
    }

    /// Of this class's rows, the share that were found. Zero if there are none.
    pub fn recall(&self, class: usize) -> f64 {
        share(self.count(class, class), self.rows(class))
    }
}

/// The root of the mean squared error.
pub fn rmse(truth: &[f64], predicted: &[f64]) -> Result<f64> {
    check_lengths(truth.len(), predicted.len())?;
    Ok((truth.iter().zip(predicted).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / truth.len() as f64).sqrt())
}

/// The share of the variance that the predictions explain. For a constant truth it is 1 if they match, or else 0.
pub fn r2(truth: &[f64], predicted: &[f64]) -> Result<f64> {
    let mean = truth.iter().sum::<f64>() / truth.len() as f64;
    let (error, spread) = (rmse(truth, predicted)?, rmse(truth, &vec![mean; truth.len()])?);
    Ok(if spread > 0.0 { 1.0 - (error / spread).powi(2) } else { f64::from(error == 0.0) })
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
