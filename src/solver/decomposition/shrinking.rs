//! Parks variables that press firmly on a bound, so that rounds need not update their rows.

use super::state::State;
use super::survey::Survey;
use crate::error::Result;
use crate::solver::Extremes;

/// The price of a kept kernel value, in multiply-adds.
const READ_COST: f64 = 30.0;
/// The values that one of two problems can keep by default. The real budget would make the answer's bits
/// depend on the threads.
const MOST_KEPT: usize = 25_000_000;

/// The variables that rounds work on. Their rows are the active rows of the kernel sums.
pub struct Active {
    pub groups: [Survey; 2],
    parked: Vec<Parked>,
    /// The coefficient changes spread since the rows last changed.
    pub columns_spread: usize,
    /// The gap when the first of the parked variables left.
    first_gap: f64,
}

/// Rows that left together, with the coefficients that the rows that stayed had then.
struct Parked {
    rows: Vec<u32>,
    coefficients: Vec<(u32, f64)>,
}

impl Active {
    pub fn all(state: &State<'_>) -> Self {
        let mut groups = <[Survey; 2]>::default();
        (0..)
            .zip(&state.variables)
            .for_each(|(at, variable)| groups[usize::from(variable.group)].variables.push(at));
        Self { groups, parked: Vec::new(), columns_spread: 0, first_gap: 0.0 }
    }

    pub fn len(&self) -> usize {
        self.groups.iter().map(|group| group.variables.len()).sum()
    }

    pub fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub fn survey(&mut self, state: &State<'_>) -> Extremes {
        Survey::refresh(&mut self.groups, state)
    }

    /// Whether to look at the parked variables before the end, so that a wrong guess is not polished.
    pub fn is_due(&self, gap: f64) -> bool {
        gap < 0.02 * self.first_gap
    }

    /// Parks the variables whose gradient is past their group's opposite extreme, as LIBSVM does.
    /// A wrong guess costs time, never the answer: every row is checked before the end.
    pub fn shrink(&mut self, state: &mut State<'_>, extremes: &Extremes) {
        let limits = [0, 1].map(|group| {
            let (middle, reach) =
                (extremes.middle(group), (extremes.max_low[group] - extremes.min_up[group]).max(0.0) / 2.0);
            [middle + reach, reach - middle]
        });
        let staying: usize = self.groups.iter().zip(limits).map(|(group, limits)| group.count(limits)).sum();
        if self.is_worth(state, self.len() - staying) {
            self.first_gap = if self.has_parked() { self.first_gap } else { extremes.gap() };
            self.groups.iter_mut().zip(limits).for_each(|(group, limits)| group.retain(limits));
            self.park_rows(state);
        }
    }

    fn is_worth(&self, state: &State<'_>, leaving: usize) -> bool {
        if !state.sums.matrix.caches_columns() {
            // Each departure stores the coefficients of those that stay, so small ones wait.
            return 8 * leaving > self.len();
        }
        // Leaving forfeits the kept columns, and the rows that left must compute them again to come back.
        // So wait until updating those rows has cost as much, or until the columns are too many to keep.
        let rows = &state.sums.active().rows;
        let values =
            rows.iter().filter(|&&row| state.sums.coefficients[row as usize] != 0.0).count() * rows.len();
        let (wasted, price) =
            (READ_COST * (self.columns_spread * leaving) as f64, values as f64 * state.sums.matrix.cost());
        4 * leaving > self.len() && (wasted > price || values > MOST_KEPT)
    }

    /// Parks the rows that no active variable has.
    fn park_rows(&mut self, state: &mut State<'_>) {
        let mut rows: Vec<u32> = self
            .groups
            .iter()
            .flat_map(|group| &group.variables)
            .map(|&at| state.mobility[at as usize].row)
            .collect();
        rows.sort();
        rows.dedup();
        let (mut leaving, mut staying) = (state.sums.active().rows.clone(), 0);
        let mut count = 0;
        for at in 0..leaving.len() {
            let stays = rows.get(staying) == Some(&leaving[at]);
            leaving[count] = leaving[at];
            (staying, count) = (staying + usize::from(stays), count + usize::from(!stays));
        }
        leaving.truncate(count);
        let coefficients = rows.iter().map(|&row| (row, state.sums.coefficients[row as usize])).collect();
        self.parked.push(Parked { rows: leaving, coefficients });
        state.sums.set_active(rows);
        self.columns_spread = 0;
    }

    /// Brings every row back, with one product for each departure over the coefficients changed since.
    /// Returns false if time ran out first.
    pub fn restore(&mut self, state: &mut State<'_>) -> Result<bool> {
        for Parked { rows, mut coefficients } in std::mem::replace(self, Self::all(state)).parked {
            coefficients
                .iter_mut()
                .for_each(|(row, then)| *then = state.sums.coefficients[*row as usize] - *then);
            coefficients.retain(|&(_, change)| change != 0.0);
            state.sums.set_active(rows);
            if state.sums.monitor.is_out_of_time(true) || !state.sums.update(0, &coefficients)? {
                return Ok(false);
            }
        }
        state.sums.set_active(state.sums.all_rows());
        Ok(true)
    }
}
