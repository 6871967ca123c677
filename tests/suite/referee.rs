//! Judges results by plain float64 loops, with no help from the library's backends or solvers.

use gramsvm::{Gamma, Kernel, Machine, Model, Targets, Task};
use ndarray::{Array, Array1, Array2, ArrayView1, Axis, Dimension};

use crate::assert_ran_on;

fn value(kernel: &Kernel, x: ArrayView1<'_, f64>, y: ArrayView1<'_, f64>) -> f64 {
    let gamma = if let Some(Gamma::Value(gamma)) = kernel.gamma() { gamma } else { f64::NAN };
    let sum = |term: fn(f64, f64) -> f64| x.iter().zip(y).map(|(&a, &b)| term(a, b)).sum::<f64>();
    let quotient = |top: f64, bottom: f64| if bottom == 0.0 { 0.0 } else { top / bottom };
    let in_length_scales = || (2.0 * gamma * sum(|a, b| (a - b).powi(2))).sqrt();
    match *kernel {
        Kernel::Laplacian { .. } => (-gamma * sum(|a, b| (a - b).abs())).exp(),
        Kernel::Chi2 { .. } => {
            (-gamma * sum(|a, b| if a == b { 0.0 } else { (a - b).powi(2) / (a + b) })).exp()
        }
        Kernel::Cosine => quotient(x.dot(&y), x.dot(&x).sqrt() * y.dot(&y).sqrt()),
        Kernel::Intersection => sum(f64::min),
        Kernel::Tanimoto => quotient(x.dot(&y), x.dot(&x) + y.dot(&y) - x.dot(&y)),
        Kernel::Matern32 { .. } => {
            let t = 3f64.sqrt() * in_length_scales();
            (1.0 + t) * (-t).exp()
        }
        Kernel::Matern52 { .. } => {
            let t = 5f64.sqrt() * in_length_scales();
            (1.0 + t + t * t / 3.0) * (-t).exp()
        }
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
    let machine = &model.machines()[0];
    let mut beta = vec![0.0; y.len()];
    for (&vector, &coefficient) in machine.vectors.iter().zip(&machine.coefficients) {
        beta[model.support()[vector as usize]] = coefficient;
    }
    assert!(beta.iter().sum::<f64>().abs() <= 1e-9 * beta.iter().map(|value| value.abs()).sum::<f64>());
    // The extreme gradients among the variables that can go up, and among those that can go down.
    let mut min_up = f64::INFINITY;
    let mut max_low = f64::NEG_INFINITY;
    for ((beta, score), &label) in beta.into_iter().zip(scores(model, x, x)).zip(y) {
        let sign = if label == 1 { 1.0 } else { -1.0 };
        let bound = sign * model.params().c;
        let range = bound.min(0.0)..=bound.max(0.0);
        assert!(range.contains(&beta));
        if beta < *range.end() {
            min_up = min_up.min(score - sign);
        }
        if beta > *range.start() {
            max_low = max_low.max(score - sign);
        }
    }
    (max_low - min_up).max(0.0)
}

/// Asserts that a two-class C-SVC is optimal, reports so truly, used its device, and scores as its coefficients say.
#[track_caller]
pub fn assert_certified(model: &Model, x: &Array2<f64>, y: &Array1<usize>) {
    let gap = kkt_gap(model, x, y);
    let report = model.report();
    let tol = model.params().tol;
    assert!(report.converged() && gap <= 1.001 * tol, "the gap is {gap} in {report:?}");
    assert!((gap - report.kkt_gap).abs() <= 0.01 * tol, "the gap is {gap}, not {}", report.kkt_gap);
    assert_ran_on(model.params().compute.device, &report.usage);
    assert_within(&model.decision_function(x).unwrap(), &scores(model, x, x), tol);
}

/// Asserts the optimality conditions of a linear model of any task, in time linear in the rows. Classes are
/// one against one.
#[track_caller]
pub fn assert_linear_optimum(model: &Model, x: &Array2<f64>, targets: &Targets, weights: &[f64]) {
    let Targets::Labels(labels) = targets else {
        let values = targets.to_values().unwrap_or_default();
        return assert_machine_optimum(model, &model.machines()[0], x, &values, weights);
    };
    let n_classes = labels.classes().len() as u32;
    let pairs = (0..n_classes).flat_map(|first| (first + 1..n_classes).map(move |second| (first, second)));
    for ((first, second), machine) in pairs.zip(model.machines()) {
        let signs: Vec<f64> = labels
            .codes()
            .iter()
            .map(|&class| f64::from(class == second) - f64::from(class == first))
            .collect();
        let pair_weights: Vec<f64> =
            weights.iter().zip(&signs).map(|(weight, sign)| weight * sign.abs()).collect();
        assert_machine_optimum(model, machine, x, &signs, &pair_weights);
    }
}

/// `y` holds each row's sign, or in regression its target.
#[track_caller]
fn assert_machine_optimum(model: &Model, machine: &Machine, x: &Array2<f64>, y: &[f64], weights: &[f64]) {
    let task = model.task();
    let params = model.params();
    let mut beta = Array1::zeros(x.nrows());
    for (&vector, &coefficient) in machine.vectors.iter().zip(&machine.coefficients) {
        beta[model.support()[vector as usize]] = coefficient;
    }
    let scores = x.dot(&beta.dot(x)) + machine.intercept;
    let alpha_sum: f64 = beta.iter().map(|value| value.abs()).sum();
    let nu_weight = params.nu * weights.iter().sum::<f64>();

    let required_sum = if task == Task::OneClass { nu_weight } else { 0.0 };
    assert!((beta.sum() - required_sum).abs() <= 1e-9 * alpha_sum, "{task}: Σβ is {}", beta.sum());
    let tube = if task == Task::Svr { params.epsilon } else { model.report().tube.unwrap_or(0.0) };
    if task == Task::NuSvr {
        let share_used = alpha_sum / (params.c * nu_weight);
        assert!(share_used <= 1.0 + 1e-9 && (share_used >= 1.0 - 1e-9 || tube <= params.tol), "{share_used}");
    }

    // Nu-SVC's coefficients are divided by its margin, and so is its bound.
    let c = match task {
        Task::NuSvc => alpha_sum / nu_weight,
        Task::OneClass => 1.0,
        _ => params.c,
    };
    for (row, (&beta, &score)) in beta.iter().zip(&scores).enumerate() {
        // A variable at its lower bound may clear its margin, and one at its upper bound may violate it.
        let check = |alpha: f64, clearance: f64| {
            let bound = c * weights[row];
            let is_feasible = (0.0..=bound * (1.0 + 1e-9)).contains(&alpha);
            let should_rise = alpha < bound * (1.0 - 1e-9) && clearance < -params.tol;
            let should_fall = alpha > 0.0 && clearance > params.tol;
            assert!(
                is_feasible && !should_rise && !should_fall,
                "{task}: row {row} has α = {alpha} of {bound}, and clears its margin by {clearance}"
            );
        };
        if task.is_classification() {
            check(y[row] * beta, y[row] * score - 1.0);
        } else if task.is_regression() {
            check(beta.max(0.0), tube + (score - y[row]));
            check((-beta).max(0.0), tube - (score - y[row]));
        } else {
            check(beta, score);
        }
    }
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
