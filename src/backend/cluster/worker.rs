//! One machine's share of a fit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};

use rayon::ThreadPool;
use serde::Serialize;

use super::messages::{self, Description, Fault, Parcel, Prepared, Request, Terms, VERSION};
use super::rows::{Rows, SharedLayout};
use crate::backend::device::Compute;
use crate::backend::engine::Engine;
use crate::backend::gpu_job::GpuJob;
use crate::backend::precise;
use crate::data::{FeatureMoments, Row, Samples, Scaler, Storage, fingerprint, first_copies};
use crate::error::{Error, Result};
use crate::kernel::{Kernel, ValueMoments};
use crate::numeric::double_double::DoubleDouble;
use crate::numeric::simd::Precision;
use crate::shards::{HostShards, Scan, Update};
use crate::threads;

/// Holds some of the training rows of one fit, and answers the coordinator's requests about them.
pub struct Worker {
    compute: Compute,
    /// A coordinator in the same process may fill the shared pools with threads that wait for this worker.
    pool: ThreadPool,
    /// Scaling replaces them.
    samples: RwLock<Arc<Samples<'static>>>,
    prepared: OnceLock<(Rows, Engine)>,
    /// By problem. Several are solved at once where there are several classes.
    shards: Mutex<HashMap<u64, Shard>>,
}

struct Shard {
    active_rows: Vec<u32>,
    gradients: HostShards,
}

impl Worker {
    /// Copies the rows of these blocks, one after another. `compute` is this machine's own hardware.
    pub fn new(blocks: &[Samples<'_>], compute: Compute) -> Result<Self> {
        compute.check()?;
        let n_features = blocks.first().map_or(0, Samples::n_features);
        let mut rows = Vec::new();
        for block in blocks {
            block.check_width(n_features, "the first block")?;
            rows.extend(block.rows());
        }
        let samples = Samples::from_rows(&rows, n_features)?;
        let n_threads = compute.threads.unwrap_or_else(threads::default_count);
        Ok(Self {
            compute,
            pool: threads::start_pool(n_threads)?,
            samples: RwLock::new(Arc::new(samples)),
            prepared: OnceLock::new(),
            shards: Mutex::default(),
        })
    }

    /// The reply to a request from [`Cluster::send`](super::Cluster::send). An error travels in the reply.
    ///
    /// # Panics
    /// It may, if the request is not from this fit's coordinator.
    pub fn serve(&self, request: &[u8]) -> Vec<u8> {
        let reply = messages::decode(request).and_then(|request| match request {
            // It must not queue behind a product.
            Request::Fetch(_) => self.answer(request),
            _ => self.pool.install(|| self.answer(request)),
        });
        reply.unwrap_or_else(|error| messages::encode(&Err::<(), Fault>(error.into())))
    }

    fn answer(&self, request: Request<'_>) -> Result<Vec<u8>> {
        let samples = self.samples();
        match request {
            Request::Describe { version } if version == VERSION => reply(describe(&samples)),
            Request::Describe { version } => Err(Error::Cluster(format!(
                "gramsvm is version {VERSION}, but the coordinator has {version}"
            ))),
            Request::FeatureMoments { weights } => reply(FeatureMoments::of(&samples, &weights)),
            Request::Scale(scaler) => reply(self.scale(&scaler)?),
            Request::ValueMoments { weights } => {
                reply(ValueMoments::of(&[&samples], samples.n_features(), Some(&weights)))
            }
            Request::Fetch(rows) => {
                let rows: Vec<usize> = rows.into_iter().map(|row| row as usize).collect();
                reply(Parcel::of(&samples.select(&rows)))
            }
            Request::CountNear { sample, squared_radius, limit } => {
                reply(samples.count_near(sample.open()?.row(0), squared_radius, limit))
            }
            Request::Prepare { kernel, layout_rows, n_training_rows } => {
                let kernel =
                    serde_json::from_str(&kernel).map_err(|cause| Error::Cluster(cause.to_string()))?;
                let layout_rows = layout_rows.open()?;
                reply(self.prepare(&kernel, &layout_rows, n_training_rows)?)
            }
            Request::Product { rows, terms } => reply(self.product(&rows, terms)?),
            Request::PreciseProduct { rows, columns, coefficients } => {
                reply(self.precise_product(&rows.open()?, &columns, &coefficients)?)
            }
            Request::Load { problem, active } => {
                let gradients = HostShards::new(&active);
                self.lock_shards().insert(problem, Shard { active_rows: active.samples, gradients });
                reply(())
            }
            Request::Update { problem, columns, update } => reply(self.update(problem, columns, &update)?),
            Request::Collect { problem } => {
                let shard = self.lock_shards().remove(&problem);
                reply(shard.as_ref().map(|shard| shard.gradients.increments()))
            }
            Request::DistrustDevice => reply(self.engine()?.distrust_gpu()?),
            Request::Usage => reply(self.engine()?.usage()),
        }
    }

    fn scale(&self, scaler: &Scaler) -> Result<Description> {
        let scaled = scaler.apply(&self.samples())?;
        let description = describe(&scaled);
        *self.samples.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(scaled);
        Ok(description)
    }

    fn prepare(
        &self,
        kernel: &Kernel,
        layout_rows: &Samples<'_>,
        n_training_rows: usize,
    ) -> Result<Prepared> {
        let samples = self.samples();
        let rows = SharedLayout::new(kernel, layout_rows)?.prepare(samples.clone())?;
        let lowest_safe_precision = rows.lowest_safe_precision();
        let gpu_job = match lowest_safe_precision {
            Precision::Single => {
                GpuJob::new(&rows.layout, samples.n_rows() as f64 * n_training_rows as f64 / 2.0)
            }
            Precision::Double => GpuJob::default(),
        };
        let engine = Engine::new(&self.compute, gpu_job)?;
        let prepared = Prepared {
            rounding: rows.resident.rounding.clone(),
            first_copies: first_copies(samples.n_rows(), samples.non_zeros(), |row| samples.row(row)),
            max_terms: rows.max_terms,
            lowest_safe_precision,
            rows_per_task: engine.rows_per_task(),
        };
        match self.prepared.set((rows, engine)) {
            Ok(()) => Ok(prepared),
            Err(_) => {
                Err(Error::Cluster("the rows have served a fit already; each fit needs new workers".into()))
            }
        }
    }

    fn product(&self, indices: &[u32], terms: Terms<'_>) -> Result<Vec<f64>> {
        let (rows, engine) = self.prepared()?;
        let Terms { columns, coefficients, precision } = terms;
        rows.product(engine, indices, columns.open()?, &coefficients, precision)
    }

    fn update(&self, problem: u64, columns: Parcel<'_>, update: &Update) -> Result<Option<Scan>> {
        let mut shards = self.lock_shards();
        let Some(Shard { active_rows, gradients }) = shards.get_mut(&problem) else { return Ok(None) };
        let terms = Terms {
            columns,
            coefficients: update.coefficients.as_slice().into(),
            precision: update.precision,
        };
        let effects = self.product(active_rows, terms)?;
        Ok(Some(gradients.apply(&effects, update)))
    }

    /// Beside the arithmetic, it costs nothing to copy both operands into one set of samples.
    fn precise_product(
        &self,
        foreign_rows: &Samples<'_>,
        columns: &[u32],
        coefficients: &[f64],
    ) -> Result<Vec<DoubleDouble>> {
        let (rows, engine) = self.prepared()?;
        let own = &rows.resident.samples;
        let column_samples = columns.iter().map(|&column| own.row(column as usize));
        let stacked: Vec<Row<'_>> = foreign_rows.rows().chain(column_samples).collect();
        let stacked = Samples::from_rows(&stacked, own.n_features())?;
        let indices: Vec<u32> = (0..stacked.n_rows() as u32).collect();
        let (row_indices, column_indices) = indices.split_at(foreign_rows.n_rows());

        engine.record_values(row_indices.len(), column_indices.len(), Precision::Double);
        precise::unrounded_product(&rows.layout, &stacked, row_indices, column_indices, coefficients)
    }

    fn samples(&self) -> Arc<Samples<'static>> {
        self.samples.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn lock_shards(&self) -> MutexGuard<'_, HashMap<u64, Shard>> {
        self.shards.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn prepared(&self) -> Result<&(Rows, Engine)> {
        self.prepared.get().ok_or_else(|| Error::Cluster("a request has come out of order".into()))
    }

    fn engine(&self) -> Result<&Engine> {
        self.prepared().map(|(_, engine)| engine)
    }
}

fn reply(message: impl Serialize) -> Result<Vec<u8>> {
    Ok(messages::encode(&Ok::<_, Fault>(message)))
}

fn describe(samples: &Samples<'_>) -> Description {
    let bytes = match samples.storage() {
        Storage::Single(values) => size_of_val(&values[..]),
        Storage::Double(values) => size_of_val(&values[..]),
        Storage::Sparse(csr) => size_of_val(&csr.values[..]) + size_of_val(&csr.features[..]),
    };
    Description {
        n_rows: samples.n_rows(),
        n_features: samples.n_features(),
        non_zeros: samples.non_zeros(),
        bytes,
        fingerprint: fingerprint(samples.rows()),
    }
}
