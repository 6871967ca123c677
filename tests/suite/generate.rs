//! Seeded data.

use gramsvm::{Kernel, Labels, Params, Targets, Task};
use ndarray::{Array1, Array2};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use sprs::CsMat;

pub const TASKS: [Task; 5] = [Task::Svc, Task::NuSvc, Task::Svr, Task::NuSvr, Task::OneClass];

pub fn kernels() -> [Kernel; 4] {
    [Kernel::Linear, Kernel::polynomial(0.1, 3, -0.5), Kernel::rbf(0.1), Kernel::sigmoid(0.05, -0.3)]
}

/// About normal, with variance 1, where it is not zero.
pub fn thinned(rows: usize, features: usize, density: f64, seed: u64) -> Array2<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut value = || {
        if random.random_bool(density) { (0..3).map(|_| random.random_range(-1.0..1.0)).sum() } else { 0.0 }
    };
    Array2::from_shape_simple_fn((rows, features), &mut value)
}

pub fn noise(rows: usize, features: usize, seed: u64) -> Array2<f64> {
    thinned(rows, features, 1.0, seed)
}

/// Classes in turn, each a unit cloud whose centre is about `spread` from the origin in each feature.
pub fn blobs(
    rows: usize,
    features: usize,
    classes: usize,
    spread: f64,
    seed: u64,
) -> (Array2<f64>, Array1<usize>) {
    let mut x = noise(rows, features, seed);
    let y = Array1::from_iter((0..rows).map(|row| row % classes));
    x.indexed_iter_mut().for_each(|((row, feature), value)| {
        *value +=
            spread * (std::f64::consts::TAU * y[row] as f64 / classes as f64 + 1.3 * feature as f64).cos();
    });
    (x, y)
}

pub fn sparse(x: &Array2<f64>) -> CsMat<f64> {
    CsMat::csr_from_dense(x.view(), 0.0)
}

pub fn params(task: Task, kernel: Kernel) -> Params {
    let mut params = Params::default();
    params.task = task;
    params.kernel = kernel;
    params
}

/// Three classes, or a smooth value, as suits the task.
pub fn targets(task: Task, x: &Array2<f64>) -> Targets {
    let values =
        x.rows().into_iter().map(|row| (row.sum() / (row.len() as f64).sqrt()).tanh() + 0.3 * row[0].sin());
    match task {
        Task::OneClass => Targets::None,
        Task::Svr | Task::NuSvr => Targets::Values(values.collect()),
        _ => {
            let values: Vec<f64> = values.collect();
            let third = |value: &f64| 3 * values.iter().filter(|&other| other < value).count() / values.len();
            Targets::Labels(Labels::new(&values.iter().map(third).collect::<Vec<_>>()).unwrap())
        }
    }
}
