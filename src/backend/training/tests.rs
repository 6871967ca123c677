//! The cache of columns, seen through the number of kernel values that a matrix computes.

use ndarray::Array2;

use super::TrainingSet;
use crate::backend::device::Device;
use crate::data::IntoSamples;
use crate::kernel::Kernel;
use crate::matrix::KernelMatrix;
use crate::numeric::simd::{Precision, Values};

const N_ROWS: usize = 40;
const COLUMN_BYTES: usize = N_ROWS * size_of::<f32>();

/// Samples with enough features to be worth caching.
fn training_set() -> TrainingSet<'static> {
    let x =
        Array2::from_shape_fn((N_ROWS, 200), |(row, feature)| ((row * row + 7 * feature * row) as f64).sin());
    let samples = (&x).into_samples().unwrap().into_owned();
    TrainingSet::new(&Kernel::rbf(0.005), samples, &Device::Cpu.into()).unwrap()
}

fn first_rows(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// Checks a product against the direct one, and returns how many kernel values it computed.
#[track_caller]
fn values_computed(
    set: &TrainingSet<'_>,
    matrix: &mut dyn KernelMatrix,
    rows: &[u32],
    columns: &[u32],
) -> usize {
    let coefficients: Vec<f64> = columns.iter().map(|&column| 1.0 + f64::from(column)).collect();
    let expected = set.direct().product(rows, columns, &coefficients, Precision::Double).unwrap();
    let before = set.engine.usage().kernel_values;
    let sums = matrix.product(rows, columns, &coefficients, Precision::Single).unwrap();
    assert_eq!(sums.len(), expected.len());
    for (sum, expected) in sums.iter().zip(expected) {
        assert!((sum - expected).abs() < 1e-4, "{sum} should be {expected}");
    }
    (set.engine.usage().kernel_values - before) as usize
}

#[test]
fn the_least_recently_used_column_is_evicted() {
    let set = training_set();
    let rows = first_rows(N_ROWS);
    let mut matrix = set.matrix(3 * COLUMN_BYTES, false);
    matrix.set_active_rows(&rows);
    let mut misses = |columns: &[u32]| values_computed(&set, &mut *matrix, &rows, columns).div_ceil(N_ROWS);
    assert_eq!(misses(&[0]), 1);
    assert_eq!(misses(&[1]), 1);
    assert_eq!(misses(&[2]), 1);
    assert_eq!(misses(&[0]), 0);
    assert_eq!(misses(&[3]), 1);
    assert_eq!(misses(&[0, 2, 3]), 0);
    assert_eq!(misses(&[1]), 1);
}

#[test]
fn a_product_larger_than_the_budget_keeps_what_fits_and_evicts_nothing_that_it_uses() {
    let set = training_set();
    let rows = first_rows(N_ROWS);
    for capacity in [0, 3] {
        let mut matrix = set.matrix(capacity * COLUMN_BYTES, false);
        matrix.set_active_rows(&rows);
        assert_eq!(values_computed(&set, &mut *matrix, &rows, &[4, 5, 6, 7, 8]), 5 * N_ROWS);
        for _ in 0..2 {
            // The rows that are cached as columns are mirrored.
            let expected = (5 - capacity) * (N_ROWS - capacity);
            assert_eq!(values_computed(&set, &mut *matrix, &rows, &[8, 7, 6, 5, 4]), expected);
        }
    }
}

#[test]
fn shrinking_drops_the_columns_unless_they_are_pinned() {
    let set = training_set();
    let all = first_rows(N_ROWS);
    let half = first_rows(N_ROWS / 2);
    for (is_reused, expected) in [(false, 2 * half.len()), (true, 0)] {
        let mut matrix = set.matrix(10 * COLUMN_BYTES, is_reused);
        matrix.set_active_rows(&all);
        values_computed(&set, &mut *matrix, &all, &[1, 2]);
        matrix.set_active_rows(&half);
        assert_eq!(values_computed(&set, &mut *matrix, &half, &[1, 2]), expected);
    }
}

#[test]
fn a_block_reads_cached_columns_and_has_the_same_bits() {
    let set = training_set();
    let rows = first_rows(N_ROWS);
    let mut matrix = set.matrix(10 * COLUMN_BYTES, false);
    matrix.set_active_rows(&rows);
    values_computed(&set, &mut *matrix, &rows, &[3, 9]);

    let samples = [9, 1, 3, 20, 5];
    let mut expected = [0.0; 25];
    set.direct().block(&samples, Values::Single(&mut expected), 5).unwrap();
    let before = set.engine.usage().kernel_values;
    let mut block = [0.0; 25];
    matrix.block(&samples, Values::Single(&mut block), 5).unwrap();
    assert_eq!(block, expected);
    assert_eq!(set.engine.usage().kernel_values - before, 3 * 3);
}
