//! The workers as the solver's [`Shards`], so that the gradient stays with the rows.

use std::collections::VecDeque;

use super::messages::{Parcel, Request};
use super::placement::Placement;
use super::sample_cache::SampleCache;
use super::transport::Turn;
use super::workers::{Call, Workers};
use crate::error::Result;
use crate::shards::{ActiveVariable, ActiveVariables, Reading, Scan, Shards, Update, Watched};

/// One problem's shards. Each worker that has active rows holds one.
pub struct ClusterShards<'a> {
    workers: &'a Workers<'a>,
    /// The workers know the problem by this.
    problem: u64,
    pub cache: SampleCache<'a>,
    /// Up to this many rows are quicker on the coordinator.
    pub max_local_rows: usize,
    active_rows: Placement,
    active_variables: Placement,
    /// For each update, the oldest first, a call to each shard.
    under_way: VecDeque<Vec<Call>>,
}

impl<'a> ClusterShards<'a> {
    pub fn new(
        workers: &'a Workers<'a>,
        problem: u64,
        cache: SampleCache<'a>,
        max_local_rows: usize,
    ) -> Self {
        Self {
            workers,
            problem,
            cache,
            max_local_rows,
            active_rows: Placement::default(),
            active_variables: Placement::default(),
            under_way: VecDeque::new(),
        }
    }

    /// A worker's share of the variables, in its own numbers.
    fn variables_of(&self, worker: usize, active: &ActiveVariables) -> ActiveVariables {
        let renumbered = |variable: ActiveVariable| ActiveVariable {
            row: self.active_rows.place(variable.row).index,
            ..variable
        };
        ActiveVariables {
            samples: self.workers.indices(&self.active_rows.share(worker, &active.samples)),
            variables: self
                .active_variables
                .share(worker, &active.variables)
                .into_iter()
                .map(renumbered)
                .collect(),
            precision: active.precision,
        }
    }

    /// A worker's share of an update. The columns travel beside it, as samples.
    fn update_of(&self, worker: usize, update: &Update) -> Update {
        let renumbered = |&watched: &Watched| {
            let place = self.active_variables.place(watched.position);
            (place.worker as usize == worker).then_some(Watched { position: place.index, ..watched })
        };
        Update {
            columns: Vec::new(),
            coefficients: update.coefficients.clone(),
            watched: update.watched.iter().filter_map(renumbered).collect(),
            ..*update
        }
    }

    /// Reads every reply that is under way, so that each lost worker is replaced. Returns whether none was lost.
    fn drain(&mut self) -> Result<bool> {
        let mut is_whole = true;
        while !self.under_way.is_empty() {
            is_whole &= self.wait()?.is_some();
        }
        Ok(is_whole)
    }
}

impl Shards for ClusterShards<'_> {
    fn load(&mut self, active: &ActiveVariables) -> Result<usize> {
        self.drain()?;
        if active.samples.len() <= self.max_local_rows {
            return Ok(0);
        }
        self.active_rows = self.workers.placement.of_list(&active.samples);
        let rows_of_variables: Vec<u32> = active.variables.iter().map(|variable| variable.row).collect();
        self.active_variables = self.active_rows.of_list(&rows_of_variables);
        let request =
            |worker| Request::Load { problem: self.problem, active: self.variables_of(worker, active) };
        let replies: Vec<()> = self.workers.ask(self.active_rows.holders(), Turn::InOrder, request)?;
        Ok(replies.len())
    }

    fn submit(&mut self, update: Update) -> Result<()> {
        let columns = self.cache.get(&update.columns)?;
        let send = |worker| {
            let update = self.update_of(worker, &update);
            let request = Request::Update { problem: self.problem, columns: Parcel::of(&columns), update };
            self.workers.send(worker, &request, Turn::InOrder)
        };
        let calls = self.active_rows.holders().map(send).collect::<Result<_>>()?;
        self.under_way.push_back(calls);
        Ok(())
    }

    fn is_ready(&mut self) -> bool {
        self.under_way.front_mut().is_none_or(|calls| calls.iter_mut().all(Call::is_over))
    }

    fn wait(&mut self) -> Result<Option<Scan>> {
        let calls = self.under_way.pop_front().expect("an update is under way");
        self.workers.count_wait();
        let request_bytes: usize = calls.iter().map(|call| call.request_bytes).sum();
        let mut whole = Vec::new();
        let mut is_lost = false;
        for (worker, call) in self.active_rows.holders().zip(calls) {
            // A worker that has replaced another has no shard, and so no scan.
            let scan: Option<Scan> = self.workers.receive(call)?.flatten();
            is_lost |= scan.is_none();
            let positions = self.active_variables.items_of(worker);
            let renumbered =
                |reading: Reading| Reading { position: positions[reading.position as usize], ..reading };
            whole.extend(scan.into_iter().flatten().map(renumbered));
        }
        if is_lost {
            self.drain()?;
            return Ok(None);
        }
        self.workers.record_round_bytes(request_bytes + size_of_val(&whole[..]));
        Ok(Some(whole))
    }

    fn collect(&mut self) -> Result<Option<Vec<f64>>> {
        if !self.drain()? {
            return Ok(None);
        }
        let request = |_| Request::Collect { problem: self.problem };
        let shares: Vec<Option<Vec<f64>>> =
            self.workers.ask(self.active_rows.holders(), Turn::InOrder, request)?;
        let shares: Option<Vec<Vec<f64>>> = shares.into_iter().collect();
        Ok(shares.map(|shares| self.active_rows.join(&shares)))
    }
}
