//! The coordinator's view of the workers: it asks them, and replaces those that are lost.

use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::messages::{self, Description, Fault, Request, VERSION};
use super::placement::Placement;
use super::transport::{Cluster, Delivery, PendingReply, Turn};
use crate::backend::device::Usage;
use crate::cancel;
use crate::error::{Error, Result};
use crate::tuning::cluster::{MOST_LOSSES, POLL_INTERVAL};

const DESCRIBE: Request<'_> = Request::Describe { version: Cow::Borrowed(VERSION) };

/// The workers of one fit, and through them the training samples.
pub(crate) struct Workers<'a> {
    cluster: &'a dyn Cluster,
    /// Of the training rows.
    pub(super) placement: Placement,
    /// Each worker's rows as it got them, and as they are after scaling.
    pub(super) given: Vec<Description>,
    pub(super) scaled: Vec<Description>,
    /// The requests that have changed the workers, which a new one must be sent too.
    setup: Vec<Vec<u8>>,
    /// How often each worker has been replaced. Its lock is held until a new worker is set up.
    generations: Vec<Mutex<u32>>,
    /// The waits for replies, and the bytes each way.
    traffic: Mutex<Usage>,
}

/// A request that is under way.
pub(super) struct Call {
    worker: usize,
    pub request_bytes: usize,
    generation: u32,
    reply: Box<dyn PendingReply>,
    /// What [`Self::is_over`] found.
    delivery: Result<Delivery>,
}

impl Call {
    /// Whether [`Workers::receive`] would not have to wait.
    pub fn is_over(&mut self) -> bool {
        if matches!(self.delivery, Ok(Delivery::NotYet)) {
            self.delivery = self.reply.wait(Duration::ZERO);
        }
        !matches!(self.delivery, Ok(Delivery::NotYet))
    }
}

impl<'a> Workers<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Result<Self> {
        let owners = cluster.owners();
        let n_workers = owners.iter().max().map_or(0, |&last| last as usize + 1);
        let mut workers = Self {
            cluster,
            placement: Placement::new(n_workers, owners.iter().copied()),
            given: Vec::new(),
            scaled: Vec::new(),
            setup: Vec::new(),
            generations: (0..n_workers).map(|_| Mutex::new(0)).collect(),
            traffic: Mutex::default(),
        };
        workers.given = workers.ask_all(|_| DESCRIBE)?;
        workers.scaled = workers.given.clone();
        for (worker, given) in workers.given.iter().enumerate() {
            let expected = (workers.placement.items_of(worker).len(), workers.n_features());
            if (given.n_rows, given.n_features) != expected || given.n_rows == 0 {
                return Err(Error::Data(format!(
                    "worker {worker} has {} rows by {} features, but should have {} by {}, and at least one row",
                    given.n_rows, given.n_features, expected.0, expected.1
                )));
            }
        }
        Ok(workers)
    }

    pub fn n_rows(&self) -> usize {
        self.placement.n_items()
    }

    pub fn n_features(&self) -> usize {
        self.given.first().map_or(0, |given| given.n_features)
    }

    /// The numbers that these training rows have on their worker.
    pub(super) fn indices(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.placement.place(row).index).collect()
    }

    /// Asks every worker for a change that lasts the fit.
    pub(super) fn set_up<'r, T: DeserializeOwned>(
        &mut self,
        request: impl Fn() -> Request<'r>,
    ) -> Result<Vec<T>> {
        let replies = self.ask_all(|_| request())?;
        self.setup.push(messages::encode(&request()));
        Ok(replies)
    }

    pub(super) fn ask_all<'r, T: DeserializeOwned>(
        &self,
        request: impl Fn(usize) -> Request<'r>,
    ) -> Result<Vec<T>> {
        self.ask(0..self.placement.n_workers(), Turn::InOrder, request)
    }

    /// Asks these workers all at once, and returns their replies. One that is lost is replaced, and asked again.
    pub(super) fn ask<'r, T: DeserializeOwned>(
        &self,
        workers: impl Iterator<Item = usize>,
        turn: Turn,
        request: impl Fn(usize) -> Request<'r>,
    ) -> Result<Vec<T>> {
        let send = |worker: usize| self.send(worker, &request(worker), turn);
        let calls: Vec<Call> = workers.map(send).collect::<Result<_>>()?;
        self.count_wait();
        let receive_or_retry = |mut call: Call| {
            let worker = call.worker;
            for _ in 0..MOST_LOSSES {
                match self.receive(call)? {
                    Some(reply) => return Ok(reply),
                    None => call = send(worker)?,
                }
            }
            Err(lost_too_often(worker))
        };
        calls.into_iter().map(receive_or_retry).collect()
    }

    pub(super) fn send(&self, worker: usize, request: &Request<'_>, turn: Turn) -> Result<Call> {
        let request = messages::encode(request);
        let generation = self.lock_generation(worker);
        let reply = self.cluster.send(worker, &request, turn)?;
        self.lock_traffic().bytes_uploaded += request.len() as u64;
        Ok(Call {
            worker,
            request_bytes: request.len(),
            generation: *generation,
            reply,
            delivery: Ok(Delivery::NotYet),
        })
    }

    /// Waits for the reply. `None` says that the worker was lost, and that a new one now stands in its place.
    pub(super) fn receive<T: DeserializeOwned>(&self, call: Call) -> Result<Option<T>> {
        let Call { worker, generation, reply, delivery, .. } = call;
        let bytes = match delivery? {
            Delivery::Reply(bytes) => Some(bytes),
            Delivery::NotYet => wait_for(reply)?,
            Delivery::Lost => None,
        };
        if let Some(bytes) = bytes {
            self.lock_traffic().bytes_downloaded += bytes.len() as u64;
            return self.decode(worker, &bytes).map(Some);
        }
        let mut present_generation = self.lock_generation(worker);
        // Another call may have met the same loss.
        if *present_generation == generation {
            self.replace(worker)?;
            *present_generation += 1;
        }
        Ok(None)
    }

    /// Counts one trip, to however many workers at once.
    pub(super) fn count_wait(&self) {
        self.lock_traffic().waits += 1;
    }

    pub(super) fn record_round_bytes(&self, bytes: usize) {
        let mut traffic = self.lock_traffic();
        traffic.round_bytes = traffic.round_bytes.max(bytes as u64);
    }

    pub(super) fn lock_traffic(&self) -> MutexGuard<'_, Usage> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn replace(&self, worker: usize) -> Result<()> {
        log::warn!("worker {worker} is lost, so its rows are being rebuilt");
        for _ in 0..MOST_LOSSES {
            if wait_for(self.cluster.replace(worker)?)?.is_some() && self.catch_up(worker)? {
                return Ok(());
            }
        }
        Err(lost_too_often(worker))
    }

    /// Brings a new worker to the state of the others. Returns false if it is lost meanwhile.
    fn catch_up(&self, worker: usize) -> Result<bool> {
        let exchange = |request: &[u8]| wait_for(self.cluster.send(worker, request, Turn::InOrder)?);
        let Some(reply) = exchange(&messages::encode(&DESCRIBE))? else { return Ok(false) };
        let description: Description = self.decode(worker, &reply)?;
        if self.given.get(worker).is_some_and(|&given| given != description) {
            return Err(Error::Data(format!(
                "worker {worker} was lost, and its rows were different when they were computed again"
            )));
        }
        for request in &self.setup {
            let Some(reply) = exchange(request)? else { return Ok(false) };
            // Reading the reply as nothing finds a fault, and skips the rest.
            self.decode::<()>(worker, &reply)?;
        }
        Ok(true)
    }

    fn decode<T: DeserializeOwned>(&self, worker: usize, bytes: &[u8]) -> Result<T> {
        let reply: Result<T, Fault> = messages::decode(bytes)?;
        reply.map_err(|fault| fault.into_error(worker, self.placement.items_of(worker)))
    }

    fn lock_generation(&self, worker: usize) -> MutexGuard<'_, u32> {
        self.generations[worker].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The reply, or `None` if its worker is lost.
fn wait_for(mut reply: Box<dyn PendingReply>) -> Result<Option<Vec<u8>>> {
    loop {
        cancel::check()?;
        match reply.wait(POLL_INTERVAL)? {
            Delivery::Reply(bytes) => return Ok(Some(bytes)),
            Delivery::Lost => return Ok(None),
            Delivery::NotYet => {}
        }
    }
}

fn lost_too_often(worker: usize) -> Error {
    Error::Cluster(format!("worker {worker} was lost {MOST_LOSSES} times running; it may be out of memory"))
}
