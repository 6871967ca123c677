//! Whole jobs on one device, each timed and checked against float64 on the CPU.

use std::time::Instant;

use anyhow::{Result, ensure};
use gramsvm::ndarray::{Array1, Array2, ArrayView2, s};
use gramsvm::{Compute, Device, Gram, Kernel, Labels, Params, Svc, Targets, Usage};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

/// A result may differ from the CPU's by this share of its largest value.
const AGREEMENT: f64 = 1e-3;
/// About this many rows of a timed result are computed again.
const CHECKED_ROWS: usize = 20;
/// A timed Gram matrix has at most this many columns, which bounds its memory.
const MAX_GRAM_COLUMNS: usize = 4000;

#[derive(Clone, Copy, Serialize)]
pub struct Shape {
    pub rows: usize,
    pub features: usize,
}

#[derive(Serialize)]
pub struct Timing {
    pub job: &'static str,
    #[serde(flatten)]
    pub shape: Shape,
    pub seconds: f64,
    /// Two operations for each feature of each kernel value that was computed.
    pub gflops: f64,
    /// As [`checked_error`] gives it. A fit's is its certified KKT gap.
    pub error: f64,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Timing {
    fn new(job: &'static str, shape: Shape, seconds: f64, error: f64, usage: Usage) -> Self {
        let gflops = 2e-9 * usage.kernel_values as f64 * shape.features as f64 / seconds;
        Self { job, shape, seconds, gflops, error, usage }
    }
}

impl Shape {
    fn uniform(self, seed: u64) -> Array2<f32> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Array2::from_shape_simple_fn((self.rows, self.features), || random.random_range(-1.0..1.0))
    }

    fn kernel(self) -> Kernel {
        Kernel::rbf(1.0 / self.features as f64)
    }

    /// The distance between the rows that are computed again.
    fn checked_step(self) -> usize {
        self.rows.div_ceil(CHECKED_ROWS)
    }
}

/// The worst error in whole blocks and products, dense and sparse.
pub fn check_kernels(compute: &Compute, shape: Shape) -> Result<f64> {
    let on_device = Gram::new(shape.kernel()).device(compute.clone());
    let on_cpu = Gram::new(shape.kernel()).device(Device::Cpu);
    let dense = shape.uniform(1);
    let sparse = dense.mapv(|value| if value > 0.8 { value } else { 0.0 });
    let mut worst = 0.0f64;
    for x in [sparse, dense] {
        let x_float64 = x.mapv(f64::from);
        let exact = on_cpu.compute(&x_float64, &x_float64)?;
        worst = worst.max(checked_error("a Gram matrix", &on_device.compute(&x, &x)?, 1, exact.view())?);
        // Products with one vector and with many have different shaders.
        for n_vectors in [1, 9] {
            let coefficients = Shape { features: n_vectors, ..shape }.uniform(2);
            let sums = on_device.product(&x, &x, &coefficients)?;
            let exact_sums = exact.dot(&coefficients.mapv(f64::from));
            worst = worst.max(checked_error("a product", &sums, 1, exact_sums.view())?);
        }
    }
    Ok(worst)
}

/// Times a Gram matrix and a product.
pub fn time_kernels(compute: &Compute, shape: Shape) -> Result<[Timing; 2]> {
    let x = shape.uniform(3);
    let y = shape.uniform(4);
    let gram = Gram::new(shape.kernel()).device(compute.clone());
    let step = shape.checked_step();
    let checked_rows = x.slice(s![..;step, ..]).mapv(f64::from);
    let exact = gram.clone().device(Device::Cpu).compute(&checked_rows, &y.mapv(f64::from))?;

    let n_columns = shape.rows.min(MAX_GRAM_COLUMNS);
    let columns = y.slice(s![..n_columns, ..]);
    let mut matrix = Array2::<f32>::zeros((shape.rows, n_columns));
    let (seconds, usage) = fastest(|| gram.compute_into(&x, columns, matrix.view_mut()))?;
    let error = checked_error("a Gram matrix", &matrix, step, exact.slice(s![.., ..n_columns]))?;
    let of_gram = Timing::new("gram", shape, seconds, error, usage);

    let coefficients = y.slice(s![.., ..1]).to_owned();
    let (seconds, (sums, usage)) = fastest(|| gram.product_with_usage(&x, &y, &coefficients))?;
    let error = checked_error("a product", &sums, step, exact.dot(&coefficients.mapv(f64::from)).view())?;
    Ok([of_gram, Timing::new("product", shape, seconds, error, usage)])
}

/// Times a fit and a prediction.
pub fn time_model(compute: &Compute, shape: Shape) -> Result<[Timing; 2]> {
    let x = shape.uniform(3);
    let labels: Array1<bool> = x.rows().into_iter().map(|row| row[0] + row[1] * row[2] > 0.0).collect();
    let targets = Targets::Labels(Labels::new(&labels)?);
    let mut params = Params::from(Svc::new().kernel(shape.kernel()));
    params.compute = compute.clone();
    let (seconds, mut model) = fastest(|| params.fit(&x, &targets, None))?;
    let report = model.report();
    ensure!(report.converged(), "a fit did not converge");
    let of_fit = Timing::new("fit", shape, seconds, report.kkt_gap, report.usage.clone());

    let new = shape.uniform(4);
    let (seconds, (scores, usage)) = fastest(|| model.scores_and_usage(&new))?;
    model.set_compute(Device::Cpu);
    let step = shape.checked_step();
    let on_cpu = model.decision_function(new.slice(s![..;step, ..]))?;
    let error = checked_error("a prediction", &scores, step, on_cpu.view())?;
    Ok([of_fit, Timing::new("predict", shape, seconds, error, usage)])
}

/// The seconds of the fastest of up to three calls, within about a second, and the last one's result.
fn fastest<R>(mut call: impl FnMut() -> gramsvm::Result<R>) -> Result<(f64, R)> {
    let mut times: Vec<f64> = Vec::new();
    loop {
        let started = Instant::now();
        let result = call()?;
        times.push(started.elapsed().as_secs_f64());
        if times.len() == 3 || times.iter().sum::<f64>() >= 1.0 {
            return Ok((times.into_iter().fold(f64::INFINITY, f64::min), result));
        }
    }
}

/// `max |found - exact| / max |exact|`, where `exact` has every `step`th row. It is an error if that is too large, or if
/// any value of any row is not finite.
fn checked_error<T: Copy + Into<f64>>(
    what: &str,
    found: &Array2<T>,
    step: usize,
    exact: ArrayView2<'_, f64>,
) -> Result<f64> {
    ensure!(found.iter().all(|&value| value.into().is_finite()), "{what} holds NaN or an infinity");
    let largest = |values: ArrayView2<'_, f64>| values.fold(0.0, |largest, value| value.abs().max(largest));
    let differences = found.slice(s![..;step, ..]).mapv(Into::<f64>::into) - exact;
    let error = largest(differences.view()) / largest(exact);
    ensure!(error <= AGREEMENT, "{what} differs from the CPU's by {error:.1e} of its largest value");
    Ok(error)
}

#[cfg(test)]
mod tests {
    use gramsvm::ndarray::array;

    use super::checked_error;

    #[test]
    fn nan_and_wrong_values_are_noticed() {
        let exact = array![[1.0], [2.0]];
        let check =
            |between: f32, last: f32| checked_error("it", &array![[1.0], [between], [last]], 2, exact.view());
        assert_eq!(check(7.0, 2.0).unwrap(), 0.0);
        assert!(check(f32::NAN, 2.0).unwrap_err().to_string().contains("NaN"));
        assert!(check(7.0, f32::NAN).unwrap_err().to_string().contains("NaN"));
        assert!(check(7.0, 2.1).unwrap_err().to_string().contains("differs"));
    }
}
