//! Trains the linear kernel on Nyström features, and writes the result as a kernel model over the landmarks.

use std::borrow::Cow;

use ndarray::Array1;

use super::Subproblems;
use crate::backend::Usage;
use crate::data::{Samples, Storage};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::model::Machine;
use crate::nystroem::{self, Nystroem};
use crate::params::Params;
use crate::solver::{Monitor, Status};

/// The landmarks of a fit that ran out of time making more. Their features cost little more than reading the samples.
const FEW_LANDMARKS: usize = 32;

pub(crate) struct Landmarks {
    pub map: Nystroem,
    /// What the features took.
    pub usage: Usage,
    /// `TimeLimit` if there are fewer landmarks for that reason.
    pub status: Status,
}

impl Landmarks {
    /// Returns the features too. Landmarks come from the rows that have weight.
    pub fn new(
        params: &Params,
        count: usize,
        kernel: &Kernel,
        samples: &Samples<'_>,
        subproblems: &Subproblems,
        monitor: &Monitor,
    ) -> Result<(Self, Samples<'static>)> {
        let mut rows: Vec<usize> = subproblems.members.iter().flatten().map(|&row| row as usize).collect();
        rows.sort();
        let make = |count: usize| {
            let chosen = nystroem::choose(&rows, count, params.seed)?;
            let map = Nystroem::with_landmarks(kernel, samples, chosen, params.compute.clone())?;
            let (features, usage) = map.features::<f32>(samples, map.rank())?;
            Ok((map, features, usage))
        };
        let in_time = monitor.within_time_limit(|| make(count))?;
        let status = if in_time.is_some() { Status::Converged } else { Status::TimeLimit };
        let (map, features, usage) = in_time.map_or_else(|| make(count.min(FEW_LANDMARKS)), Ok)?;
        let features =
            Samples::new(features.dim(), Storage::Single(Cow::Owned(features.into_raw_vec_and_offset().0)))?;
        Ok((Self { map, usage, status }, features))
    }

    /// Replaces a machine's training rows by the landmarks' rows.
    pub fn rewrite(&self, machine: &mut Machine, features: &Samples<'_>) {
        let mut weights = vec![0.0; self.map.rows().len()];
        machine
            .vectors
            .iter()
            .zip(&machine.coefficients)
            .for_each(|(&row, &factor)| features.row(row as usize).add_to(factor, &mut weights));
        machine.coefficients = Array1::from(weights).dot(self.map.projection()).to_vec();
        machine.vectors = self.map.rows().iter().map(|&row| row as u32).collect();
        machine.at_bound = vec![false; machine.vectors.len()];
    }
}
