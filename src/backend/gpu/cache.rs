//! Values that stay on a device between calls.

use std::sync::{Arc, Mutex};

use super::context::Context;
use super::memory::{Evict, Memory, lock};
use super::session::Session;

/// A value for each device, kept for as long as its owner lives.
pub(crate) struct PerDevice<T>(Mutex<Vec<Entry<T>>>);

struct Entry<T> {
    /// The device and the budget that the value was made for.
    context: Arc<Context>,
    memory: Arc<Memory>,
    value: Arc<T>,
}

/// A place for a value in a device's memory. It is emptied if memory is short and no one holds the value.
pub(crate) struct Slot<T>(Mutex<Option<Arc<T>>>);

/// An evictable value on each device.
pub(crate) type DeviceCache<T> = PerDevice<Slot<T>>;

impl<T> Default for PerDevice<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerDevice<T> {
    /// The value for the session's device. It frees those made under another budget, or for a device that has failed.
    pub(super) fn get_or_insert(&self, session: &Session, make: impl FnOnce() -> T) -> Arc<T> {
        let mut entries = lock(&self.0);
        if let Some(entry) = entries.iter().find(|entry| Arc::ptr_eq(&entry.memory, &session.memory)) {
            return entry.value.clone();
        }
        entries.retain(|entry| !Arc::ptr_eq(&entry.context, &session.context) && !entry.context.has_failed());
        let value = Arc::new(make());
        let memory = session.memory.clone();
        entries.push(Entry { context: session.context.clone(), memory, value: value.clone() });
        value
    }
}

impl<T: Send + Sync + 'static> DeviceCache<T> {
    pub(super) fn get_or_make(
        &self,
        session: &Session,
        make: impl FnOnce() -> Result<Arc<T>, String>,
    ) -> Result<Arc<T>, String> {
        self.get_or_insert(session, Slot::default).get_or_make(session, make)
    }
}

impl<T: Send + Sync + 'static> Slot<T> {
    pub(super) fn get(&self) -> Option<Arc<T>> {
        lock(&self.0).clone()
    }

    /// While one thread makes the value, the others that want it wait.
    pub(super) fn get_or_make(
        self: &Arc<Self>,
        session: &Session,
        make: impl FnOnce() -> Result<Arc<T>, String>,
    ) -> Result<Arc<T>, String> {
        let mut slot = lock(&self.0);
        if let Some(value) = &*slot {
            return Ok(value.clone());
        }
        let value = make()?;
        session.memory.add_evictable(Arc::<Self>::downgrade(self));
        Ok(slot.insert(value).clone())
    }
}

impl<T: Send + Sync> Evict for Slot<T> {
    fn evict(&self) {
        // A slot that is locked is being filled or read.
        if let Ok(mut slot) = self.0.try_lock() {
            slot.take_if(|value| Arc::strong_count(value) == 1);
        }
    }
}
