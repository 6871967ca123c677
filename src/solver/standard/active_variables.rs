//! The variables that are not shrunk, and what the last scan showed of them.

use super::sharded_sums::ShardedSums;
use super::variables::Variables;
use crate::numeric::simd::Precision;
use crate::shards::{ActiveVariable, ActiveVariables, Reading, Scan, Unsettled, Watched};
use crate::solver::decomposition::NextRound;
use crate::solver::kernel_sums::Term;
use crate::solver::optimality::Extremes;
use crate::solver::shrinking::GradientRange;
use crate::solver::status::Stop;
use crate::tuning::solver::{
    CANDIDATE_FACTOR_IN_OVERLAP, LEAST_ROWS_PER_MEMBER_TO_OVERLAP, SHRINKING_PROBES,
};

pub struct ActiveSet {
    /// They ascend. A variable's *position* is its index here.
    pub members: Vec<u32>,
    /// For each active variable, its position.
    positions: Vec<u32>,
    /// `None` while the solver's own kernel sums are all up to date.
    sharded: Option<ShardedSums>,
    /// Whether a round has used the shards since they were loaded.
    has_taken_round: bool,
    /// What was subtracted from each group's gradients when they were loaded.
    centres: [f64; 2],
    /// The members that the next working set is chosen from, ascending. Their gradients are up to date.
    pub candidates: Vec<u32>,
    /// Those of all the members, at the last scan.
    pub extremes: Extremes,
    /// About how many members [`Self::shrink`] would have removed then.
    pub n_shrinkable: usize,
    /// The most shards that have held the variables at once.
    pub max_shards: usize,
}

impl ActiveSet {
    pub fn all(n_variables: usize) -> Self {
        Self {
            members: (0..n_variables as u32).collect(),
            positions: (0..n_variables as u32).collect(),
            sharded: None,
            has_taken_round: false,
            centres: [0.0; 2],
            candidates: Vec::new(),
            extremes: Extremes::EMPTY,
            n_shrinkable: 0,
            max_shards: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Loads the shards and scans them, unless they hold the members already.
    pub fn load(&mut self, variables: &mut Variables<'_>, next: NextRound) -> Result<(), Stop> {
        if self.sharded.is_some() {
            return Ok(());
        }
        self.centres = [0, 1].map(|group| self.extremes.midpoint(group));
        let active = self.describe(variables);
        self.sharded = Some(ShardedSums::new(active, &mut variables.sums));
        self.has_taken_round = false;
        self.update(variables, &[], &[], next)
    }

    /// Solves a block while the shards apply the last round's changes, if they have yet to.
    pub fn meanwhile<R: Send>(
        &mut self,
        variables: &mut Variables<'_>,
        solve_block: impl FnOnce() -> R + Send,
    ) -> Result<R, Stop> {
        let sharded = self.sharded.as_mut().expect("the members were assessed");
        if !self.has_taken_round {
            // This waits until now, because a load is often followed by shrinking or by the certificate.
            self.max_shards = self.max_shards.max(sharded.offer_to_devices(&mut variables.sums)?);
            self.has_taken_round = true;
        }
        sharded.meanwhile(&mut variables.sums, solve_block)
    }

    /// Sends the shards a working set's changes. It then reads their scan, or if rounds overlap, the one before.
    pub fn update(
        &mut self,
        variables: &mut Variables<'_>,
        working_set: &[u32],
        changes: &[Term],
        next: NextRound,
    ) -> Result<(), Stop> {
        let watched = self.watched(variables, working_set, next);
        let will_overlap = self.will_overlap(variables, working_set, next);
        let factor = if will_overlap { CANDIDATE_FACTOR_IN_OVERLAP } else { 1 };
        let n_candidates = factor * next.size / 2;
        let n_left_under_way = usize::from(will_overlap && self.has_taken_round);

        let sharded = self.sharded.as_mut().expect("the members were assessed");
        sharded.submit(&mut variables.sums, changes, watched, n_candidates)?;
        let mut last_scan = None;
        while sharded.n_under_way() > n_left_under_way {
            last_scan = sharded.wait(&mut variables.sums)?;
            if last_scan.is_none() {
                // A shard was lost. Collecting computes its sums again.
                return self.collect(variables);
            }
        }
        if let Some(scan) = last_scan {
            self.read(scan);
        }
        if n_left_under_way > 0 {
            self.correct_candidates(variables, working_set)?;
        }
        Ok(())
    }

    /// `None` unless the host's shards hold the members, and have applied every update.
    pub fn unsettled(&self) -> Option<Unsettled> {
        self.sharded.as_ref()?.idle_host_shards()?.unsettled()
    }

    /// The members at some positions that [`Self::unsettled`] gave, with their gradients brought up to date.
    pub fn with_fresh_gradients(
        &self,
        variables: &mut Variables<'_>,
        positions: impl Iterator<Item = u32>,
    ) -> Vec<u32> {
        let sharded = self.sharded.as_ref().expect("the members were assessed");
        let refresh = |position: u32| {
            sharded.refresh(&mut variables.sums, position);
            self.members[position as usize]
        };
        positions.map(refresh).collect()
    }

    /// Brings every member's gradient up to date, and unloads the shards.
    pub fn collect(&mut self, variables: &mut Variables<'_>) -> Result<(), Stop> {
        match self.sharded.take() {
            Some(sharded) if self.has_taken_round => sharded.collect(&mut variables.sums),
            _ => Ok(()),
        }
    }

    /// Removes the variables at a bound whose gradient is past their group's opposite extreme, as LIBSVM does. None
    /// of them is part of any violating pair.
    pub fn shrink(&mut self, variables: &mut Variables<'_>) -> Result<(), Stop> {
        let was_stale = self.sharded.as_ref().is_some_and(|sharded| sharded.n_under_way() > 0);
        self.collect(variables)?;
        let group_of = |at: u32| variables.definitions[at as usize].group;
        if was_stale {
            self.extremes = Extremes::EMPTY;
            for &at in &self.members {
                self.extremes.include(group_of(at), variables.sets(at), variables.gradient(at));
            }
        }
        // Every variable is copied, and only the count decides whether it is kept. A branch could not be predicted.
        let ranges = self.ranges();
        let mut n_kept = 0;
        for position in 0..self.members.len() {
            let at = self.members[position];
            self.members[n_kept] = at;
            self.positions[at as usize] = n_kept as u32;
            let range = ranges[usize::from(group_of(at) & 1)];
            n_kept += usize::from(!range.shrinks_in_sets(variables.sets(at), variables.gradient(at)));
        }
        self.members.truncate(n_kept);
        Ok(())
    }

    /// Makes every variable a member. The shards must have been collected.
    pub fn unshrink(&mut self) {
        *self =
            Self { extremes: self.extremes, max_shards: self.max_shards, ..Self::all(self.positions.len()) };
    }

    /// Whether to solve the next block before the shards have applied this working set's changes.
    ///
    /// Once over a quarter of a working set is free, each block makes new violators of its members' neighbours. A stale scan misses
    /// those, which costs up to a third more rounds. Only a device, which would otherwise stand idle, repays that.
    /// Float64 rounds are the last few of a fit, or belong to a problem that is hard already.
    fn will_overlap(&self, variables: &Variables<'_>, working_set: &[u32], next: NextRound) -> bool {
        let sums = &variables.sums;
        let is_large = sums.active_rows().len() >= LEAST_ROWS_PER_MEMBER_TO_OVERLAP * next.size;
        // With cached columns a product is cheap, and a correction is not.
        if !next.may_overlap
            || !is_large
            || sums.precision == Precision::Double
            || sums.matrix.caches_columns()
        {
            return false;
        }
        let n_free = working_set.iter().filter(|&&at| variables.is_free(at)).count();
        4 * n_free <= working_set.len() || sums.is_on_devices
    }

    /// Adds the update that is under way to the gradients of the candidates and of the working set that made it.
    fn correct_candidates(&mut self, variables: &mut Variables<'_>, working_set: &[u32]) -> Result<(), Stop> {
        let Some(sharded) = &self.sharded else { return Ok(()) };
        self.candidates.extend(working_set);
        self.candidates.sort();
        self.candidates.dedup();
        let mut rows: Vec<u32> = self.candidates.iter().map(|&at| variables.row(at)).collect();
        rows.dedup();
        sharded.correct(&mut variables.sums, &rows)
    }

    /// The members as shards take them.
    fn describe(&self, variables: &Variables<'_>) -> ActiveVariables {
        let mut n_rows = 0;
        let mut last_row = u32::MAX;
        let describe = |&at: &u32| {
            let row = variables.row(at);
            n_rows += u32::from(row != last_row);
            last_row = row;
            let group = variables.definitions[at as usize].group;
            let gradient = variables.gradient(at) - self.centres[usize::from(group & 1)];
            ActiveVariable { row: n_rows - 1, group, sets: variables.sets(at), gradient }
        };
        ActiveVariables {
            variables: self.members.iter().map(describe).collect(),
            samples: variables.sums.active_samples().to_vec(),
            precision: variables.sums.precision,
        }
    }

    /// The working set and the probes, or every member if the next working set will hold them all.
    fn watched(&self, variables: &Variables<'_>, working_set: &[u32], next: NextRound) -> Vec<Watched> {
        let stride = if next.size >= self.len() { 1 } else { self.probe_stride() };
        let mut positions: Vec<u32> = (0..self.len() as u32).step_by(stride).collect();
        positions.extend(working_set.iter().map(|&at| self.positions[at as usize]));
        positions.sort();
        positions.dedup();
        let watch =
            |position: u32| Watched { position, sets: variables.sets(self.members[position as usize]) };
        positions.into_iter().map(watch).collect()
    }

    /// The probes are the members at multiples of this. It is odd, so that they take both of regression's kinds.
    fn probe_stride(&self) -> usize {
        (self.len() / SHRINKING_PROBES) | 1
    }

    /// Takes the candidates, the extremes and the share that could be shrunk from a scan.
    fn read(&mut self, mut scan: Scan) {
        let Some(sharded) = &self.sharded else { return };
        scan.sort_unstable_by_key(|reading| reading.position);
        scan.dedup_by_key(|reading| reading.position);
        self.candidates = scan.iter().map(|reading| self.members[reading.position as usize]).collect();

        let as_scanned = |reading: &Reading| {
            let loaded = sharded.active.variables[reading.position as usize];
            let centre = self.centres[usize::from(loaded.group & 1)];
            ActiveVariable { gradient: loaded.gradient + reading.increment + centre, ..loaded }
        };
        self.extremes = Extremes::EMPTY;
        for variable in scan.iter().map(as_scanned) {
            self.extremes.include(variable.group, variable.sets, variable.gradient);
        }

        let ranges = self.ranges();
        let stride = self.probe_stride();
        let probes =
            scan.iter().filter(|reading| reading.position.is_multiple_of(stride as u32)).map(as_scanned);
        let is_shrinkable = |probe: &ActiveVariable| {
            ranges[usize::from(probe.group)].shrinks_in_sets(probe.sets, probe.gradient)
        };
        let n_probes = self.len().div_ceil(stride).max(1);
        self.n_shrinkable = probes.filter(is_shrinkable).count() * self.len() / n_probes;
    }

    /// For each group, the range between its extremes.
    fn ranges(&self) -> [GradientRange; 2] {
        [0, 1].map(|group| {
            let half_gap = self.extremes.group_gap(group).max(0.0) / 2.0;
            GradientRange::around(self.extremes.midpoint(group), half_gap)
        })
    }
}
