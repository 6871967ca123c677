//! Parks variables that press firmly on a bound, so that rounds need not update their rows.

use super::knob;
use super::state::State;
use crate::error::Result;
use crate::solver::Extremes;

/// The variables that rounds work on, and their rows. Both ascend.
pub struct Active {
    pub variables: Vec<u32>,
    pub rows: Vec<u32>,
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
        Self {
            variables: (0..state.variables.len() as u32).collect(),
            rows: state.all_rows(),
            parked: Vec::new(),
            columns_spread: 0,
            first_gap: 0.0,
        }
    }

    pub fn is_all(&self, state: &State<'_>) -> bool {
        self.variables.len() == state.variables.len()
    }

    /// Whether to look at the parked variables before the end, so that a wrong guess is not polished.
    pub fn is_due(&self, gap: f64) -> bool {
        gap < knob("DUE", 0.01) * self.first_gap
    }

    /// Parks the variables whose gradient is past their group's opposite extreme, as LIBSVM does, or some
    /// way short of it. A wrong guess costs time, never the answer: every row is checked before the end.
    pub fn shrink(&mut self, state: &mut State<'_>, extremes: &Extremes) {
        let reach = knob("REACH", 1.0);
        let ceilings = [0, 1].map(|group| {
            extremes.middle(group) + reach * (extremes.fall[group] - extremes.middle(group)).max(0.0)
        });
        let floors = [0, 1].map(|group| {
            extremes.middle(group) - reach * (extremes.middle(group) - extremes.rise[group]).max(0.0)
        });
        let (mut staying, mut count) = (vec![0; self.variables.len()], 0);
        for &at in &self.variables {
            let (variable, value, gradient) = state.entry(at);
            let group = usize::from(variable.group & 1);
            let stays = ((value < variable.upper) & (gradient <= ceilings[group]))
                | ((value > variable.lower) & (gradient >= floors[group]));
            staying[count] = at;
            count += usize::from(stays);
        }
        staying.truncate(count);
        if self.is_worth(state, &staying) {
            self.first_gap = if self.parked.is_empty() { extremes.gap() } else { self.first_gap };
            self.keep_only(state, staying);
        }
    }

    fn is_worth(&self, state: &State<'_>, staying: &[u32]) -> bool {
        let leaving = self.variables.len() - staying.len();
        if !state.matrix.keeps_columns() {
            // Each departure stores the coefficients of those that stay, so small ones wait.
            return 8 * leaving > self.variables.len();
        }
        // Leaving forfeits the kept columns, and the rows that left must compute them again to come back.
        // So wait until updating those rows has cost as much, or until the columns are too many to keep.
        let columns = staying.iter().filter(|&&at| state.values[at as usize] != 0.0).count();
        let (wasted, price) = (
            knob("READ", 30.0) * (self.columns_spread * leaving) as f64,
            (columns * self.rows.len()) as f64 * state.matrix.cost(),
        );
        4 * leaving > self.variables.len()
            && (wasted > price || columns * self.rows.len() > knob("NOMINAL", 2.5e7) as usize)
    }

    fn keep_only(&mut self, state: &State<'_>, variables: Vec<u32>) {
        let mut rows: Vec<u32> = variables.iter().map(|&at| state.variables[at as usize].sample).collect();
        rows.dedup();
        let mut staying = rows.iter().peekable();
        self.rows.retain(|row| staying.next_if_eq(&row).is_none());
        let coefficients = rows.iter().map(|&row| (row, state.coefficients[row as usize])).collect();
        self.parked.push(Parked { rows: std::mem::replace(&mut self.rows, rows), coefficients });
        (self.variables, self.columns_spread) = (variables, 0);
    }

    /// Brings every row back, with one product for each departure over the coefficients changed since.
    /// Returns false if time ran out first.
    pub fn restore(&mut self, state: &mut State<'_>) -> Result<bool> {
        for Parked { rows, mut coefficients } in std::mem::replace(self, Self::all(state)).parked {
            coefficients.iter_mut().for_each(|(row, then)| *then = state.coefficients[*row as usize] - *then);
            coefficients.retain(|&(_, change)| change != 0.0);
            if state.watch.is_out_of_time(true) || !state.spread(&rows, &coefficients)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
