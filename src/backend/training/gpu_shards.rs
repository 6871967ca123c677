//! Divides a problem's active rows among a call's GPUs, and checks what each returns.

use std::collections::VecDeque;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::backend::dot_product::DotProductKernel;
use crate::backend::engine::Engine;
use crate::backend::expansion::Expansion;
use crate::backend::gpu::{Gpu, GpuShard};
use crate::backend::prepared::RowSubset;
use crate::backend::resident::ResidentSamples;
use crate::backend::rounding::{Method, fit_float32};
use crate::backend::spot_check::{Expected, ProbedScan, SpotCheck};
use crate::error::Result;
use crate::numeric::simd::Precision;
use crate::shards::{ActiveVariables, Partition, Scan, Shards, Update};
use crate::threads;
use crate::tuning::gpu::MIN_SHARD_ROWS;
use crate::tuning::solver::USUAL_WORKING_SET;

/// They take float32 rounds whose rows can all stay on the devices. Otherwise the solver keeps the gradient.
pub struct GpuShards<'a> {
    engine: &'a Engine,
    kernel: &'a DotProductKernel,
    samples: &'a ResidentSamples<'a>,
    /// `None` if there are no rows, or if they were lost.
    loaded: Option<Loaded<'a>>,
    /// Whether a round was too large for a device, as the next would be.
    has_given_up: bool,
    random: Xoshiro256PlusPlus,
}

struct Loaded<'a> {
    partition: Partition,
    samples: Vec<u32>,
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    gpu: &'a Gpu,
    shard: GpuShard<'a>,
    /// For each update under way, what its product must be at the row that it probes. `None` if it has no columns.
    spot_checks: VecDeque<Option<Expected>>,
}

impl<'a> GpuShards<'a> {
    pub fn new(engine: &'a Engine, kernel: &'a DotProductKernel, samples: &'a ResidentSamples<'a>) -> Self {
        let random = Xoshiro256PlusPlus::seed_from_u64(0);
        Self { engine, kernel, samples, loaded: None, has_given_up: false, random }
    }

    /// Starts an update whose columns are these samples, which must have been prepared for the same kernel.
    pub fn submit_columns(&mut self, columns: RowSubset<'_>, update: &Update) -> Result<()> {
        let needs_only_float32 = |position| columns.method(position) == Method::Single;
        if !fit_float32(&update.coefficients) || !(0..columns.len()).all(needs_only_float32) {
            return self.give_up(String::new());
        }
        match self.try_submit(columns, update) {
            Ok(()) => Ok(()),
            Err(cause) => self.give_up(cause),
        }
    }

    fn try_submit(&mut self, columns: RowSubset<'_>, update: &Update) -> Result<(), String> {
        let Some(Loaded { partition, samples, parts }) = &mut self.loaded else { return Ok(()) };
        let expansion = Expansion::vector(columns.indices, &update.coefficients);
        let check = SpotCheck { kernel: self.kernel, rows: self.samples, columns: columns.prepared, seed: 0 };
        let mut bytes = 0;
        for (index, part) in parts.iter_mut().enumerate() {
            let samples = &samples[partition.rows(index)];
            let probed_row = self.random.random_range(0..samples.len());
            bytes +=
                part.shard.submit(self.kernel, columns, &partition.update_of(index, update), probed_row)?;
            let expected = check.expected_sums(samples[probed_row], &expansion)[0];
            part.spot_checks.push_back((columns.len() > 0).then_some(expected));
        }
        self.engine.record_values(samples.len(), columns.len(), Precision::Single);
        self.engine.record_round_bytes(bytes);
        Ok(())
    }

    fn suits(&self, active: &ActiveVariables) -> bool {
        let round_work = (active.samples.len() * USUAL_WORKING_SET.start()) as f64 * self.kernel.cost();
        let needs_only_float32 = |&sample: &u32| self.samples.methods[sample as usize] == Method::Single;
        let gradients: Vec<f64> = active.variables.iter().map(|variable| variable.gradient).collect();
        !self.has_given_up
            && active.precision == Precision::Single
            && self.engine.repays_trip(round_work)
            && (self.samples.max_method == Method::Single || active.samples.iter().all(needs_only_float32))
            && fit_float32(&gradients)
    }

    /// Drops the rows. If a device has failed, the engine leaves the rest of the call to the CPU or fails it.
    fn drop_rows(&mut self, cause: String) -> Result<()> {
        self.loaded = None;
        if self.engine.active_gpus().iter().any(Gpu::has_failed) {
            self.engine.fall_back(cause)?;
        }
        Ok(())
    }

    fn give_up(&mut self, cause: String) -> Result<()> {
        self.has_given_up = true;
        self.drop_rows(cause)
    }

    /// Turns a failure into the `None` of a lost shard.
    fn unless_lost<T>(&mut self, outcome: Result<T, String>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(cause) => self.give_up(cause).map(|()| None),
        }
    }
}

impl Shards for GpuShards<'_> {
    fn load(&mut self, active: &ActiveVariables) -> Result<usize> {
        self.loaded = None;
        let gpus = self.engine.active_gpus();
        let n_rows = active.samples.len();
        let n_shards = gpus.len().min(n_rows / MIN_SHARD_ROWS);
        if n_shards == 0 || !self.suits(active) {
            return Ok(0);
        }
        let partition = Partition::new(active, (1..n_shards).map(|shard| shard * n_rows / n_shards));
        let Self { kernel, samples, .. } = *self;
        let parts = threads::map_apart(gpus[..n_shards].iter().enumerate(), f64::INFINITY, |(index, gpu)| {
            let own = partition.variables_of(index, active);
            let rows = samples.on_gpu.with(samples.subset(&own.samples));
            let shard = gpu.load_shard(kernel, rows, &own.variables)?;
            Ok(Part { gpu, shard, spot_checks: VecDeque::new() })
        });
        match parts.into_iter().collect() {
            Ok(parts) => {
                self.loaded = Some(Loaded { partition, samples: active.samples.clone(), parts });
                Ok(n_shards)
            }
            // Fewer rows may fit later.
            Err(cause) => self.drop_rows(cause).map(|()| 0),
        }
    }

    fn submit(&mut self, update: Update) -> Result<()> {
        self.submit_columns(self.samples.subset(&update.columns), &update)
    }

    fn is_ready(&mut self) -> bool {
        self.loaded.iter().flat_map(|loaded| &loaded.parts).all(|part| part.shard.is_ready())
    }

    fn wait(&mut self) -> Result<Option<Scan>> {
        let Some(loaded) = &mut self.loaded else { return Ok(None) };
        let outcome = loaded.wait();
        self.unless_lost(outcome)
    }

    fn collect(&mut self) -> Result<Option<Vec<f64>>> {
        let Some(loaded) = self.loaded.take() else { return Ok(None) };
        self.unless_lost(loaded.collect())
    }
}

impl Loaded<'_> {
    fn wait(&mut self) -> Result<Scan, String> {
        let mut whole = Scan::new();
        for (index, part) in self.parts.iter_mut().enumerate() {
            let found = part.shard.wait()?;
            spot_check(part.gpu, part.spot_checks.pop_front().flatten(), &found)?;
            self.partition.join(index, found.scan, &mut whole);
        }
        Ok(whole)
    }

    fn collect(self) -> Result<Vec<f64>, String> {
        let mut whole = Vec::with_capacity(self.samples.len());
        for part in self.parts {
            let (scans, increments) = part.shard.collect()?;
            for (expected, found) in part.spot_checks.into_iter().zip(&scans) {
                spot_check(part.gpu, expected, found)?;
            }
            whole.extend(increments);
        }
        Ok(whole)
    }
}

fn spot_check(gpu: &Gpu, expected: Option<Expected>, found: &ProbedScan) -> Result<(), String> {
    let Some(expected) = expected else { return Ok(()) };
    expected.compare(found.probed_sum).map_err(|cause| gpu.distrust(cause))
}
