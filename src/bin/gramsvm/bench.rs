//! `gramsvm bench`

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::hardware::Adapter;
use gramsvm::ndarray::{Array1, Array2, s};
use gramsvm::{Compute, Device, Gram, Kernel, Svc, Usage};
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
    job: &'static str,
    rows: usize,
    features: usize,
    seconds: f64,
    /// Two operations for each feature of each kernel value that was computed.
    gflops: f64,
    #[serde(flatten)]
    usage: Usage,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let (adapters, discovery_seconds) = (gramsvm::hardware::adapters(), started.elapsed().as_secs_f64());
        let all: Vec<Figures> = [None]
            .into_iter()
            .chain(adapters.into_iter().map(Some))
            .map(|adapter| self.measure(adapter))
            .collect::<Result<_>>()?;
        if self.json {
            return output::print_json(
                &json!({ "version": env!("CARGO_PKG_VERSION"), "cpu": gramsvm::hardware::cpu(), "discovery_seconds": discovery_seconds, "devices": all }),
            );
        }
        for Figures { name, adapter, startup_seconds, worst_error, timings } in all {
            let mut table = vec![
                ["job", "rows", "features", "seconds", "GFLOP/s", "MB up", "MB down"]
                    .map(String::from)
                    .to_vec(),
            ];
            for Timing { job, rows, features, seconds, gflops, usage } in timings {
                let [up, down] = [usage.bytes_uploaded, usage.bytes_downloaded]
                    .map(|bytes| format!("{:.1}", bytes as f64 / 1e6));
                table.push(vec![
                    job.into(),
                    rows.to_string(),
                    features.to_string(),
                    format!("{seconds:.4}"),
                    format!("{gflops:.1}"),
                    up,
                    down,
                ]);
            }
            let caveat = if is_software(adapter.as_ref()) {
                "This is a software adapter: its times say nothing about a GPU.\n"
            } else {
                ""
            };
            output::print(format_args!(
                "{name}: start-up {startup_seconds:.3} s, worst error {worst_error:.1e}\n{caveat}{}\n",
                output::table(&table)
            ))?;
        }
        Ok(())
    }

    fn measure(&self, adapter: Option<Adapter>) -> Result<Figures> {
        let name = adapter
            .as_ref()
            .map_or("cpu".into(), |adapter| format!("{} ({})", adapter.name, adapter.backend));
        let compute = adapter.as_ref().map_or(Device::Cpu.into(), |_| Compute {
            device: Device::Gpu,
            adapter: Some(name.clone()),
            ..Compute::default()
        });
        let (bar, started) = (Bar::new("timing"), Instant::now());
        disagreement(&compute, 2, 1)?;
        let (startup_seconds, worst_error) =
            (started.elapsed().as_secs_f64(), disagreement(&compute, 333, 131)?);
        ensure!(
            worst_error <= AGREEMENT,
            "{name} differs from the CPU by {worst_error:.1e}, so its results cannot be trusted"
        );
        let usual: &[u32] = if is_software(adapter.as_ref()) { &[1000] } else { &[4000, 16_000] };
        let (sizes, mut timings) = (if self.rows.is_empty() { usual } else { &self.rows }, Vec::new());
        for (done, (&rows, features)) in
            sizes.iter().flat_map(|rows| FEATURES.map(|features| (rows, features))).enumerate()
        {
            bar.advance(done, sizes.len() * FEATURES.len());
            timings.extend(time_jobs(&compute, rows as usize, features)?);
        }
        Ok(Figures { name, adapter, startup_seconds, worst_error, timings })
    }
}

fn is_software(adapter: Option<&Adapter>) -> bool {
    adapter.is_some_and(|adapter| adapter.kind == gramsvm::hardware::AdapterKind::Software)
}

fn uniform(rows: usize, features: usize, seed: u64) -> Array2<f32> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, features), || random.random_range(-1.0..1.0))
}

/// The worst error of any shader, as a share of the largest value.
fn disagreement(compute: &Compute, rows: usize, features: usize) -> Result<f64> {
    let (x, kernel, mut worst) = (uniform(rows, features, 1), Kernel::rbf(1.0 / features as f64), 0.0f64);
    for x in [x.mapv(|value| if value > 0.8 { value } else { 0.0 }), x] {
        let (subject, wide) = (Gram::new(kernel.clone()).device(compute.clone()), x.mapv(f64::from));
        let exact = Gram::new(kernel.clone()).device(Device::Cpu).compute(&wide, &wide)?;
        let mut pairs = vec![(subject.compute(&x, &x)?, exact.clone())];
        for coefficients in [1, 9].map(|outputs| uniform(rows, outputs, 2)) {
            pairs.push((subject.product(&x, &x, &coefficients)?, exact.dot(&coefficients.mapv(f64::from))));
        }
        let largest = |values: &Array2<f64>| values.fold(0.0, |largest, value| value.abs().max(largest));
        worst = pairs
            .iter()
            .map(|(found, exact)| largest(&(found.mapv(f64::from) - exact)) / largest(exact))
            .fold(worst, f64::max);
    }
    Ok(worst)
}

fn time_jobs(compute: &Compute, rows: usize, features: usize) -> Result<Vec<Timing>> {
    let (x, other, kernel) =
        (uniform(rows, features, 3), uniform(rows, features, 4), Kernel::rbf(1.0 / features as f64));
    let labels: Array1<bool> = x.rows().into_iter().map(|row| row[0] + row[1] * row[2] > 0.0).collect();
    let (gram, coefficients) =
        (Gram::new(kernel.clone()).device(compute.clone()), other.column(0).to_owned());
    let mut params = gramsvm::Params::from(Svc::new().kernel(kernel));
    params.compute = compute.clone();
    let (targets, mut model) = (gramsvm::Targets::Labels(gramsvm::Labels::new(&labels)?), None);
    // The fastest of up to three runs, within about a second.
    let time = |job: &'static str, call: &mut dyn FnMut() -> Result<Usage>| {
        let (mut seconds, mut usage, all) = (f64::INFINITY, Usage::default(), Instant::now());
        for _ in (0..3).take_while(|&run| run == 0 || all.elapsed().as_secs_f64() < 1.0) {
            let started = Instant::now();
            usage = call()?;
            seconds = seconds.min(started.elapsed().as_secs_f64());
        }
        anyhow::Ok(Timing {
            job,
            rows,
            features,
            seconds,
            gflops: 2e-9 * usage.kernel_values as f64 * features as f64 / seconds,
            usage,
        })
    };
    let mut matrix = Array2::<f32>::zeros((rows, rows.min(4000)));
    let mut timings = vec![
        time("gram", &mut || {
            Ok(gram.compute_into(&x, other.slice(s![..matrix.ncols(), ..]), matrix.view_mut())?)
        })?,
        time("product", &mut || Ok(gram.product_with_usage(&x, &other, &coefficients)?.1))?,
        time("fit", &mut || {
            let report = model.insert(params.fit(&x, &targets, None)?).report();
            ensure!(report.converged(), "a fit did not converge");
            Ok(report.usage.clone())
        })?,
    ];
    timings.extend(
        model.map(|model| time("predict", &mut || Ok(model.scores_and_usage(&other)?.1))).transpose()?,
    );
    Ok(timings)
}
