//! A Newton direction that bends at each bound that it meets.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::{Mat, MatMut, Par};

use crate::simd::{Precision, sum_over, vectorised};

pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// `None` unless the matrix is positive definite. Only its lower triangle is asked for.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let mut matrix =
            Mat::from_fn(size, size, |row, column| if row >= column { entry(row, column) } else { 0.0 });
        let mut scratch =
            MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        factor::cholesky_in_place(
            matrix.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        )
        .ok()?;
        Some(Self(matrix))
    }

    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let column = MatMut::from_column_major_slice_mut(&mut vector, self.0.nrows(), 1);
        solve::solve_in_place(self.0.as_ref(), column, Par::Seq, MemStack::new(&mut []));
        vector
    }
}

/// The processor cycles of a step among so many variables, before it meets any bound.
pub fn cost(size: usize) -> f64 {
    let size = size as f64;
    1e4 + size * size * (8.0 + size / 40.0)
}

/// The cycles after which a step stops bending, which keeps it to a few tenths of a second.
pub fn budget(size: usize) -> f64 {
    8.0 * cost(size).clamp(1e7, 1e8)
}

/// The Newton direction under a growing set of constraints of the form `normal · direction = 0`.
pub struct Path {
    factor: Cholesky,
    pub direction: Vec<f64>,
    /// The inverse Hessian, less each of these times itself, is the inverse within the constraints.
    constraints: Vec<Vec<f64>>,
}

impl Path {
    /// For minus a gradient, and a Hessian that was computed in this precision. It comes with the cycles spent.
    pub fn new(
        descent: Vec<f64>,
        hessian: impl Fn(usize, usize) -> f64,
        precision: Precision,
    ) -> (Option<Self>, f64) {
        let (size, mut spent) = (descent.len(), 0.0);
        // The ridge covers the kernel's rounding, and turns a flat direction into a long step to a bound.
        let factor = [8.0, 400.0, 2e4].into_iter().find_map(|roundoffs| {
            let ridge = roundoffs * precision.roundoff() * (size as f64).sqrt();
            spent += cost(size);
            Cholesky::new(size, |row, column| {
                let value = hessian(row, column);
                if row == column { value * (1.0 + ridge) + 1e-20 } else { value }
            })
        });
        (
            factor.map(|factor| Self { direction: factor.solve(descent), factor, constraints: Vec::new() }),
            spent,
        )
    }

    /// The cycles of a turn, which is two triangular solves.
    pub fn turn_cost(&self) -> f64 {
        (self.direction.len() * (self.direction.len() + self.constraints.len())) as f64 / 2.0
    }

    /// Having gone this share of the way, it meets a bound with this normal.
    pub fn turn(&mut self, share: f64, normal: Vec<f64>) {
        self.direction.iter_mut().for_each(|component| *component *= 1.0 - share);
        self.forbid(normal);
    }

    pub fn forbid(&mut self, normal: Vec<f64>) {
        let mut image = self.factor.solve(normal.clone());
        vectorised(
            #[inline(always)]
            || {
                for earlier in &self.constraints {
                    let overlap = sum_over(earlier, &normal, |a, b| a * b);
                    image.iter_mut().zip(earlier).for_each(|(image, earlier)| *image -= overlap * earlier);
                }
            },
        );
        let length = sum_over(&image, &normal, |a, b| a * b).sqrt();
        if length > 0.0 {
            image.iter_mut().for_each(|component| *component /= length);
            let excess = sum_over(&self.direction, &normal, |a, b| a * b) / length;
            self.direction.iter_mut().zip(&image).for_each(|(component, image)| *component -= excess * image);
            self.constraints.push(image);
        }
    }
}
