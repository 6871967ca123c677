//! Newton directions by conjugate gradients. Only the free variables are in the Hessian.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::proximal::{Freedom, Proximal, add, dot};
use crate::error::Result;
use crate::numeric::linalg::Cholesky;
use crate::solver::Monitor;
use crate::threads;

const MAX_CONJUGATE_STEPS: usize = 200;
/// With this many rows for each unknown, a sample of the Hessian leaves about five conjugate steps.
const ROWS_EACH: usize = 8;

/// The preconditioner is the Hessian's diagonal or, where that takes too many steps, a sample's Cholesky factor.
pub struct Newton {
    /// The steps that the diagonal is expected to take. They only grow with `σ`.
    diagonal_steps: usize,
    scatter: Scatter,
}

type Preconditioner = Box<dyn Fn(&[f64]) -> Vec<f64>>;

impl Newton {
    pub fn new() -> Self {
        Self { diagonal_steps: 10, scatter: Scatter::default() }
    }

    pub fn direction(&mut self, dual: &impl Proximal, monitor: &Monitor) -> Result<Vec<f64>> {
        let (free, own) = (dual.freedoms(), dual.own_curvature());
        let factor = self
            .pays_to_factor(dual, own.len(), free.len())
            .then(|| self.factor(dual, &free, &own))
            .flatten();
        let is_diagonal = factor.is_none();
        let condition = factor.unwrap_or_else(|| diagonal(dual, &free, own.clone()));

        let (mut solution, mut residual) = (vec![0.0; own.len()], dual.descent());
        let mut direction = condition(&residual);
        let mut size = dot(&residual, &direction);
        // Steps are cheap once few variables are free, and then it pays to go further. The last directions must be
        // nearly exact, because C magnifies what they leave.
        let share = free.len() as f64 / dual.n_variables() as f64;
        let goal = size * (if is_diagonal { 0.3 * share } else { share.min(0.1) }).max(1e-4).powi(2);
        for step in 1..=MAX_CONJUGATE_STEPS {
            let mut curved = dual.curve(&free, &direction);
            for (curved, (own, along)) in curved.iter_mut().zip(own.iter().zip(&direction)) {
                *curved = dual.sigma() * *curved + own * along;
            }
            let length = size / dot(&direction, &curved).max(f64::MIN_POSITIVE);
            add(&mut solution, length, &direction);
            add(&mut residual, -length, &curved);
            self.diagonal_steps = if is_diagonal { step } else { MAX_CONJUGATE_STEPS };

            monitor.report(0, f64::INFINITY)?;
            let (mut next, previous) = (condition(&residual), size);
            size = dot(&residual, &next);
            if size <= goal || monitor.is_out_of_time(false) {
                break;
            }
            add(&mut next, size / previous, &direction);
            direction = next;
        }
        Ok(solution)
    }

    /// The matrix must also be small beside the data.
    fn pays_to_factor(&self, dual: &impl Proximal, size: usize, n_free: usize) -> bool {
        let row = dual.features().row_cost();
        // A conjugate step is two passes, each at a quarter of the speed of a matrix product.
        let steps = 8.0 * (self.diagonal_steps * n_free) as f64 * row;
        let (area, rows) = ((size * size) as f64, n_free.min(ROWS_EACH * size));
        steps > area * (size / 3 + rows / 4) as f64 && area < dual.n_variables() as f64 * row
    }

    /// Samples nest as they thin, so that few rows enter or leave between one step and the next.
    fn factor(&mut self, dual: &impl Proximal, free: &[Freedom], own: &[f64]) -> Option<Preconditioner> {
        let thinning = free.len().div_ceil(ROWS_EACH * own.len()).next_power_of_two() as u32;
        let is_drawn = |member: &&Freedom| member.at.wrapping_mul(0x9E37_79B1) <= u32::MAX / thinning;
        self.scatter.change_to(dual, own.len(), free.iter().filter(is_drawn).copied().collect());
        let (sums, weight) = (&self.scatter.sums, dual.sigma() * f64::from(thinning));
        let factor = Cholesky::new(own.len(), |row, column| {
            weight * sums[column * own.len() + row] + if row == column { own[row] } else { 0.0 }
        });
        if factor.is_none() {
            // Rounding has built up from the rows that left, or the problem is beyond float64.
            self.scatter.members.clear();
        }
        factor.map(|factor| Box::new(move |residual: &[f64]| factor.solve(residual.to_vec())) as _)
    }
}

fn diagonal(dual: &impl Proximal, free: &[Freedom], mut diagonal: Vec<f64>) -> Preconditioner {
    let stride = free.len().div_ceil(1024).max(1);
    let weight = dual.sigma() * stride as f64;
    for &member in free.iter().step_by(stride) {
        dual.for_each(member, |at, value| diagonal[at] += weight * value * value);
    }
    Box::new(move |residual| residual.iter().zip(&diagonal).map(|(residual, own)| residual / own).collect())
}

/// The sum over some members of each one's row times itself.
#[derive(Default)]
struct Scatter {
    members: Vec<Freedom>,
    /// Column by column. Only the lower triangle is right.
    sums: Vec<f64>,
}

impl Scatter {
    fn change_to(&mut self, dual: &impl Proximal, size: usize, members: Vec<Freedom>) {
        let only_in = |these: &[Freedom], those: &[Freedom]| -> Vec<Freedom> {
            let is_absent = |this: &&Freedom| those.binary_search(this).is_err();
            these.iter().filter(is_absent).copied().collect()
        };
        let (entering, leaving) = (only_in(&members, &self.members), only_in(&self.members, &members));
        if entering.len() + leaving.len() < members.len() {
            self.add(dual, &entering, 1.0);
            self.add(dual, &leaving, -1.0);
        } else {
            self.sums.clear();
            self.sums.resize(size * size, 0.0);
            self.add(dual, &members, 1.0);
        }
        self.members = members;
    }

    fn add(&mut self, dual: &impl Proximal, members: &[Freedom], sign: f64) {
        const COLUMNS: usize = 96;
        let size = self.sums.len().isqrt();
        for members in members.chunks(256) {
            let mut rows = vec![0.0; size * members.len()];
            for (row, &member) in rows.chunks_exact_mut(size).zip(members) {
                dual.for_each(member, |at, value| row[at] = value);
            }
            let rows = MatRef::from_column_major_slice(&rows, size, members.len());
            let bands = self.sums.chunks_mut(COLUMNS * size).zip((0..).step_by(COLUMNS));
            threads::for_each(bands, (size * size * members.len()) as f64, |(band, first)| {
                let width = band.len() / size;
                let band = MatMut::from_column_major_slice_mut(band, size, width).get_mut(first.., ..);
                let (below, own) = (rows.get(first.., ..), rows.subrows(first, width));
                matmul(band, Accum::Add, below, own.transpose(), sign, Par::Seq);
            });
        }
    }
}
