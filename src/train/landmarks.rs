//! Trains the linear kernel on Nyström features, and writes the result as a kernel model over the landmarks.

use std::borrow::Cow;

use ndarray::Array1;

use super::targets::TrainingTargets;
use crate::backend::Usage;
use crate::data::{Samples, Storage};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::model::Machine;
use crate::nystroem::{self, Nystroem};
use crate::params::Params;
use crate::solver::{Monitor, Status};

/// A fit that ran out of time making its features takes this many landmarks instead. Their features cost little
/// more than reading the samples.
const FALLBACK_LANDMARKS: usize = 32;

pub(super) struct Landmarks {
    map: Nystroem,
    /// The device's work on the features.
    pub usage: Usage,
    /// This is `TimeLimit` if there are fewer landmarks for that reason.
    pub status: Status,
}

impl Landmarks {
    /// Chooses landmarks among the rows that have weight, and returns every row's features too.
    pub fn new(
        params: &Params,
        count: usize,
        kernel: &Kernel,
        samples: &Samples<'_>,
        targets: &TrainingTargets,
        monitor: &Monitor,
    ) -> Result<(Self, Samples<'static>)> {
        let mut rows: Vec<usize> = targets.rows_by_class.iter().flatten().map(|&row| row as usize).collect();
        rows.sort();
        let compute_features = |count: usize, status: Status| {
            let chosen = nystroem::choose(&rows, count, params.seed)?;
            let map = Nystroem::with_landmarks(kernel, samples, chosen, params.compute.clone())?;
            let (features, usage) = map.features::<f32>(samples, map.rank())?;
            Ok((Self { map, usage, status }, features))
        };
        let (landmarks, features) =
            match monitor.within_time_limit(|| compute_features(count, Status::Converged))? {
                Some(in_time) => in_time,
                None => compute_features(count.min(FALLBACK_LANDMARKS), Status::TimeLimit)?,
            };
        let shape = features.dim();
        let (values, _) = features.into_raw_vec_and_offset();
        Ok((landmarks, Samples::new(shape, Storage::Single(Cow::Owned(values)))?))
    }

    /// Turns a linear machine over the features `φ(x) = P k(x)` into a kernel machine over the landmarks:
    /// `w · φ(x) = (Pᵀ w) · k(x)`, where `w = Σ βᵢ φ(xᵢ)`.
    pub fn rewrite(&self, machine: &mut Machine, features: &Samples<'_>) {
        let mut w = vec![0.0; self.map.rows().len()];
        for (row, coefficient) in machine.terms() {
            features.row(row).add_to(coefficient, &mut w);
        }
        machine.coefficients = Array1::from(w).dot(self.map.projection()).to_vec();
        machine.vectors = self.map.rows().iter().map(|&row| row as u32).collect();
        machine.at_bound = vec![false; machine.vectors.len()];
    }

    /// The landmarks that are these training rows.
    pub fn select(&self, rows: &[usize]) -> Samples<'static> {
        let position = |row| self.map.rows().partition_point(|other| other < row);
        let positions: Vec<usize> = rows.iter().map(position).collect();
        self.map.landmarks().select(&positions)
    }
}
