//! Finds adapters, and opens each at most once in a process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::instance;
use super::shader::Pipelines;
use crate::backend::device::{Adapter, AdapterKind};
use crate::error::{Error, Result};
use crate::tuning::gpu::dispatch::TIMEOUT;

/// An open device.
pub struct Context {
    pub adapter: Adapter,
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub pipelines: Pipelines,
    /// The first error. After one, no result of this device is trusted, and the next call opens it afresh.
    failure: Arc<OnceLock<String>>,
    /// How long to wait for a dispatch.
    pub timeout_millis: AtomicU64,
    /// Counts the dispatches, from 1.
    dispatches: AtomicU32,
}

/// Each device, with the name that it was asked for by.
static OPEN: Mutex<Vec<(String, Arc<Context>)>> = Mutex::new(Vec::new());

/// The adapters that a process found, the best first.
struct Found {
    process: u32,
    adapters: Vec<(Adapter, wgpu::Adapter)>,
}

/// The adapters, the best first.
///
/// A driver does not survive `fork`, so a child of the process that loaded it gets `None`.
fn found() -> Option<&'static [(Adapter, wgpu::Adapter)]> {
    static FOUND: LazyLock<Found> = LazyLock::new(|| {
        let handles = match instance::load() {
            Some(instance) => pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all())),
            None => Vec::new(),
        };
        let mut adapters: Vec<_> = handles.into_iter().map(|handle| (describe(&handle), handle)).collect();
        adapters.sort_by_key(|(adapter, _)| adapter.kind);
        Found { process: std::process::id(), adapters }
    });
    if FOUND.process == std::process::id() { Some(&FOUND.adapters) } else { None }
}

fn describe(handle: &wgpu::Adapter) -> Adapter {
    let info = handle.get_info();
    let kind = match info.device_type {
        wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
        wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
        wgpu::DeviceType::VirtualGpu => AdapterKind::Virtual,
        wgpu::DeviceType::Other => AdapterKind::Other,
        wgpu::DeviceType::Cpu => AdapterKind::Software,
    };
    Adapter { name: info.name, backend: info.backend.to_string(), kind }
}

/// The adapters of this machine, the preferred one first.
pub fn adapters() -> Vec<Adapter> {
    found().unwrap_or_default().iter().map(|(adapter, _)| adapter.clone()).collect()
}

impl Context {
    pub fn any_open() -> bool {
        OPEN.try_lock().is_ok_and(|open| !open.is_empty())
    }

    /// The best adapter of an accepted kind whose name, with its backend, contains `name`.
    pub fn open(name: &str, accepts: fn(AdapterKind) -> bool) -> Result<Arc<Self>> {
        let forked = "the GPU cannot be used after fork; start processes by spawn, or use the device cpu";
        let found = found().ok_or_else(|| Error::Device(forked.into()))?;
        let title = |adapter: &Adapter| format!("{} ({})", adapter.name, adapter.backend);
        let suits = |adapter: &Adapter| {
            accepts(adapter.kind) && title(adapter).to_lowercase().contains(&name.to_lowercase())
        };
        let Some((adapter, handle)) = found.iter().find(|(adapter, _)| suits(adapter)) else {
            let titles: Vec<String> = found.iter().map(|(adapter, _)| title(adapter)).collect();
            return Err(Error::Device(if titles.is_empty() {
                "there is no GPU adapter; install your GPU's Vulkan driver or a software adapter \
                 (on Debian and Ubuntu, the package mesa-vulkan-drivers), or use the device cpu"
                    .into()
            } else {
                format!("no adapter suits {name:?}; there are: {}", titles.join(", "))
            }));
        };
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|(_, context)| context.failure.get().is_none());
        if let Some((_, context)) =
            open.iter().find(|(asked, context)| asked == name && context.adapter == *adapter)
        {
            return Ok(context.clone());
        }
        let context = Arc::new(Self::new(adapter.clone(), handle)?);
        open.push((name.to_owned(), context.clone()));
        Ok(context)
    }

    fn new(adapter: Adapter, handle: &wgpu::Adapter) -> Result<Self> {
        let wanted = wgpu::DeviceDescriptor {
            label: Some("gramsvm"),
            required_limits: handle.limits(),
            ..Default::default()
        };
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
            adapter,
            device,
            queue,
            pipelines: Pipelines::default(),
            failure,
            timeout_millis: AtomicU64::new(TIMEOUT.as_millis() as u64),
            dispatches: AtomicU32::new(1),
        })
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

    /// Runs calls into wgpu, which reports a failure by callback, by result or, when the device is lost, by panic.
    pub fn guard<R>(&self, calls: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
        self.check()?;
        let outcome =
            catch_unwind(AssertUnwindSafe(calls)).unwrap_or_else(|_| Err(self.fail("the driver gave up")));
        self.check()?;
        outcome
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
