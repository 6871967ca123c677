//! Trains the linear kernel on Nyström features, and writes the result as a kernel model over the landmarks.

use std::borrow::Cow;
use std::collections::HashMap;

use ndarray::Array1;

use super::rows::TrainingRows;
use super::targets::TrainingTargets;
use crate::backend::{Compute, Device, LandmarkSet, TrainingSet, Usage};
use crate::data::{Samples, Storage};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::model::Machine;
use crate::nystroem::{self, Nystroem};
use crate::params::Params;
use crate::solver::{Monitor, Status};
use crate::tuning::solver::MOST_STORED_FEATURE_BYTES;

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
    pub fn new<'a>(
        params: &Params,
        count: usize,
        kernel: &Kernel,
        samples: Samples<'a>,
        targets: &TrainingTargets,
        monitor: &Monitor,
    ) -> Result<(Self, TrainingRows<'a>)> {
        let mut rows: Vec<usize> = targets.rows_by_class.iter().flatten().map(|&row| row as usize).collect();
        rows.sort();
        let compute_features = |count: usize, status: Status| {
            let chosen = nystroem::choose(&rows, count, params.seed)?;
            let map = Nystroem::with_landmarks(kernel, &samples, chosen, params.compute.clone())?;
            if samples.n_rows() * map.rank() * size_of::<f32>() > most_stored_bytes(params) {
                return Ok((
                    Self { map: map.with_triangular_projection(), usage: Usage::default(), status },
                    None,
                ));
            }
            let (features, usage) = map.features::<f32>(&samples, map.rank())?;
            Ok((Self { map, usage, status }, Some(features)))
        };
        let (landmarks, features) =
            match monitor.within_time_limit(|| compute_features(count, Status::Converged))? {
                Some(in_time) => in_time,
                None => compute_features(count.min(FALLBACK_LANDMARKS), Status::TimeLimit)?,
            };
        drop(rows);

        let Some(features) = features else {
            let map = &landmarks.map;
            let projection = (map.shared_projection(), map.rank());
            let set =
                LandmarkSet::new(kernel, map.landmarks().clone(), projection, samples, &params.compute)?;
            return Ok((landmarks, TrainingRows::OnLandmarks(set)));
        };
        let shape = features.dim();
        let (values, _) = features.into_raw_vec_and_offset();
        let features = Samples::new(shape, Storage::Single(Cow::Owned(values)))?;
        let on_cpu = Compute { device: Device::Cpu, ..params.compute.clone() };
        Ok((landmarks, TrainingRows::Local(TrainingSet::new(&Kernel::Linear, features, &on_cpu)?)))
    }

    /// Turns a linear machine over the features `φ(x) = P k(x)` into a kernel machine over the landmarks:
    /// `w · φ(x) = (Pᵀ w) · k(x)`, where `w = Σ βᵢ φ(xᵢ)`.
    pub fn rewrite(&self, machine: &mut Machine, features: &TrainingRows<'_>) -> Result<()> {
        let w = match features {
            TrainingRows::OnLandmarks(set) => {
                set.engine.run(set.work(), || set.combine(&machine.vectors, &machine.coefficients))?
            }
            _ => {
                let stored = features.local().expect("a cluster takes no landmarks").samples();
                let mut w = vec![0.0; stored.n_features()];
                machine.terms().for_each(|(row, coefficient)| stored.row(row).add_to(coefficient, &mut w));
                w
            }
        };
        let mut coefficients = Array1::zeros(self.map.rows().len());
        for (&factor, weights) in w.iter().zip(self.map.projection().rows()) {
            coefficients.scaled_add(factor, &weights);
        }
        let mut terms: Vec<(u32, f64)> =
            self.map.rows().iter().map(|&row| row as u32).zip(coefficients).collect();
        terms.sort_by_key(|&(row, _)| row);
        (machine.vectors, machine.coefficients) = terms.into_iter().unzip();
        machine.at_bound = vec![false; machine.vectors.len()];
        Ok(())
    }

    /// The landmarks that are these training rows.
    pub fn select(&self, rows: &[usize]) -> Samples<'static> {
        let positions: HashMap<usize, usize> = self.map.rows().iter().copied().zip(0..).collect();
        self.map.landmarks().select(&Vec::from_iter(rows.iter().map(|row| positions[row])))
    }
}

/// A stated budget for the cache holds for the features too.
fn most_stored_bytes(params: &Params) -> usize {
    params.cache_bytes.unwrap_or(MOST_STORED_FEATURE_BYTES)
}
