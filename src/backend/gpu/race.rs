//! Checks each candidate tile against the CPU, and times it, on a product of made-up samples.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use wgpu::BufferUsages;

use super::columns::Columns;
use super::dispatch::{self, PendingGrid};
use super::grid::{Grid, Rows, Slicing};
use super::memory::{Buffer, OUT_OF_MEMORY};
use super::samples::{self, Encoding};
use super::session::Session;
use super::shader::{Choice, Shader};
use super::trials::{Measurement, RaceResults, Trial};
use super::upload;
use crate::backend::dot_product::{DotProductKernel, Purpose};
use crate::backend::expansion::Expansion;
use crate::backend::layout::KernelLayout;
use crate::backend::prepared::PreparedSamples;
use crate::backend::{cpu, rounding};
use crate::data::IntoSamples;
use crate::kernel::Kernel;
use crate::numeric::double_double::CompensatedSum;
use crate::numeric::simd::{Precision, Real};
use crate::threads;
use crate::tuning::gpu::race::*;
use crate::tuning::tiles::Tile;

/// Races the device's candidates. An error is the device's, or its memory's.
pub fn run(session: &Session, precision: Precision, n_features: usize) -> Result<RaceResults, String> {
    // A thread of its own takes up no other job of the pool, so the caller may hold a lock.
    let session = session.with_fresh_counts();
    let race = || session.context.guard(|| Race::new(&session, precision, n_features)?.run());
    std::thread::scope(|scope| scope.spawn(race).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

struct Race<'a> {
    session: &'a Session,
    precision: Precision,
    kernel: DotProductKernel,
    prepared: PreparedSamples<'static>,
    coefficients: Vec<f64>,
    on_device: Buffer,
}

/// A row's sum in float64, and the Euclidean norm of its terms.
struct Expected {
    sum: f64,
    norm: f64,
}

impl<'a> Race<'a> {
    fn new(session: &'a Session, precision: Precision, n_features: usize) -> Result<Self, String> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let x = Array2::from_shape_simple_fn((SAMPLES, n_features), || random.random_range(-1.0..1.0));
        let coefficients = (0..SAMPLES).map(|_| random.random_range(-1.0..1.0)).collect();
        let prepare = || {
            let samples = Arc::new((&x).into_samples()?.into_owned());
            KernelLayout::new(&Kernel::rbf(1.0 / n_features as f64), samples, Purpose::Evaluation)
        };
        let (layout, prepared) = prepare().map_err(|cause| cause.to_string())?;
        let KernelLayout::DotProduct(kernel) = layout else { unreachable!("RBF takes dot products here") };
        let encoding = Encoding { kernel: &kernel, precision };
        let on_device = upload::upload(session, encoding, prepared.subset(&prepared.all_indices()))?;
        Ok(Self { session, precision, kernel, prepared, coefficients, on_device })
    }

    fn run(&self) -> Result<RaceResults, String> {
        let context = &self.session.context;
        let tiles = context.abilities.candidates(self.precision);
        threads::map_apart(tiles.iter(), f64::INFINITY, |&tile| {
            _ = context.pipelines.get(&context.device, self.shader(tile));
        });
        let expected: Vec<Expected> = (0..CHECKED_ROWS).map(|row| self.expected(row)).collect();
        let mut trials = Vec::new();
        for tile in tiles {
            match self.check(tile, &expected) {
                Err(cause) if cause == OUT_OF_MEMORY || context.has_failed() => return Err(cause),
                outcome => trials
                    .push(Trial { tile, outcome: outcome.map(|error| Measurement { error, rate: 0.0 }) }),
            }
        }
        self.time_all(&mut trials)?;
        let cpu_rate = match self.precision {
            Precision::Single => self.cpu_rate::<f32>(),
            Precision::Double => self.cpu_rate::<f64>(),
        };
        Ok(RaceResults { n_features: self.kernel.n_features(), trials, cpu_rate })
    }

    fn shader(&self, tile: Tile) -> Shader {
        Shader::new(self.encoding(), 1, tile)
    }

    fn encoding(&self) -> Encoding<'_> {
        Encoding { kernel: &self.kernel, precision: self.precision }
    }

    /// So many rows, which go through the samples again and again.
    fn rows(&self, len: usize) -> Result<Rows, String> {
        let all = self.prepared.all_indices();
        let all = self.prepared.subset(&all);
        let starts: Vec<u32> = upload::starts(self.encoding(), all).into_iter().cycle().take(len).collect();
        let starts = self.session.upload(&starts, BufferUsages::STORAGE)?;
        Ok(Rows {
            samples: self.on_device.clone(),
            starts,
            len,
            max_terms: samples::max_terms(&self.kernel, all),
        })
    }

    /// The first so many samples.
    fn columns(&self, tile: Tile, len: usize) -> Result<Columns, String> {
        let indices: Vec<u32> = (0..len as u32).collect();
        let columns = self.prepared.subset(&indices);
        // The race finds the time of its own dispatches.
        let choice = Choice { shader: self.shader(tile), dispatch_work: f64::INFINITY };
        Columns::new(self.session, &self.kernel, choice, columns, &[&self.coefficients])
    }
}

/// The answers.
impl Race<'_> {
    fn expected(&self, row: usize) -> Expected {
        let samples = &self.prepared.samples;
        let mut sum = CompensatedSum::default();
        let mut squared_norm = 0.0;
        for (column, coefficient) in self.coefficients[..CHECKED_COLUMNS].iter().enumerate() {
            let term = coefficient * self.kernel.formula.value(samples.row(row), samples.row(column));
            sum.add(term);
            squared_norm += term * term;
        }
        Expected { sum: sum.total().high, norm: squared_norm.sqrt() }
    }

    /// The candidate's worst error, if the rounding model allows it.
    fn check(&self, tile: Tile, expected: &[Expected]) -> Result<f64, String> {
        let session = self.session;
        let grid = Grid::new(
            session,
            self.rows(CHECKED_ROWS)?,
            self.columns(tile, CHECKED_COLUMNS)?,
            Slicing::Fixed,
        )?;
        let mut sums = vec![0.0; CHECKED_ROWS];
        PendingGrid::submit(session, grid)?.wait_for_proof(session, |words| {
            for (row, partial_sum) in (0..CHECKED_ROWS).cycle().zip(dispatch::values(words, self.precision)) {
                sums[row] += partial_sum;
            }
        })??;

        let mut worst_error = 0.0f64;
        for ((found, Expected { sum, norm }), &row) in sums.iter().zip(expected).zip(&self.prepared.rounding)
        {
            let estimate = rounding::score_error(row, *norm, sum.abs()) / Precision::Single.roundoff();
            let error = (found - sum).abs();
            if error.is_nan() || error > ERROR_MARGIN * estimate * self.precision.roundoff() {
                return Err(format!("it gave {found:e} where the CPU gives {sum:e}"));
            }
            worst_error = worst_error.max(error / norm);
        }
        Ok(worst_error)
    }
}

/// The times.
impl Race<'_> {
    /// Gives each candidate that is right its best rate. They take turns, because a GPU's clock speeds up as it works.
    fn time_all(&self, trials: &mut [Trial]) -> Result<(), String> {
        let Some(first) = trials.iter().find(|trial| trial.outcome.is_ok()) else { return Ok(()) };
        let rows = self.enough_rows(first.tile)?;
        let work = (rows.len * SAMPLES) as f64 * self.kernel.cost();
        let started = Instant::now();
        for _ in 0..MAX_ROUNDS {
            for Trial { tile, outcome } in &mut *trials {
                if let Ok(Measurement { rate, .. }) = outcome {
                    *rate = rate.max(work / self.seconds(&rows, self.columns(*tile, SAMPLES)?)?);
                }
            }
            if started.elapsed() > TIME_FOR_ROUNDS {
                break;
            }
        }
        Ok(())
    }

    /// Enough rows for a time that says more about the shader than about the round trip.
    fn enough_rows(&self, tile: Tile) -> Result<Rows, String> {
        let columns = self.columns(tile, SAMPLES)?;
        let max_rows = MAX_ROWS.min(self.session.limits().buffer_words / 4);
        let mut rows = self.rows(MIN_ROWS)?;
        while 2 * rows.len <= max_rows && self.seconds(&rows, columns.clone())? < MIN_SECONDS {
            rows = self.rows(2 * rows.len)?;
        }
        Ok(rows)
    }

    /// The time of one product, without its uploads. Its results stay on the device.
    fn seconds(&self, rows: &Rows, columns: Columns) -> Result<f64, String> {
        let session = self.session;
        let grid = Grid::new(session, rows.clone(), columns, Slicing::ToFillDevice)?;
        let recorded = dispatch::record(session, &grid)?;
        session.wait(session.flush()?)?;
        let started = Instant::now();
        session.wait(session.submit(recorded.encoder)?)?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// The rate of one thread.
    fn cpu_rate<T: Real>(&self) -> f64 {
        let indices = self.prepared.all_indices();
        let rows = self.prepared.subset(&indices[..CHECKED_ROWS]);
        let expansion = Expansion::vector(&indices, &self.coefficients);
        let packed = OnceLock::new();
        let mut out = vec![0.0; rows.len()];
        let mut seconds = f64::INFINITY;
        for _ in 0..MAX_ROUNDS {
            let started = Instant::now();
            cpu::product::<T>(&self.kernel, rows, &self.prepared, &expansion, &packed, &mut out, 0.0);
            seconds = seconds.min(started.elapsed().as_secs_f64());
        }
        (rows.len() * SAMPLES) as f64 * self.kernel.cost() / seconds
    }
}
