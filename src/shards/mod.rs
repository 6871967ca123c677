//! Shards: the parts of a problem's rows, each of which keeps its own gradient.
//!
//! A round sends each shard one [`Update`], and gets one [`Scan`] back. Both have the size of a working set, however
//! many rows there are. The solver learns the other gradients only when it *collects* the shards, to shrink or to certify.
//!
//! [`HostShards`] keep their gradients in this process's memory. Those on GPUs and on other machines are [`Shards`].

mod host;
mod messages;
mod partition;
mod top_k;

pub use host::{HostShards, Unsettled};
pub use messages::{ActiveVariable, ActiveVariables, Reading, Scan, Sets, Update, Watched};
pub use partition::Partition;
pub use top_k::lowest_keys;

use crate::error::Result;

/// Shards that work while the solver does something else.
///
/// A result of `None` says that a shard was lost. The solver then computes the kernel sums again by a product, and
/// loads the shards afresh.
pub trait Shards {
    /// Hands each shard its rows, in place of any that it had. Returns how many shards took rows, or zero if the
    /// solver should keep them itself.
    fn load(&mut self, active: &ActiveVariables) -> Result<usize>;

    /// Starts an update, and does not wait for it. At most two are under way at once.
    fn submit(&mut self, update: Update) -> Result<()>;

    /// Whether [`Self::wait`] would return at once.
    fn is_ready(&mut self) -> bool;

    /// Waits for the oldest update that is under way.
    fn wait(&mut self) -> Result<Option<Scan>>;

    /// Waits for every update, and returns what they have added to each row's kernel sum since [`Self::load`].
    fn collect(&mut self) -> Result<Option<Vec<f64>>>;
}
