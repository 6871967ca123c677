//! The decomposition solver against Clarabel, on seeded random problems over a matrix that is given outright.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::interior_point;
use super::optimality::Optimality;
use super::*;
use crate::error::Result;
use crate::matrix::{KernelMatrix, Rounding};
use crate::numeric::simd::{Precision, Real, Values};

/// An RBF kernel over points in the plane, rounded as a backend would round it.
struct Plane {
    points: Vec<[f64; 2]>,
    /// The float32 products that are right, before one that is all zeros.
    honest_products: u32,
    is_distrusted: bool,
}

impl Plane {
    fn value<T: Real>(&self, row: u32, column: u32) -> T {
        let [a, b] = self.points[row as usize];
        let [c, d] = self.points[column as usize];
        T::of((-(a - c).powi(2) - (b - d).powi(2)).exp())
    }

    fn fill<T: Real>(&self, samples: &[u32], out: &mut [T], stride: usize) {
        for (&row, out) in samples.iter().zip(out.chunks_mut(stride)) {
            samples.iter().zip(out).for_each(|(&column, out)| *out = self.value(row, column));
        }
    }

    fn judge(&mut self, problem: &Problem, values: &[f64]) -> Optimality {
        let samples: Vec<u32> = problem.variables.iter().map(|variable| variable.sample).collect();
        Optimality::of(
            &problem.variables,
            values,
            &self.product(&samples, &samples, values, Precision::Double).unwrap(),
        )
    }
}

impl KernelMatrix for Plane {
    fn block(&mut self, samples: &[u32], out: Values<'_>, stride: usize) -> Result<()> {
        match out {
            Values::Single(out) => self.fill(samples, out, stride),
            Values::Double(out) => self.fill(samples, out, stride),
        }
        Ok(())
    }

    fn product(
        &mut self,
        rows: &[u32],
        columns: &[u32],
        coefficients: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        if precision == Precision::Single {
            self.honest_products = self.honest_products.wrapping_sub(1);
            if self.honest_products == u32::MAX {
                return Ok(vec![0.0; rows.len()]);
            }
        }
        let value = |row, column| {
            if precision == Precision::Single {
                self.value::<f32>(row, column).wide()
            } else {
                self.value(row, column)
            }
        };
        Ok(rows
            .iter()
            .map(|&row| {
                columns.iter().zip(coefficients).map(|(&column, factor)| factor * value(row, column)).sum()
            })
            .collect())
    }

    fn precise_product(&mut self, _: &[u32], _: &[u32], _: &[f64]) -> Result<Vec<f64>> {
        unreachable!("float64 is enough for these problems")
    }

    fn distrust_device(&mut self) -> Result<()> {
        self.is_distrusted = true;
        Ok(())
    }

    fn lowest_safe_precision(&self) -> Precision {
        Precision::Single
    }

    fn rounding(&self, _: u32) -> Rounding {
        Rounding { error: 1.0, worst_error: 10.0, scale: 1.0 }
    }

    fn cost(&self) -> f64 {
        1.0
    }
}

/// Samples repeat, some variables are twins, and some are fixed at zero.
fn random_problem(size: usize, groups: u8, c: f64, seed: u64) -> (Problem, Plane) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let points = (0..size).map(|_| [(); 2].map(|()| random.random_range(-3.0..3.0))).collect();
    let plane = Plane { points, honest_products: u32::MAX, is_distrusted: false };
    let variable = |_| {
        let reach = c * f64::from(random.random_range(-3..=3));
        let sample = random.random_range(0..size as u32);
        let group = random.random_range(0..groups);
        let linear = random.random_range(-2..=2).into();
        Variable { sample, group, linear, lower: reach.min(0.0), upper: reach.max(0.0) }
    };
    let variables: Vec<Variable> = (0..size).map(variable).collect();
    let sums = [0, 1].map(|group| {
        variables.iter().filter(|v| v.group == group).map(|v| 0.3 * v.upper + 0.2 * v.lower).sum()
    });
    (
        Problem { variables, group_sums: sums, unit: Unit::Fixed(1.0), is_paired: false, is_rescaled: false },
        plane,
    )
}

#[test]
fn the_certificate_notices_one_product_of_zeros() {
    let limits = Limits { tol: 1e-3, max_iterations: u64::MAX, monitor: &Monitor::new(None, None) };
    for honest_products in 0..5 {
        let (problem, mut plane) = random_problem(900, 1, 10.0, honest_products.into());
        plane.honest_products = honest_products;
        let solution = Solver::Decomposition.solve(&problem, &mut plane, None, limits).unwrap();
        assert!(solution.stats.found_bound_broken && plane.is_distrusted);
        assert_eq!(solution.status, Status::Converged);
        assert!(plane.judge(&problem, &solution.point.beta).extremes.gap() <= 1e-3);
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn decomposition_reaches_clarabels_optimum(size in 2..600usize, groups in 1..=2u8, c in -2..4i32, is_warm: bool, seed: u64) {
        let (problem, mut plane) = random_problem(size, groups, 10f64.powi(c), seed);
        let limits = Limits { tol: 1e-6, max_iterations: u64::MAX, monitor: &Monitor::new(None, None) };
        let other = random_problem(size, groups, 3.0, seed).0;
        let start = is_warm.then(|| Solver::Decomposition.solve(&other, &mut plane, None, limits).unwrap().point);
        let Solution { point, optimality, status, stats, .. } = Solver::Decomposition.solve(&problem, &mut plane, start, limits).unwrap();

        prop_assert!(!stats.found_bound_broken && !plane.is_distrusted);
        let mut missing = problem.group_sums;
        for (variable, &value) in problem.variables.iter().zip(&point.beta) {
            prop_assert!((variable.lower..=variable.upper).contains(&value));
            missing[usize::from(variable.group)] -= value;
        }
        prop_assert!(missing.iter().all(|missing| missing.abs() < 1e-9 * 10f64.powi(c)));
        let judged = plane.judge(&problem, &point.beta);
        prop_assert!(status == Status::Converged && judged.extremes.gap() <= 1.001e-6);
        prop_assert!((judged.extremes.gap() - optimality.extremes.gap()).abs() < 1e-8);
        let exact = interior_point::initialise(&problem, &mut plane, limits).unwrap().point;
        approx::assert_relative_eq!(judged.objective, plane.judge(&problem, &exact.beta).objective, max_relative = 1e-6, epsilon = 1e-7);
    }
}
