//! Seeded, stratified splits.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::targets::Targets;
use crate::error::{Result, require};

/// The rows to train on and the rows to test on, each ascending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The rows to train on.
    pub train: Vec<usize>,
    /// The rows to test on.
    pub test: Vec<usize>,
}

impl Split {
    /// Weights for all the rows, with which a fit learns from the training rows alone.
    ///
    /// # Panics
    /// If a row is out of range, as slice indexing does.
    pub fn training_weights(&self, weights: &[f64]) -> Vec<f64> {
        let mut training_weights = vec![0.0; weights.len()];
        for &row in &self.train {
            training_weights[row] += weights[row];
        }
        training_weights
    }

    fn partition(n_rows: usize, is_test: impl Fn(usize) -> bool) -> Self {
        let (test, train) = (0..n_rows).partition(|&row| is_test(row));
        Self { train, test }
    }
}

/// Sets `test_fraction` of the rows aside at random, and that share of each class.
pub fn train_test_split(n_rows: usize, targets: &Targets, test_fraction: f64, seed: u64) -> Result<Split> {
    let n_test = (test_fraction * n_rows as f64).round();
    let expected = format!("a share of the {n_rows} rows that leaves some on each side");
    require(n_test >= 1.0 && n_test < n_rows as f64, "test_fraction", test_fraction, &expected)?;
    let mut is_test = vec![false; n_rows];
    // Systematic sampling: the first k of the ordered rows hold round(k · n_test / n_rows) test rows.
    let tests_among_first = |count: usize| (count * n_test as usize + n_rows / 2) / n_rows;
    let order = stratified_order(n_rows, strata(n_rows, targets)?, seed);
    for (position, row) in order.into_iter().enumerate() {
        is_test[row] = tests_among_first(position + 1) > tests_among_first(position);
    }
    Ok(Split::partition(n_rows, |row| is_test[row]))
}

/// Deals the rows at random into `folds` test sets, each with its share of each class.
pub fn k_fold(n_rows: usize, targets: &Targets, folds: usize, seed: u64) -> Result<Vec<Split>> {
    let expected = format!("from 2 to the number of rows, {n_rows}");
    require((2..=n_rows).contains(&folds), "folds", folds, &expected)?;
    let fold_of = assign_folds(n_rows, strata(n_rows, targets)?, folds, seed);
    Ok((0..folds).map(|fold| Split::partition(n_rows, |row| fold_of[row] == fold)).collect())
}

/// Each row's fold. The folds share each stratum evenly.
fn assign_folds(n_rows: usize, stratum: impl Fn(usize) -> u32, folds: usize, seed: u64) -> Vec<usize> {
    let mut fold_of = vec![0; n_rows];
    for (position, row) in stratified_order(n_rows, stratum, seed).into_iter().enumerate() {
        fold_of[row] = position % folds;
    }
    fold_of
}

/// Gives a row's class, or the same stratum for all rows if there are no classes.
fn strata(n_rows: usize, targets: &Targets) -> Result<impl Fn(usize) -> u32> {
    targets.check_len(n_rows)?;
    Ok(move |row: usize| if let Targets::Labels(labels) = targets { labels.codes()[row] } else { 0 })
}

/// The rows stratum by stratum, at random within each.
fn stratified_order(n_rows: usize, stratum: impl Fn(usize) -> u32, seed: u64) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..n_rows).collect();
    rows.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    rows.sort_by_key(|&row| stratum(row));
    rows
}
