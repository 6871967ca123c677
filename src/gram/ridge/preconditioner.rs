//! The Nyström preconditioner `F Fᵀ + shift I`, where `F` comes from randomly pivoted Cholesky (Chen, Epperly, Tropp and
//! Webber, 2022). Each pivot is drawn in proportion to the diagonal that the earlier ones leave unexplained, which serves
//! both dense clusters and lone rows.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::traits::RealField;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::system::RidgeSystem;
use crate::data::Row;
use crate::error::{Error, Result};
use crate::gram::arrays::zeros;
use crate::numeric::linalg::{Cholesky, add_outer_products, add_scaled, dot};
use crate::numeric::simd::{Precision, Real, vectorised};
use crate::solver::Monitor;
use crate::threads;
use crate::tuning::cpu::{MAX_PARTIAL_SUMS, PASS_COST};
use crate::tuning::solver::{
    MOST_RIDGE_PRECONDITIONER_VALUES, PIVOTS_PER_BLOCK, PRECONDITIONER_ROWS,
    PRODUCTS_FOR_RIDGE_PRECONDITIONER,
};

/// A pivot is dropped if less than this share of its diagonal entry is left, which float32 would fill with noise.
const LEAST_SHARE_LEFT: f64 = 1e-5;
/// It is dropped too if the others of its block explain all but this share of what was left.
const LEAST_SHARE_LEFT_BY_BLOCK: f64 = 0.01;
/// `FᵀF` is added up over bands of so many rows. Each is off by less than so many roundoffs of its trace.
const GRAM_BAND_ROWS: usize = 1024;
const GRAM_ROUNDOFFS: f64 = 8.0;

pub struct Preconditioner {
    factor: Factor,
    shift: f64,
    /// `FᵀF + shift I`
    capacitance: Cholesky,
}

/// `F Fᵀ ≈ S K S / unit`
struct Factor {
    /// Row by row, with room for `max_rank` columns.
    values: Vec<f32>,
    max_rank: usize,
    rank: usize,
    /// The largest diagonal entry.
    unit: f64,
    /// The diagonal of `S K S / unit`, and what `F Fᵀ` leaves of it.
    diagonal: Vec<f64>,
    remainder: Vec<f64>,
}

impl Preconditioner {
    pub fn new(system: &RidgeSystem<'_>, monitor: &Monitor) -> Result<Self> {
        let mut factor = Factor::new(system)?;
        let ridge = system.ridge / factor.unit;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        // No eigenvalue that is left exceeds the trace, so below the ridge it hardly matters.
        while factor.rank < factor.max_rank && factor.trace_left() > ridge && !monitor.is_out_of_time(true) {
            let pivots = factor.draw_pivots(random.random());
            factor.extend(system, &pivots)?;
            monitor.report(0, f64::INFINITY)?;
        }

        let size = system.size() as f64;
        let rank = factor.rank.max(1);
        let wanted_shift = ridge + factor.trace_left() / size;
        // The shift must outweigh the rounding of FᵀF, whose bands add up as independent errors do.
        let n_bands = (size / GRAM_BAND_ROWS as f64).max(1.0);
        let roundoffs = GRAM_ROUNDOFFS * factor.diagonal.iter().sum::<f64>().max(1.0) / n_bands.sqrt();
        let shift = wanted_shift.max(roundoffs * Precision::Double.roundoff());
        let gram = if shift > roundoffs * Precision::Single.roundoff() {
            factor.gram::<f32>(rank, monitor)?
        } else {
            factor.gram::<f64>(rank, monitor)?
        };
        let capacitance = Cholesky::new(rank, |row, column| {
            gram[column * rank + row] + if row == column { shift } else { 0.0 }
        })
        .ok_or_else(|| Error::Unsolvable("the kernel matrix overflows; scale the features".into()))?;
        Ok(Self { factor: Factor { rank, ..factor }, shift, capacitance })
    }

    /// Its inverse times each vector, by Woodbury's identity: `(r - F (FᵀF + shift I)⁻¹ Fᵀ r) / shift`.
    pub fn solve(&self, vectors: &[&[f64]]) -> Vec<Vec<f64>> {
        let Factor { values, max_rank, rank, diagonal, .. } = &self.factor;
        // The chunks depend on the data alone, so that the sums do not depend on the threads.
        let height = diagonal.len().div_ceil(MAX_PARTIAL_SUMS);
        let chunks = || values.chunks(height * max_rank).zip((0..).step_by(height));
        let work = PASS_COST * (diagonal.len() * rank * vectors.len()) as f64;

        let partial_sums = threads::map(chunks(), work, |(rows, first)| {
            let mut sums = vec![vec![0.0; *rank]; vectors.len()];
            vectorised(
                #[inline(always)]
                || {
                    for (index, row) in (first..).zip(rows.chunks_exact(*max_rank)) {
                        for (sum, vector) in sums.iter_mut().zip(vectors) {
                            Row::Single(&row[..*rank]).add_to(vector[index], sum);
                        }
                    }
                },
            );
            sums
        });
        let weights_for = |vector: usize| {
            let mut sum = vec![0.0; *rank];
            partial_sums.iter().for_each(|sums| add_scaled(&mut sum, 1.0, &sums[vector]));
            self.capacitance.solve(sum)
        };
        let weights: Vec<Vec<f64>> = (0..vectors.len()).map(weights_for).collect();

        let pieces = threads::map(chunks(), work, |(rows, first)| {
            let mut pieces = vec![Vec::with_capacity(height); vectors.len()];
            vectorised(
                #[inline(always)]
                || {
                    for (index, row) in (first..).zip(rows.chunks_exact(*max_rank)) {
                        for ((piece, vector), weights) in pieces.iter_mut().zip(vectors).zip(&weights) {
                            piece
                                .push((vector[index] - Row::Single(&row[..*rank]).dot(weights)) / self.shift);
                        }
                    }
                },
            );
            pieces
        });
        (0..vectors.len())
            .map(|vector| pieces.iter().flat_map(|pieces| &pieces[vector]).copied().collect())
            .collect()
    }
}

impl Factor {
    fn new(system: &RidgeSystem<'_>) -> Result<Self> {
        let size = system.size();
        let mut diagonal = Vec::with_capacity(size);
        for rows in Vec::from_iter(0..size as u32).chunks(PIVOTS_PER_BLOCK) {
            diagonal.extend(system.block(rows, rows)?.into_iter().step_by(rows.len() + 1));
        }
        let unit = diagonal.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        diagonal.iter_mut().for_each(|entry| *entry = entry.max(0.0) / unit);

        // Making it takes about `size × rank²` multiply-adds, and a product `size² × cost`.
        let affordable = (PRODUCTS_FOR_RIDGE_PRECONDITIONER * size as f64 * system.cost()).sqrt() as usize;
        let max_rank = affordable.min(MOST_RIDGE_PRECONDITIONER_VALUES / size).min(size / 2).max(1);
        let (values, _) = zeros::<f32>(size, max_rank)?.into_raw_vec_and_offset();
        Ok(Self { values, max_rank, rank: 0, unit, remainder: diagonal.clone(), diagonal })
    }

    fn trace_left(&self) -> f64 {
        self.remainder.iter().sum()
    }

    /// The lower triangle of `FᵀF`, over so many columns.
    fn gram<T: Real + RealField>(&self, rank: usize, monitor: &Monitor) -> Result<Vec<f64>> {
        let mut total = vec![0.0; rank * rank];
        let mut of_band = vec![T::of(0.0); rank * rank];
        let mut rows = Vec::new();
        for band in self.values.chunks(GRAM_BAND_ROWS * self.max_rank) {
            rows.clear();
            for row in band.chunks_exact(self.max_rank) {
                rows.extend(row[..rank].iter().map(|&value| T::of(value.into())));
            }
            add_outer_products(&mut of_band, &rows, T::of(1.0));
            for (total, entry) in total.iter_mut().zip(&mut of_band) {
                *total += std::mem::replace(entry, T::of(0.0)).wide();
            }
            monitor.report(0, f64::INFINITY)?;
        }
        Ok(total)
    }

    /// Distinct rows, by systematic sampling from an `offset` between 0 and 1.
    fn draw_pivots(&self, offset: f64) -> Vec<u32> {
        let count = PIVOTS_PER_BLOCK.min(self.max_rank - self.rank);
        let spacing = self.trace_left() / count as f64;
        let mut pivots = Vec::new();
        let mut distance_to_next = offset * spacing;
        for (row, &left) in (0..).zip(&self.remainder) {
            distance_to_next -= left;
            if distance_to_next < 0.0 && pivots.len() < count {
                pivots.push(row);
                distance_to_next = distance_to_next.rem_euclid(spacing);
            }
        }
        pivots
    }

    /// Adds a column for each of these rows that is worth one.
    fn extend(&mut self, system: &RidgeSystem<'_>, drawn: &[u32]) -> Result<()> {
        let (pivots, triangle) = self.factorise_block(system, drawn)?;
        let Self { max_rank, rank, unit, .. } = *self;
        let width = pivots.len();
        if width == 0 {
            return Ok(());
        }
        let at_pivots = Mat::from_fn(rank, width, |column, pivot| {
            self.values[pivots[pivot] as usize * max_rank + column]
        });
        let mut inverse = Mat::<f64>::identity(width, width);
        solve_lower_triangular_in_place(triangle.as_ref(), inverse.as_mut(), Par::Seq);
        let inverse_transposed = Mat::from_fn(width, width, |row, column| inverse[(column, row)] as f32);

        let rows: Vec<u32> = (0..self.diagonal.len() as u32).collect();
        let height = 2 * PRECONDITIONER_ROWS;
        let tasks = self
            .values
            .chunks_mut(height * max_rank)
            .zip(self.remainder.chunks_mut(height))
            .zip(rows.chunks(height));
        threads::try_for_each(tasks, f64::INFINITY, |((values, remainder), rows)| {
            let kernel = system.block(rows, &pivots)?;
            let mut unexplained: Vec<f32> = kernel.into_iter().map(|value| (value / unit) as f32).collect();
            let mut unexplained = MatMut::from_row_major_slice_mut(&mut unexplained, rows.len(), width);
            let (old, new) =
                MatMut::from_row_major_slice_mut(values, rows.len(), max_rank).split_at_col_mut(rank);
            matmul(unexplained.as_mut(), Accum::Add, old.as_ref(), at_pivots.as_ref(), -1.0, Par::Seq);
            matmul(
                new.subcols_mut(0, width),
                Accum::Replace,
                unexplained.as_ref(),
                inverse_transposed.as_ref(),
                1.0,
                Par::Seq,
            );
            for (left, row) in remainder.iter_mut().zip(values.chunks_exact(max_rank)) {
                *left -= row[rank..rank + width].iter().map(|&value| f64::from(value * value)).sum::<f64>();
            }
            Ok(())
        })?;
        for (left, entry) in self.remainder.iter_mut().zip(&self.diagonal) {
            *left = if *left > LEAST_SHARE_LEFT * entry { *left } else { 0.0 };
        }
        self.rank += width;
        Ok(())
    }

    /// The rows that are kept as pivots, and the Cholesky factor of what is unexplained among them.
    fn factorise_block(&mut self, system: &RidgeSystem<'_>, drawn: &[u32]) -> Result<(Vec<u32>, Mat<f64>)> {
        let size = drawn.len();
        let mut unexplained: Vec<f64> =
            system.block(drawn, drawn)?.into_iter().map(|value| value / self.unit).collect();
        let rows = MatRef::from_row_major_slice(&self.values, self.diagonal.len(), self.max_rank);
        let by_column = (0..self.rank)
            .flat_map(|column| drawn.iter().map(move |&row| f64::from(rows[(row as usize, column)])));
        add_outer_products(&mut unexplained, &Vec::from_iter(by_column), -1.0);

        let mut kept: Vec<usize> = Vec::new();
        let mut triangle: Vec<Vec<f64>> = Vec::new();
        for (position, &row) in drawn.iter().enumerate() {
            let mut entries = Vec::with_capacity(kept.len() + 1);
            for (&earlier, earlier_entries) in kept.iter().zip(&triangle) {
                let (pivot, before) = earlier_entries.split_last().expect("each has its pivot");
                entries.push((unexplained[earlier * size + position] - dot(before, &entries)) / pivot);
            }
            let left_before = unexplained[position * size + position];
            let left = left_before - dot(&entries, &entries);
            let noise = LEAST_SHARE_LEFT * self.diagonal[row as usize];
            if left > noise.max(LEAST_SHARE_LEFT_BY_BLOCK * left_before) {
                entries.push(left.sqrt());
                kept.push(position);
                triangle.push(entries);
            } else if left <= noise || left.is_nan() {
                self.remainder[row as usize] = 0.0;
            }
        }
        let factor = Mat::from_fn(kept.len(), kept.len(), |row, column| {
            triangle[row].get(column).copied().unwrap_or(0.0)
        });
        Ok((kept.into_iter().map(|position| drawn[position]).collect(), factor))
    }
}
