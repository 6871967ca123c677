//! Opens a device, once in a process, and keeps track of its health.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::abilities::Abilities;
use super::adapters::{self, Found, Pick};
use super::instance;
use super::memory::{Memory, lock};
use super::pipelines::Pipelines;
use super::ranking::{self, RankingFiles};
use super::tuner::Tuner;
use crate::backend::device::{Adapter, AdapterKind};
use crate::error::{Error, Result};
use crate::tuning::gpu::dispatch::TIMEOUT;
use crate::tuning::gpu::memory::{DISCRETE_SHARE, INTEGRATED_SHARE, UNKNOWN_CARD_BUDGET};

/// An open device.
pub struct Context {
    pub adapter: Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub abilities: Abilities,
    pub pipelines: Pipelines,
    pub tuner: Tuner,
    default_budget_bytes: u64,
    /// One for each budget in use.
    memories: Mutex<Vec<Arc<Memory>>>,
    /// The first error. After one, no result of this device is trusted, and the next call opens it afresh.
    failure: Arc<OnceLock<String>>,
    /// How long to wait for a dispatch.
    pub timeout_millis: AtomicU64,
    /// Counts the dispatches, from 1.
    dispatches: AtomicU32,
}

/// The devices that are open.
static OPEN: Mutex<Vec<(Pick, Arc<Context>)>> = Mutex::new(Vec::new());

impl Context {
    pub fn any_open() -> bool {
        OPEN.try_lock().is_ok_and(|open| !open.is_empty())
    }

    /// The device of the best adapter whose name contains `name`. Each name has a device of its own.
    #[cfg(test)]
    pub fn open(name: &str, _: fn(AdapterKind) -> bool) -> Result<Arc<Self>> {
        Self::of(&adapters::pick(name)?[0])
    }

    /// It opens the device, unless that is open and has not failed.
    pub fn of(pick: &Pick) -> Result<Arc<Self>> {
        let found = &adapters::found()?[pick.index];
        let mut open = lock(&OPEN);
        open.retain(|(_, context)| !context.has_failed());
        if let Some((_, context)) = open.iter().find(|(earlier, _)| earlier == pick) {
            return Ok(context.clone());
        }
        let context = Arc::new(Self::new(found)?);
        open.push((pick.clone(), context.clone()));
        Ok(context)
    }

    fn new(Found { adapter, handle }: &Found) -> Result<Self> {
        let abilities = Abilities::of(handle);
        let mut wanted = wgpu::DeviceDescriptor {
            label: Some("gramsvm"),
            required_limits: handle.limits(),
            ..Default::default()
        };
        abilities.request(&mut wanted);
        let (device, queue) = pollster::block_on(handle.request_device(&wanted))
            .map_err(|cause| Error::Device(format!("{} cannot be opened: {cause}", adapter.name)))?;
        let failure = Arc::new(OnceLock::new());
        let on_error = failure.clone();
        let on_loss = failure.clone();
        device.on_uncaptured_error(Arc::new(move |error| {
            _ = on_error.set(error.to_string().trim().to_owned())
        }));
        device.set_device_lost_callback(move |reason, message| {
            _ = on_loss.set(format!("the device was lost ({reason:?}) {message}"))
        });
        Ok(Self {
            adapter: adapter.clone(),
            default_budget_bytes: default_budget_bytes(adapter.kind, instance::memory_bytes(handle)),
            memories: Mutex::default(),
            device,
            queue,
            abilities,
            pipelines: Pipelines::default(),
            tuner: Tuner::new(RankingFiles::new(ranking::user_folder(), &handle.get_info(), abilities)),
            failure,
            timeout_millis: AtomicU64::new(TIMEOUT.as_millis() as u64),
            dispatches: AtomicU32::new(1),
        })
    }

    /// The memory under this budget, or under the one that suits the card. It frees the pools of unused budgets.
    pub fn memory(&self, budget_bytes: Option<u64>) -> Arc<Memory> {
        let budget_bytes = budget_bytes.unwrap_or(self.default_budget_bytes);
        let mut memories = lock(&self.memories);
        if let Some(memory) = memories.iter().find(|memory| memory.budget_bytes == budget_bytes) {
            return memory.clone();
        }
        memories.retain(|memory| Arc::strong_count(memory) > 1);
        let memory = Arc::new(Memory::new(self.device.clone(), budget_bytes));
        memories.push(memory.clone());
        memory
    }

    /// A number that is far from the last dispatches': their count times 2³² over the golden ratio.
    pub fn next_nonce(&self) -> u32 {
        self.dispatches.fetch_add(1, Relaxed).wrapping_mul(0x9E37_79B1)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_millis.load(Relaxed))
    }

    /// Waits until a submission has finished, or the device has hung.
    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<(), String> {
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(self.timeout()) };
        self.guard(|| match self.device.poll(wait) {
            Ok(_) => Ok(()),
            Err(wgpu::PollError::Timeout) => {
                // Dropping a queue waits for its work, which would hang the caller after all.
                std::mem::forget(self.queue.clone());
                Err(self.fail(format!("it did not answer within {:?}", self.timeout())))
            }
            Err(cause) => Err(self.fail(cause)),
        })
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn has_finished(&self, submission: wgpu::SubmissionIndex) -> bool {
        let look = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(Duration::ZERO) };
        self.guard(|| Ok(self.device.poll(look).is_ok())).unwrap_or(true)
    }

    /// Runs calls into wgpu, which reports a failure by callback, by result or, when the device is lost, by panic.
    pub fn guard<R>(&self, calls: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
        self.check()?;
        let outcome =
            catch_unwind(AssertUnwindSafe(calls)).unwrap_or_else(|_| Err(self.fail("the driver gave up")));
        self.check()?;
        outcome
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    fn check(&self) -> Result<(), String> {
        match self.failure.get() {
            Some(cause) => Err(cause.clone()),
            None => Ok(()),
        }
    }

    /// Records a failure of the device itself, and returns its first. Work that is merely too large for it is none.
    pub fn fail(&self, cause: impl ToString) -> String {
        self.failure.get_or_init(|| cause.to_string()).clone()
    }
}

/// `card_bytes` is the card's memory, if the driver tells it.
pub(super) fn default_budget_bytes(kind: AdapterKind, card_bytes: Option<u64>) -> u64 {
    match (kind, card_bytes) {
        (AdapterKind::Software, _) | (_, None) => UNKNOWN_CARD_BUDGET,
        (AdapterKind::Integrated, Some(bytes)) => (bytes as f64 * INTEGRATED_SHARE) as u64,
        (_, Some(bytes)) => (bytes as f64 * DISCRETE_SHARE) as u64,
    }
}
