//! Judges results by plain float64 loops, with no help from the library's backends or solvers.

use gramsvm::{Gamma, Kernel, Model};
use ndarray::{Array, Array1, Array2, ArrayView1, Axis, Dimension};

use crate::assert_ran_on;

fn value(kernel: &Kernel, x: ArrayView1<'_, f64>, y: ArrayView1<'_, f64>) -> f64 {
    let gamma = if let Some(Gamma::Value(gamma)) = kernel.gamma() { gamma } else { f64::NAN };
    match *kernel {
        Kernel::Linear => x.dot(&y),
        Kernel::Polynomial { degree, coef0, .. } => (gamma * x.dot(&y) + coef0).powi(degree as i32),
        Kernel::Rbf { .. } => (-gamma * x.iter().zip(y).map(|(a, b)| (a - b).powi(2)).sum::<f64>()).exp(),
        Kernel::Sigmoid { coef0, .. } => (gamma * x.dot(&y) + coef0).tanh(),
        _ => panic!("the referee knows only the built-in kernels"),
    }
}

pub fn gram(kernel: &Kernel, x: &Array2<f64>, y: &Array2<f64>) -> Array2<f64> {
    Array2::from_shape_fn((x.nrows(), y.nrows()), |(row, column)| value(kernel, x.row(row), y.row(column)))
}

/// The model's expansion at the rows of `x`, where `train` is what it was fitted to.
pub fn scores(model: &Model, train: &Array2<f64>, x: &Array2<f64>) -> Array2<f64> {
    let kernel = gram(model.kernel(), x, &train.select(Axis(0), model.support()));
    Array2::from_shape_fn((x.nrows(), model.machines().len()), |(row, machine)| {
        let machine = &model.machines()[machine];
        machine
            .vectors
            .iter()
            .zip(&machine.coefficients)
            .map(|(&at, c)| c * kernel[[row, at as usize]])
            .sum::<f64>()
            + machine.intercept
    })
}

/// The KKT gap of a two-class C-SVC, whose feasibility it asserts.
pub fn kkt_gap(model: &Model, x: &Array2<f64>, y: &Array1<usize>) -> f64 {
    let (machine, c, mut values) = (&model.machines()[0], model.params().c, vec![0.0; y.len()]);
    machine
        .vectors
        .iter()
        .zip(&machine.coefficients)
        .for_each(|(&at, &value)| values[model.support()[at as usize]] = value);
    assert!(values.iter().sum::<f64>().abs() <= 1e-9 * values.iter().map(|value| value.abs()).sum::<f64>());
    let (mut rise, mut fall) = (f64::INFINITY, f64::NEG_INFINITY);
    for ((value, score), &label) in values.into_iter().zip(scores(model, x, x)).zip(y) {
        let (sign, lower, upper) = if label == 1 { (1.0, 0.0, c) } else { (-1.0, -c, 0.0) };
        assert!((lower..=upper).contains(&value));
        rise = if value < upper { rise.min(score - sign) } else { rise };
        fall = if value > lower { fall.max(score - sign) } else { fall };
    }
    (fall - rise).max(0.0)
}

/// Asserts that a two-class C-SVC is optimal, reports so truly, used its device, and scores as its coefficients say.
#[track_caller]
pub fn assert_certified(model: &Model, x: &Array2<f64>, y: &Array1<usize>) {
    let (gap, report, tol) = (kkt_gap(model, x, y), model.report(), model.params().tol);
    assert!(report.converged() && gap <= 1.001 * tol, "the gap is {gap} in {report:?}");
    assert!((gap - report.kkt_gap).abs() <= 0.01 * tol, "the gap is {gap}, not {}", report.kkt_gap);
    assert_ran_on(model.params().compute.device, &report.usage);
    assert_within(&model.decision_function(x).unwrap(), &scores(model, x, x), tol);
}

pub fn largest<D: Dimension>(values: &Array<f64, D>) -> f64 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// By the worst entry, because a mean would hide an edge tile.
#[track_caller]
pub fn assert_within<T: Copy + Into<f64>, D: Dimension>(
    found: &Array<T, D>,
    expected: &Array<f64, D>,
    error: f64,
) {
    assert_eq!(found.shape(), expected.shape());
    for (at, (&found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found.into() - expected).abs() <= error,
            "entry {at} is {}, not within {error} of {expected}",
            found.into()
        );
    }
}
