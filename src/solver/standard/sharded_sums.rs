//! The active rows' kernel sums while shards keep them.
//!
//! Meanwhile [`KernelSums::sums`] is right only for the rows that were last scanned or corrected.
//!
//! Rounds may overlap, with a lag of one. The last update is then still under way while the next working set is chosen.
//! The scan before it offers more candidates than usual, and a small product corrects their sums. So only the choice of
//! candidates is stale, and every block lowers the objective.

use std::collections::VecDeque;
use std::time::Instant;

use crate::shards::{ActiveVariables, HostShards, Reading, Scan, Shards, Update, Watched};
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::status::Stop;
use crate::solver::timeline::{Mark, Stage, Work};
use crate::threads;

pub struct ShardedSums {
    /// The variables' sets are those of the last scan.
    pub active: ActiveVariables,
    /// For each active row.
    loaded_sums: Vec<f64>,
    place: Place,
    /// The updates whose scans have not been read, the oldest first.
    under_way: VecDeque<Submitted>,
}

enum Place {
    Host(HostShards),
    /// In the matrix's own shards.
    Devices {
        /// If a shard is lost, these show what has changed since the load.
        loaded_coefficients: Vec<Term>,
        is_lost: bool,
        last_wait: Mark,
    },
}

struct Submitted {
    changes: Vec<Term>,
    update: Update,
    /// The host's shards leave it here, if they applied the update beside a block.
    scan: Option<Scan>,
}

impl ShardedSums {
    /// The host's shards take the active rows of `sums`.
    pub fn new(active: ActiveVariables, sums: &mut KernelSums<'_>) -> Self {
        let shards = HostShards::new(&active);
        Self {
            loaded_sums: sums.active_rows().iter().map(|&row| sums.sum(row, 0)).collect(),
            active,
            place: Place::Host(shards),
            under_way: VecDeque::new(),
        }
    }

    /// Moves the rows to the matrix's own shards, if it has any that want them. No sum may have changed yet.
    /// Returns the number of shards that now hold the rows.
    pub fn offer_to_devices(&mut self, sums: &mut KernelSums<'_>) -> Result<usize, Stop> {
        let n_shards = match sums.matrix.shards() {
            Some(shards) => shards.load(&self.active)?,
            None => 0,
        };
        sums.is_on_devices = n_shards > 0;
        if let (Place::Host(shards), 0) = (&self.place, n_shards) {
            return Ok(shards.count());
        }
        let loaded_coefficients = sums.coefficients_of(sums.active_rows(), 0);
        self.place = Place::Devices { loaded_coefficients, is_lost: false, last_wait: sums.timeline.mark() };
        Ok(n_shards)
    }

    fn is_on_devices(&self) -> bool {
        matches!(self.place, Place::Devices { .. })
    }

    pub fn n_under_way(&self) -> usize {
        self.under_way.len()
    }

    /// The host's shards, if they hold the rows and have applied every update.
    pub fn idle_host_shards(&self) -> Option<&HostShards> {
        match &self.place {
            Place::Host(shards) if self.under_way.is_empty() => Some(shards),
            _ => None,
        }
    }

    /// Stores the sum of the variable at this position, from those shards.
    pub fn refresh(&self, sums: &mut KernelSums<'_>, position: u32) {
        let shards = self.idle_host_shards().expect("the host's shards are idle");
        let active_row = self.active.variables[position as usize].row as usize;
        self.store(sums, Reading { position, increment: shards.increments()[active_row] });
    }

    #[inline]
    fn store(&self, sums: &mut KernelSums<'_>, reading: Reading) {
        let active_row = self.active.variables[reading.position as usize].row as usize;
        let row = sums.active_rows()[active_row];
        sums.sums[row as usize] = self.loaded_sums[active_row] + reading.increment;
    }

    /// Starts `sums += K Δβ`. The host's shards do nothing until [`Self::meanwhile`] or [`Self::wait`].
    pub fn submit(
        &mut self,
        sums: &mut KernelSums<'_>,
        changes: &[Term],
        watched: Vec<Watched>,
        n_candidates: usize,
    ) -> Result<(), Stop> {
        let start = Instant::now();
        let (columns, coefficients) = sums.split_terms(changes);
        let update = Update { columns, coefficients, precision: sums.precision, watched, n_candidates };
        if self.is_on_devices() {
            sums.record_update(changes, changes.len());
            device_shards(sums).submit(update.clone())?;
        } else {
            sums.record_update(changes, sums.longest_sum(changes.len()));
        }
        let work = sums.work(self.loaded_sums.len(), changes.len(), sums.precision);
        sums.timeline.log(Stage::Submit, start..Instant::now(), work);
        self.under_way.push_back(Submitted { changes: changes.to_vec(), update, scan: None });
        Ok(())
    }

    /// Adds the update that is under way, if any, to the sums of these distinct rows. They must be as of the last scan.
    pub fn correct(&self, sums: &mut KernelSums<'_>, rows: &[u32]) -> Result<(), Stop> {
        let Some(submitted) = self.under_way.back() else { return Ok(()) };
        let effects = sums.small_product(rows, &submitted.changes)?;
        rows.iter().zip(effects).for_each(|(&row, effect)| sums.sums[row as usize] += effect);
        Ok(())
    }

    /// Solves a block while the update that is under way, if any, is applied.
    pub fn meanwhile<R: Send>(
        &mut self,
        sums: &mut KernelSums<'_>,
        solve_block: impl FnOnce() -> R + Send,
    ) -> Result<R, Stop> {
        let timed_solve = || {
            let start = Instant::now();
            let result = solve_block();
            (result, start..Instant::now())
        };
        let (result, span) = match (&mut self.place, self.under_way.front_mut()) {
            (Place::Host(shards), Some(submitted)) => {
                let apply = || {
                    let start = sums.timeline.mark();
                    let scan = submitted.apply(shards, sums);
                    sums.timeline.share_since(start);
                    scan
                };
                let (scan, solved) = threads::join(apply, timed_solve);
                submitted.scan = Some(scan?);
                solved
            }
            _ => timed_solve(),
        };
        sums.timeline.log(Stage::Solve, span, Work::default());
        Ok(result)
    }

    /// Waits for the oldest update, and stores the sums that its scan read. `None` if a shard was lost.
    pub fn wait(&mut self, sums: &mut KernelSums<'_>) -> Result<Option<Scan>, Stop> {
        let mut submitted = self.under_way.pop_front().expect("an update is under way");
        let start = Instant::now();
        let scan = match (&mut self.place, submitted.scan.take()) {
            (_, Some(scan)) => Some(scan),
            (Place::Host(shards), None) => Some(submitted.apply(shards, sums)?),
            (Place::Devices { is_lost, last_wait, .. }, None) => {
                // Shards that are still at work have overlapped all that the host did since it last waited.
                let has_overlapped = !self.under_way.is_empty() && !device_shards(sums).is_ready();
                let start = if has_overlapped { *last_wait } else { sums.timeline.mark() };
                let scan = device_shards(sums).wait()?;
                sums.timeline.share_since(start);
                *is_lost = scan.is_none();
                *last_wait = sums.timeline.mark();
                scan
            }
        };
        sums.timeline.log(Stage::Wait, start..Instant::now(), Work::default());
        for Watched { position, sets } in submitted.update.watched {
            self.active.variables[position as usize].sets = sets;
        }
        scan.iter().flatten().for_each(|&reading| self.store(sums, reading));
        Ok(scan)
    }

    /// Brings every active row's sum up to date. If time runs out, they lack some of the last updates.
    pub fn collect(mut self, sums: &mut KernelSums<'_>) -> Result<(), Stop> {
        let start = sums.timeline.mark();
        let work = Work { n_rows: self.loaded_sums.len(), multiply_adds: 0.0 };
        match self.place {
            Place::Host(mut shards) => {
                let mut unapplied = self.under_way.iter_mut().filter(|submitted| submitted.scan.is_none());
                let outcome =
                    unapplied.try_for_each(|submitted| submitted.apply(&mut shards, sums).map(drop));
                sums.timeline.log(Stage::Collect, start.at..Instant::now(), work);
                sums.set_active_sums(&self.loaded_sums, shards.increments());
                outcome
            }
            Place::Devices { loaded_coefficients, is_lost, .. } => {
                let increments = if is_lost { None } else { device_shards(sums).collect()? };
                sums.timeline.share_stage(Stage::Collect, start, work);
                if let Some(increments) = increments {
                    sums.set_active_sums(&self.loaded_sums, &increments);
                    return Ok(());
                }
                sums.set_active_sums(&self.loaded_sums, &vec![0.0; self.loaded_sums.len()]);
                sums.catch_up(0, loaded_coefficients)
            }
        }
    }
}

impl Submitted {
    fn apply(&self, shards: &mut HostShards, sums: &mut KernelSums<'_>) -> Result<Scan, Stop> {
        let effects = sums.active_product(&self.changes, Stage::Update)?;
        let start = sums.timeline.mark();
        let scan = shards.apply(&effects, &self.update);
        let work = Work { n_rows: shards.increments().len(), multiply_adds: shards.work() };
        sums.timeline.log(Stage::Update, start.at..Instant::now(), work);
        if shards.count() > 1 {
            sums.timeline.share_since(start);
        }
        Ok(scan)
    }
}

fn device_shards<'s>(sums: &'s mut KernelSums<'_>) -> &'s mut dyn Shards {
    sums.matrix.shards().expect("the matrix's shards took the rows")
}
