//! A device's memory under one budget: what is held, the pool of idle buffers, and what may be evicted.
//!
//! All the calls that use one device with one budget share a [`Memory`], so a search's paths and threads do too.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};

use crate::tuning::gpu::memory::{MAX_POOL_BYTES, MAX_WORKING_BYTES, MIN_BUFFER_BYTES};

/// The failure of work that may succeed with less memory. It does not count against the device.
pub const OUT_OF_MEMORY: &str = "it ran out of memory, or of its budget device_memory";

pub struct Memory {
    device: wgpu::Device,
    pub budget_bytes: u64,
    /// The bytes of all the reservations. It never exceeds the budget.
    held_bytes: Arc<AtomicU64>,
    /// Idle buffers, the longest idle first.
    pool: Mutex<Vec<Allocation>>,
    /// For the writes that no submission has carried yet.
    staging: Mutex<Vec<Reservation>>,
    /// What stays on the device between calls, the oldest first.
    evictable: Mutex<Vec<Weak<dyn Evict>>>,
    /// Blocks and products share this lock. One that has run out of memory takes it alone.
    pub turn: RwLock<()>,
    #[cfg(test)]
    pub probe: Probe,
}

/// What tests observe, and how they play a card that is fuller than the budget says.
#[cfg(test)]
#[derive(Default)]
pub struct Probe {
    pub peak_bytes: AtomicU64,
    pub n_created: AtomicU64,
    pub card_bytes: std::sync::OnceLock<u64>,
}

/// Something on the device that can be made again.
pub trait Evict: Send + Sync {
    /// Frees it, unless it is in use.
    fn evict(&self);
}

/// A part of the budget, which is given back when this is dropped.
pub struct Reservation {
    held_bytes: Arc<AtomicU64>,
    bytes: u64,
}

struct Allocation {
    buffer: wgpu::Buffer,
    _reservation: Reservation,
}

/// A buffer from the pool, with whatever its last user left in it. Hold it until the work that uses it has finished.
pub type Buffer = Arc<Lease>;

/// The use of a buffer, which returns to the pool when this is dropped.
pub struct Lease {
    memory: Arc<Memory>,
    /// `None` only while the lease is being dropped.
    allocation: Option<Allocation>,
    /// The size that was asked for. The buffer may be larger.
    bytes: u64,
    /// Set while the buffer is mapped or about to be, when no one else could use it.
    pub is_mapped: AtomicBool,
}

impl Memory {
    pub fn new(device: wgpu::Device, budget_bytes: u64) -> Self {
        Self {
            device,
            budget_bytes,
            held_bytes: Arc::default(),
            pool: Mutex::default(),
            staging: Mutex::default(),
            evictable: Mutex::default(),
            turn: RwLock::default(),
            #[cfg(test)]
            probe: Probe::default(),
        }
    }

    /// A buffer of at least this size: an idle one if one suits, and otherwise a new one.
    pub fn lease(self: &Arc<Self>, bytes: u64, usage: wgpu::BufferUsages) -> Result<Buffer, String> {
        let size = size_class(bytes).min(self.device.limits().max_buffer_size).max(bytes);
        let allocation = match self.take_idle(size, usage) {
            Some(idle) => idle,
            None => self.create(size, usage)?,
        };
        let is_mapped = AtomicBool::new(false);
        Ok(Arc::new(Lease { memory: self.clone(), allocation: Some(allocation), bytes, is_mapped }))
    }

    /// The smallest idle buffer that has this size, or up to twice it.
    fn take_idle(&self, size: u64, usage: wgpu::BufferUsages) -> Option<Allocation> {
        let mut pool = lock(&self.pool);
        let suits =
            |buffer: &wgpu::Buffer| buffer.usage() == usage && (size..=2 * size).contains(&buffer.size());
        let suitable = (0..pool.len()).filter(|&index| suits(&pool[index].buffer));
        let smallest = suitable.min_by_key(|&index| pool[index].buffer.size())?;
        Some(pool.remove(smallest))
    }

    /// Frees idle buffers for as long as the driver refuses the new one.
    fn create(&self, size: u64, usage: wgpu::BufferUsages) -> Result<Allocation, String> {
        let reservation = self.reserve(size)?;
        loop {
            if let Some(buffer) = self.ask_driver(size, usage) {
                return Ok(Allocation { buffer, _reservation: reservation });
            }
            self.free_one_idle()?;
        }
    }

    fn ask_driver(&self, size: u64, usage: wgpu::BufferUsages) -> Option<wgpu::Buffer> {
        #[cfg(test)]
        {
            if self.probe.card_bytes.get().is_some_and(|&card| self.held_bytes.load(Relaxed) > card) {
                return None;
            }
            self.probe.n_created.fetch_add(1, Relaxed);
        }
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&descriptor);
        pollster::block_on(scope.pop()).is_none().then_some(buffer)
    }

    /// Takes so much of the budget, freeing idle buffers if it must.
    pub fn reserve(&self, bytes: u64) -> Result<Reservation, String> {
        let add = |held: u64| held.checked_add(bytes).filter(|&sum| sum <= self.budget_bytes);
        while self.held_bytes.try_update(Relaxed, Relaxed, add).is_err() {
            self.free_one_idle()?;
        }
        #[cfg(test)]
        self.probe.peak_bytes.fetch_max(self.held_bytes.load(Relaxed), Relaxed);
        Ok(Reservation { held_bytes: self.held_bytes.clone(), bytes })
    }

    fn free_one_idle(&self) -> Result<(), String> {
        let mut pool = lock(&self.pool);
        if pool.is_empty() {
            return Err(OUT_OF_MEMORY.into());
        }
        pool.remove(0);
        Ok(())
    }

    /// Keeps the reservation for a write's staging copy until a submission takes it.
    pub fn add_staging(&self, reservation: Reservation) {
        lock(&self.staging).push(reservation);
    }

    pub fn take_staging(&self) -> Vec<Reservation> {
        std::mem::take(&mut lock(&self.staging))
    }

    /// The most that may stay on the device. The rest of the budget is for dispatches.
    pub fn resident_bytes(&self) -> u64 {
        self.budget_bytes - (self.budget_bytes / 2).min(MAX_WORKING_BYTES)
    }

    /// Whether so much more may stay on the device.
    pub fn has_room(&self, bytes: u64) -> bool {
        let idle_bytes = total_bytes(&lock(&self.pool));
        self.held_bytes.load(Relaxed).saturating_sub(idle_bytes) + bytes <= self.resident_bytes()
    }

    /// The same, after evicting as much as that takes.
    pub fn make_room(&self, bytes: u64) -> bool {
        if bytes > self.resident_bytes() {
            return false;
        }
        self.evict_until(|| self.has_room(bytes));
        self.has_room(bytes)
    }

    pub fn evict_until(&self, is_enough: impl Fn() -> bool) {
        let candidates: Vec<_> = lock(&self.evictable).iter().filter_map(Weak::upgrade).collect();
        for candidate in candidates.iter().take_while(|_| !is_enough()) {
            candidate.evict();
        }
    }

    /// Makes this the last to be evicted.
    pub fn add_evictable(&self, value: Weak<dyn Evict>) {
        let mut evictable = lock(&self.evictable);
        evictable.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&value));
        evictable.push(value);
    }
}

/// Rounds up by at most an eighth, so that requests of about one size share buffers.
fn size_class(bytes: u64) -> u64 {
    if bytes > MAX_POOL_BYTES {
        return bytes;
    }
    let step = (bytes.next_power_of_two() / 16).max(MIN_BUFFER_BYTES);
    bytes.max(1).next_multiple_of(step)
}

fn total_bytes(pool: &[Allocation]) -> u64 {
    pool.iter().map(|idle| idle.buffer.size()).sum()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Lease {
    /// The part of the buffer that was asked for.
    pub fn binding(&self) -> wgpu::BindingResource<'_> {
        let size = wgpu::BufferSize::new(self.bytes);
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: self, offset: 0, size })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Deref for Lease {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.allocation.as_ref().expect("a lease holds its buffer until it is dropped").buffer
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_mapped.load(Relaxed) || self.size() > MAX_POOL_BYTES {
            return;
        }
        let mut pool = lock(&self.memory.pool);
        pool.extend(self.allocation.take());
        while total_bytes(&pool) > MAX_POOL_BYTES {
            pool.remove(0);
        }
    }
}
