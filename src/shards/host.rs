//! Shards in this process's memory, which the CPU's threads scan side by side.

use std::hint::select_unpredictable as select;
use std::ops::Range;

use super::messages::{ActiveVariable, ActiveVariables, Reading, Scan, Sets, Update, Watched};
use super::partition::{Partition, watched_within};
use super::top_k::lowest_keys;
use crate::numeric::simd::{sum_over, vectorised};
use crate::threads;
use crate::tuning::cpu::{ROWS_PER_SHARD, SCAN_COST};

/// `I_up` and `I_low` of the first group, and then those of the second.
const N_SETS: usize = 4;

/// The rows alone decide the shards, so a scan is the same on any number of threads.
pub struct HostShards {
    shards: Vec<Shard>,
    /// For each row.
    increments: Vec<f64>,
    n_variables: usize,
}

/// The vectors have an entry for each of the shard's variables.
struct Shard {
    rows: Range<usize>,
    positions: Range<usize>,
    /// Counted from the shard's first row.
    own_rows: Vec<u32>,
    groups: Vec<u8>,
    loaded_gradients: Vec<f64>,
    /// A bit for each set that the variable is in.
    memberships: Vec<u8>,
    n_sets: usize,
    /// Room for a scan's gradients and keys.
    gradients: Vec<f64>,
    keys: Vec<f64>,
}

#[derive(Default)]
struct ShardScan {
    watched: Vec<Reading>,
    candidates: [Candidates; N_SETS],
}

/// Some variables of one set. The lowest key is the worst violator.
#[derive(Default)]
struct Candidates {
    keys: Vec<f64>,
    readings: Vec<Reading>,
}

/// The variables that are free, or whose gradient would take them off their bound. A group's threshold is taken to be
/// the mean gradient of its free variables.
pub struct Unsettled {
    /// They ascend.
    pub positions: Vec<u32>,
    /// The position of the one that is farthest from its threshold.
    pub worst: u32,
}

impl HostShards {
    pub fn new(active: &ActiveVariables) -> Self {
        let n_rows = active.samples.len();
        let partition = Partition::new(active, (ROWS_PER_SHARD..n_rows).step_by(ROWS_PER_SHARD));
        let work = SCAN_COST * active.variables.len() as f64;
        let shards = threads::map(0..partition.n_parts(), work, |part| {
            let positions = partition.positions(part);
            Shard::new(partition.rows(part), positions.clone(), &active.variables[positions])
        });
        Self { shards, increments: vec![0.0; n_rows], n_variables: active.variables.len() }
    }

    pub fn count(&self) -> usize {
        self.shards.len()
    }

    /// The work of a scan, in multiply-adds.
    pub fn work(&self) -> f64 {
        SCAN_COST * self.n_variables as f64
    }

    /// Adds an update's product to the rows, and scans them. `effects` may be empty if the update has no columns.
    pub fn apply(&mut self, effects: &[f64], update: &Update) -> Scan {
        let work = self.work();
        let shards = self.shards.iter_mut().zip(self.increments.chunks_mut(ROWS_PER_SHARD));
        let scans = threads::map(shards, work, |(shard, increments)| {
            let effects = effects.get(shard.rows.clone()).unwrap_or_default();
            increments.iter_mut().zip(effects).for_each(|(increment, effect)| *increment += effect);
            shard.scan(increments, update)
        });

        let mut all = ShardScan::default();
        for scan in scans {
            all.watched.extend(scan.watched);
            for (all, some) in all.candidates.iter_mut().zip(scan.candidates) {
                all.keys.extend(some.keys);
                all.readings.extend(some.readings);
            }
        }
        let mut readings = all.watched;
        for candidates in all.candidates {
            if self.count() == 1 {
                readings.extend(candidates.readings);
            } else {
                let best = lowest_keys(&candidates.keys, update.n_candidates, f64::INFINITY);
                readings.extend(best.map(|index| candidates.readings[index]));
            }
        }
        readings
    }

    /// As of the last scan. `None` if there are none.
    pub fn unsettled(&self) -> Option<Unsettled> {
        let thresholds = [0, 1].map(|group| {
            let totals = self.shards.iter().map(|shard| shard.total_of_free(group));
            let (sum, count) = totals.fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            sum / count
        });
        let by_shard = threads::map(self.shards.iter(), self.work(), |shard| shard.unsettled(thresholds));
        let (_, worst) = by_shard.iter().map(|(_, worst)| *worst).max_by(|a, b| a.0.total_cmp(&b.0))?;
        let positions: Vec<u32> = by_shard.into_iter().flat_map(|(positions, _)| positions).collect();
        (!positions.is_empty()).then_some(Unsettled { positions, worst })
    }

    /// What the updates have added to each row's kernel sum.
    pub fn increments(&self) -> &[f64] {
        &self.increments
    }
}

impl Shard {
    fn new(rows: Range<usize>, positions: Range<usize>, variables: &[ActiveVariable]) -> Self {
        let groups: Vec<u8> = variables.iter().map(|variable| variable.group).collect();
        Self {
            own_rows: variables.iter().map(|variable| variable.row - rows.start as u32).collect(),
            loaded_gradients: variables.iter().map(|variable| variable.gradient).collect(),
            memberships: variables.iter().map(|variable| variable.sets.bits(variable.group)).collect(),
            n_sets: if groups.contains(&1) { N_SETS } else { N_SETS / 2 },
            groups,
            gradients: vec![0.0; variables.len()],
            keys: vec![0.0; variables.len()],
            rows,
            positions,
        }
    }

    fn scan(&mut self, increments: &[f64], update: &Update) -> ShardScan {
        let mut scan = ShardScan::default();
        for &Watched { position, sets } in watched_within(update, self.positions.clone()) {
            let index = position as usize - self.positions.start;
            self.set_membership(index, sets);
            scan.watched.push(self.reading(index, increments));
        }

        let loaded = self.loaded_gradients.iter().zip(&self.own_rows);
        for (gradient, (loaded, &row)) in self.gradients.iter_mut().zip(loaded) {
            *gradient = loaded + increments[row as usize];
        }
        for (set, candidates) in scan.candidates.iter_mut().enumerate().take(self.n_sets) {
            self.compute_keys(set);
            for index in lowest_keys(&self.keys, update.n_candidates, f64::INFINITY) {
                candidates.keys.push(self.keys[index]);
                candidates.readings.push(self.reading(index, increments));
            }
        }
        scan
    }

    /// The sum of the gradients of a group's free variables, and their number.
    fn total_of_free(&self, group: u8) -> (f64, f64) {
        if 2 * usize::from(group) >= self.n_sets {
            return (0.0, 0.0);
        }
        let free = Sets { up: true, low: true }.bits(group);
        vectorised(
            #[inline(always)]
            || {
                let if_free = |gradient: f64, membership: u8| select(membership == free, gradient, 0.0);
                let count = self.memberships.iter().filter(|&&membership| membership == free).count();
                (sum_over(&self.gradients, &self.memberships, if_free), count as f64)
            },
        )
    }

    /// The positions of its unsettled variables, and then the worst one's distance from its threshold, and position.
    fn unsettled(&self, thresholds: [f64; 2]) -> (Vec<u32>, (f64, u32)) {
        // Every position is written, and only the count decides whether it is kept. A branch could not be predicted.
        let mut positions = vec![0; self.gradients.len()];
        let mut n_kept = 0;
        let mut worst = (0.0, 0);
        let variables = self.gradients.iter().zip(&self.memberships).zip(&self.groups);
        for (position, ((gradient, membership), &group)) in (self.positions.start as u32..).zip(variables) {
            let excess = gradient - thresholds[usize::from(group & 1)];
            let wanted = Sets { up: excess < 0.0, low: excess > 0.0 }.bits(group);
            let is_unsettled = membership & wanted != 0;
            positions[n_kept] = position;
            n_kept += usize::from(is_unsettled);
            let distance = select(is_unsettled, excess.abs(), 0.0);
            if distance > worst.0 {
                worst = (distance, position);
            }
        }
        positions.truncate(n_kept);
        (positions, worst)
    }

    fn set_membership(&mut self, index: usize, sets: Sets) {
        self.memberships[index] = sets.bits(self.groups[index]);
    }

    /// A key is the gradient in `I_up`, minus the gradient in `I_low`, and infinite outside the set.
    fn compute_keys(&mut self, set: usize) {
        let sign = if set.is_multiple_of(2) { 1.0 } else { -1.0 };
        let bit = 1u8 << set;
        let variables = self.gradients.iter().zip(&self.memberships);
        vectorised(
            #[inline(always)]
            || {
                for (key, (gradient, membership)) in self.keys.iter_mut().zip(variables) {
                    *key = select(membership & bit != 0, sign * gradient, f64::INFINITY);
                }
            },
        );
    }

    fn reading(&self, index: usize, increments: &[f64]) -> Reading {
        let position = (self.positions.start + index) as u32;
        Reading { position, increment: increments[self.own_rows[index] as usize] }
    }
}
