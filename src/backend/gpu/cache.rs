//! Buffers that stay on a device between calls.

use std::sync::{Arc, Mutex, PoisonError};

use super::context::Context;
use super::session::Session;

/// A value on one device, kept for as long as its owner lives.
pub(crate) struct DeviceCache<T>(Mutex<Option<Entry<T>>>);

struct Entry<T> {
    /// The device and the budget that the value was made for.
    context: Arc<Context>,
    budget_bytes: u64,
    value: Arc<T>,
}

impl<T> Default for DeviceCache<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> DeviceCache<T> {
    /// The value, made afresh if the session's device or budget is not the one that it was made for.
    pub(super) fn get_or_make(&self, session: &Session, make: impl FnOnce() -> T) -> Arc<T> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A stale value is freed before its successor takes memory.
        slot.take_if(|entry| {
            !Arc::ptr_eq(&entry.context, &session.context) || entry.budget_bytes != session.budget_bytes
        });
        let entry = slot.get_or_insert_with(|| Entry {
            context: session.context.clone(),
            budget_bytes: session.budget_bytes,
            value: Arc::new(make()),
        });
        entry.value.clone()
    }
}
