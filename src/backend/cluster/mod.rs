//! Training on rows that stay on other machines.
//!
//! Each *worker* holds some rows, and computes their kernel sums. The *coordinator* runs the solver. It holds vectors
//! with an entry for each row, but only those samples that the solver has lately worked on.
//!
//! | File | Runs on | Job |
//! |---|---|---|
//! | `transport` | | The traits by which the caller carries bytes |
//! | `messages` | Both | What those bytes say |
//! | `rows` | Both | Kernel values between some rows and columns from elsewhere |
//! | `worker` | A worker | Answers requests |
//! | `placement`, `workers` | The coordinator | Finds each row's worker, asks it, and replaces it if it is lost |
//! | `samples` | The coordinator | Fetches samples, and learns the scaler and gamma from all of them |
//! | `set` | The coordinator | Prepares the workers for one fit |
//! | `matrix`, `shards`, `sample_cache` | The coordinator | The kernel matrix and the shards that the solver sees |

mod matrix;
mod messages;
mod placement;
mod rows;
mod sample_cache;
mod samples;
mod set;
mod shards;
mod transport;
mod worker;
mod workers;

pub(crate) use matrix::ClusterMatrix;
pub(crate) use set::ClusterSet;
pub use transport::{Cluster, Delivery, PendingReply, Turn};
pub use worker::Worker;
pub(crate) use workers::Workers;
