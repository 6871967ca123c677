//! How requests reach the workers. The library opens no connection of its own.

use std::time::Duration;

use crate::error::Result;

/// Carries requests to [`Worker`](super::Worker)s, which are numbered from zero. Several threads may call it at once.
pub trait Cluster: Sync {
    /// For each training row, the worker that holds it. A worker keeps its rows in this order, and has at least one.
    fn owners(&self) -> &[u32];

    /// Starts a request on its way to [`Worker::serve`](super::Worker::serve), and does not wait for the reply.
    fn send(&self, worker: usize, request: &[u8], turn: Turn) -> Result<Box<dyn PendingReply>>;

    /// Starts to make a new worker with the rows of one that was lost. An empty reply says that it takes requests.
    fn replace(&self, worker: usize) -> Result<Box<dyn PendingReply>>;
}

/// When a worker serves a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// After it has served all that were sent to it in order before this one.
    InOrder,
    /// At any time. The request is brief and changes nothing, so it is best served beside the others.
    Any,
}

/// A reply that is on its way. It may be dropped unread.
pub trait PendingReply: Send {
    /// Waits for it, but for no longer than about `timeout`, which may be zero.
    fn wait(&mut self, timeout: Duration) -> Result<Delivery>;
}

/// What a wait for a reply found.
#[derive(Debug)]
pub enum Delivery {
    /// What the worker returned.
    Reply(Vec<u8>),
    /// The reply may still come.
    NotYet,
    /// It never will, because the worker is gone or cannot be reached.
    Lost,
}
