//! `gramsvm bench`

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::hardware::{self, Adapter, AdapterKind};
use gramsvm::ndarray::{Array1, Array2, s};
use gramsvm::{Compute, Device, Gram, Kernel, Labels, Params, Svc, Targets, Usage};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::Serialize;
use serde_json::json;

use crate::output;
use crate::progress::Bar;

const FEATURES: [usize; 3] = [16, 128, 784];
/// A result may differ from float64 on the CPU by this share of its largest value.
const AGREEMENT: f64 = 1e-4;

/// Check each adapter against the CPU, then time them all on generated data
#[derive(Args)]
#[command(after_help = "Example:\n  gramsvm bench --rows 200 --json")]
pub struct Bench {
    /// The sizes to time [default: 4000,16000, and 1000 on a software adapter]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(20..=1_000_000))]
    rows: Vec<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Figures {
    name: String,
    /// `None` for the CPU.
    adapter: Option<Adapter>,
    /// Opening the device and compiling its shaders.
    startup_seconds: f64,
    worst_error: f64,
    timings: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    #[serde(rename = "job")]
    operation: &'static str,
    rows: usize,
    features: usize,
    seconds: f64,
    /// Two operations for each feature of each kernel value that was computed.
    gflops: f64,
    #[serde(flatten)]
    usage: Usage,
}

#[derive(Clone, Copy)]
struct Shape {
    rows: usize,
    features: usize,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let adapters = hardware::adapters();
        let discovery_seconds = started.elapsed().as_secs_f64();
        let mut devices = vec![self.measure(None)?];
        for adapter in adapters {
            devices.push(self.measure(Some(adapter))?);
        }
        if self.json {
            return output::print_json(&json!({
                "version": env!("CARGO_PKG_VERSION"),
                "cpu": hardware::cpu(),
                "discovery_seconds": discovery_seconds,
                "devices": devices,
            }));
        }
        devices.iter().try_for_each(Figures::print)
    }

    /// Without an adapter, it measures the CPU.
    fn measure(&self, adapter: Option<Adapter>) -> Result<Figures> {
        let mut name = "cpu".to_owned();
        let mut compute = Compute::from(Device::Cpu);
        if let Some(adapter) = &adapter {
            name = format!("{} ({})", adapter.name, adapter.backend);
            compute.device = Device::Gpu;
            compute.adapter = Some(name.clone());
        }
        let bar = Bar::new("timing");
        // On two rows, all the time goes to opening the device and compiling the shaders.
        let started = Instant::now();
        disagreement(&compute, 2, 1)?;
        let startup_seconds = started.elapsed().as_secs_f64();
        let worst_error = disagreement(&compute, 333, 131)?;
        ensure!(
            worst_error <= AGREEMENT,
            "{name} differs from the CPU by {worst_error:.1e}, so its results cannot be trusted"
        );
        let default_sizes: &[u32] = if is_software(adapter.as_ref()) { &[1000] } else { &[4000, 16_000] };
        let sizes = if self.rows.is_empty() { default_sizes } else { &self.rows };
        let shapes =
            sizes.iter().flat_map(|&rows| FEATURES.map(|features| Shape { rows: rows as usize, features }));
        let mut timings = Vec::new();
        for (done, shape) in shapes.enumerate() {
            bar.advance(done, sizes.len() * FEATURES.len());
            timings.extend(time_operations(&compute, shape)?);
        }
        Ok(Figures { name, adapter, startup_seconds, worst_error, timings })
    }
}

impl Figures {
    fn print(&self) -> Result<()> {
        let Self { name, adapter, startup_seconds, worst_error, timings } = self;
        let headings = ["job", "rows", "features", "seconds", "GFLOP/s", "MB up", "MB down"];
        let mut table = vec![headings.map(String::from).to_vec()];
        table.extend(timings.iter().map(Timing::cells));
        let caveat = if is_software(adapter.as_ref()) {
            "This is a software adapter: its times say nothing about a GPU.\n"
        } else {
            ""
        };
        output::print(format_args!(
            "{name}: start-up {startup_seconds:.3} s, worst error {worst_error:.1e}\n{caveat}{}\n",
            output::table(&table)
        ))
    }
}

impl Timing {
    /// The fastest of up to three calls, within about a second.
    fn of(operation: &'static str, shape: Shape, mut call: impl FnMut() -> Result<Usage>) -> Result<Self> {
        let first_started = Instant::now();
        let mut seconds = f64::INFINITY;
        let mut usage = Usage::default();
        for _ in 0..3 {
            let started = Instant::now();
            usage = call()?;
            seconds = seconds.min(started.elapsed().as_secs_f64());
            if first_started.elapsed().as_secs_f64() >= 1.0 {
                break;
            }
        }
        let gflops = 2e-9 * usage.kernel_values as f64 * shape.features as f64 / seconds;
        Ok(Self { operation, rows: shape.rows, features: shape.features, seconds, gflops, usage })
    }

    fn cells(&self) -> Vec<String> {
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        vec![
            self.operation.into(),
            self.rows.to_string(),
            self.features.to_string(),
            format!("{:.4}", self.seconds),
            format!("{:.1}", self.gflops),
            megabytes(self.usage.bytes_uploaded),
            megabytes(self.usage.bytes_downloaded),
        ]
    }
}

fn is_software(adapter: Option<&Adapter>) -> bool {
    adapter.is_some_and(|adapter| adapter.kind == AdapterKind::Software)
}

fn uniform(rows: usize, features: usize, seed: u64) -> Array2<f32> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, features), || random.random_range(-1.0..1.0))
}

/// The worst error of any shader, as a share of the largest value.
fn disagreement(compute: &Compute, rows: usize, features: usize) -> Result<f64> {
    let kernel = Kernel::rbf(1.0 / features as f64);
    let on_device = Gram::new(kernel.clone()).device(compute.clone());
    let on_cpu = Gram::new(kernel).device(Device::Cpu);
    let dense = uniform(rows, features, 1);
    let sparse = dense.mapv(|value| if value > 0.8 { value } else { 0.0 });
    let mut worst = 0.0f64;
    for x in [sparse, dense] {
        let x_float64 = x.mapv(f64::from);
        let exact = on_cpu.compute(&x_float64, &x_float64)?;
        worst = worst.max(relative_error(&on_device.compute(&x, &x)?, &exact));
        // Products with one vector and with many have different shaders.
        for n_vectors in [1, 9] {
            let coefficients = uniform(rows, n_vectors, 2);
            let product = on_device.product(&x, &x, &coefficients)?;
            worst = worst.max(relative_error(&product, &exact.dot(&coefficients.mapv(f64::from))));
        }
    }
    Ok(worst)
}

/// max |found - exact| / max |exact|.
fn relative_error(found: &Array2<f32>, exact: &Array2<f64>) -> f64 {
    let largest = |values: &Array2<f64>| values.fold(0.0, |largest, value| value.abs().max(largest));
    largest(&(found.mapv(f64::from) - exact)) / largest(exact)
}

fn time_operations(compute: &Compute, shape: Shape) -> Result<Vec<Timing>> {
    let Shape { rows, features } = shape;
    let x = uniform(rows, features, 3);
    let other = uniform(rows, features, 4);
    let kernel = Kernel::rbf(1.0 / features as f64);
    let gram = Gram::new(kernel.clone()).device(compute.clone());
    let mut timings = Vec::new();

    let columns = other.slice(s![..rows.min(4000), ..]);
    let mut matrix = Array2::<f32>::zeros((rows, columns.nrows()));
    timings.push(Timing::of("gram", shape, || Ok(gram.compute_into(&x, columns, matrix.view_mut())?))?);

    let coefficients = other.column(0).to_owned();
    timings.push(Timing::of("product", shape, || Ok(gram.product_with_usage(&x, &other, &coefficients)?.1))?);

    let labels: Array1<bool> = x.rows().into_iter().map(|row| row[0] + row[1] * row[2] > 0.0).collect();
    let targets = Targets::Labels(Labels::new(&labels)?);
    let mut params = Params::from(Svc::new().kernel(kernel));
    params.compute = compute.clone();
    let mut model = None;
    timings.push(Timing::of("fit", shape, || {
        let report = model.insert(params.fit(&x, &targets, None)?).report();
        ensure!(report.converged(), "a fit did not converge");
        Ok(report.usage.clone())
    })?);

    if let Some(model) = model {
        timings.push(Timing::of("predict", shape, || Ok(model.scores_and_usage(&other)?.1))?);
    }
    Ok(timings)
}
