//! `gramsvm bench`

mod jobs;

use std::env::consts::{ARCH, OS};
use std::fmt;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::hardware::{self, Adapter, AdapterKind, Candidate};
use gramsvm::{Compute, Device};
use jobs::{Shape, Timing};
use serde::Serialize;
use serde_json::json;

use crate::output;
use crate::progress::Bar;

/// Check and time each adapter's shaders, and then whole jobs on the CPU and on each adapter
#[derive(Args)]
#[command(after_help = "Example:\n  gramsvm bench --rows 200 --features 16 --json")]
pub struct Bench {
    /// The sizes to time [default: 4000,16000, and 1000 on a software adapter]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(20..=1_000_000))]
    rows: Vec<u32>,
    /// The widths to time
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "16,128,784", value_parser = clap::value_parser!(u16).range(3..=10_000))]
    features: Vec<u16>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What one device did, up to its first failure.
#[derive(Default, Serialize)]
struct Figures {
    name: String,
    /// `None` for the CPU.
    adapter: Option<Adapter>,
    /// Opening the device and compiling its first shaders.
    startup_seconds: f64,
    worst_error: f64,
    candidates: Vec<Candidate>,
    timings: Vec<Timing>,
    failure: Option<String>,
}

impl Bench {
    /// A device that fails does not keep the others from the report.
    pub fn run(self) -> Result<()> {
        let started = Instant::now();
        let adapters = hardware::adapters();
        let discovery_seconds = started.elapsed().as_secs_f64();
        let version = env!("CARGO_PKG_VERSION");
        let cpu = hardware::cpu();
        if !self.json {
            let threads = format!("{} threads with {}-bit vectors", cpu.threads, cpu.vector_bits);
            output::print(format_args!("gramsvm {version} on {OS} {ARCH}, {threads}\n\n"))?;
        }
        let mut devices = Vec::new();
        for adapter in std::iter::once(None).chain(adapters.into_iter().map(Some)) {
            let mut figures = Figures::new(adapter);
            figures.failure = self.measure(&mut figures).err().map(|cause| cause.to_string());
            if !self.json {
                output::print(&figures)?;
            }
            devices.push(figures);
        }
        if self.json {
            output::print_json(&json!({
                "version": version,
                "system": format!("{OS} {ARCH}"),
                "cpu": cpu,
                "discovery_seconds": discovery_seconds,
                "devices": devices,
            }))?;
        }
        let failures: Vec<String> = devices.iter().filter_map(Figures::complaint).collect();
        ensure!(failures.is_empty(), "{}", failures.join("; "));
        Ok(())
    }

    fn measure(&self, figures: &mut Figures) -> Result<()> {
        let compute = match &figures.adapter {
            Some(adapter) => Compute { adapter: Some(adapter.index.to_string()), ..Device::Gpu.into() },
            None => Device::Cpu.into(),
        };
        let bar = Bar::new("timing");
        // On two rows, all the time goes to opening the device and compiling the shaders.
        let started = Instant::now();
        jobs::check_kernels(&compute, Shape { rows: 2, features: 1 })?;
        figures.startup_seconds = started.elapsed().as_secs_f64();
        if let Some(adapter) = &figures.adapter {
            for &features in &self.features {
                figures.candidates.extend(hardware::candidates(adapter, features.into())?);
            }
        }
        figures.worst_error = jobs::check_kernels(&compute, Shape { rows: 333, features: 131 })?;

        let default_sizes: &[u32] = if figures.is_software() { &[1000] } else { &[4000, 16_000] };
        let sizes = if self.rows.is_empty() { default_sizes } else { &self.rows };
        let with_rows = |&rows: &u32| {
            self.features
                .iter()
                .map(move |&features| Shape { rows: rows as usize, features: features.into() })
        };
        for (done, shape) in sizes.iter().flat_map(with_rows).enumerate() {
            bar.advance(done, sizes.len() * self.features.len());
            figures.timings.extend(jobs::time_kernels(&compute, shape)?);
            figures.timings.extend(jobs::time_model(&compute, shape)?);
        }
        Ok(())
    }
}

impl Figures {
    fn new(adapter: Option<Adapter>) -> Self {
        let name = match &adapter {
            Some(adapter) => format!("{} ({})", adapter.name, adapter.backend),
            None => "cpu".to_owned(),
        };
        Self { name, adapter, ..Self::default() }
    }

    fn is_software(&self) -> bool {
        self.adapter.as_ref().is_some_and(|adapter| adapter.kind == AdapterKind::Software)
    }

    fn complaint(&self) -> Option<String> {
        self.failure.as_ref().map(|cause| format!("{} cannot be trusted: {cause}", self.name))
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}: start-up {:.3} s, worst error {:.1e}",
            self.name, self.startup_seconds, self.worst_error
        )?;
        if let Some(Adapter { index, kind, driver, .. }) = &self.adapter {
            writeln!(f, "Adapter {index}, {kind}, with the driver {driver}")?;
        }
        if self.is_software() {
            writeln!(f, "This is a software adapter: its times say nothing about a GPU.")?;
        }
        if !self.candidates.is_empty() {
            let headings = ["shader", "features", "GFLOP/s", "error"];
            writeln!(f, "{}", table(&headings, self.candidates.iter().map(candidate_cells)))?;
        }
        for Candidate { name, n_features, failure, .. } in &self.candidates {
            if let Some(cause) = failure {
                writeln!(f, "{name} is dropped at {n_features} features: {cause}\n")?;
            }
        }
        if !self.timings.is_empty() {
            let headings =
                ["job", "rows", "features", "seconds", "GFLOP/s", "error", "waits", "MB up", "MB down"];
            writeln!(f, "{}", table(&headings, self.timings.iter().map(timing_cells)))?;
        }
        match &self.failure {
            Some(cause) => writeln!(f, "FAILED: {cause}\n"),
            None => Ok(()),
        }
    }
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = vec![headings.iter().map(|&heading| heading.to_owned()).collect()];
    table.extend(rows);
    output::table(&table)
}

fn candidate_cells(candidate: &Candidate) -> Vec<String> {
    vec![
        candidate.name.clone(),
        candidate.n_features.to_string(),
        candidate.gflops.map_or("-".into(), |gflops| format!("{gflops:.1}")),
        candidate.error.map_or("-".into(), |error| format!("{error:.1e}")),
    ]
}

fn timing_cells(timing: &Timing) -> Vec<String> {
    let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
    vec![
        timing.job.into(),
        timing.shape.rows.to_string(),
        timing.shape.features.to_string(),
        format!("{:.4}", timing.seconds),
        format!("{:.1}", timing.gflops),
        format!("{:.1e}", timing.error),
        timing.usage.waits.to_string(),
        megabytes(timing.usage.bytes_uploaded),
        megabytes(timing.usage.bytes_downloaded),
    ]
}
