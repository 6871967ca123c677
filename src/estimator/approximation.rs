//! Trains the linear kernel on Nyström features, and writes the result as a kernel model over the landmarks.

use std::borrow::Cow;

use ndarray::Array1;

use super::Lesson;
use crate::backend::Usage;
use crate::data::{Samples, Storage};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::model::Machine;
use crate::nystroem::Nystroem;
use crate::params::Params;
use crate::solver::Watch;

pub(crate) struct Approximation {
    pub map: Nystroem,
    /// What the features took.
    pub usage: Usage,
}

impl Approximation {
    /// Returns the features too. Landmarks come from the rows that have weight.
    pub fn new(
        params: &Params,
        count: usize,
        kernel: &Kernel,
        samples: &Samples<'_>,
        lesson: &Lesson,
        watch: &Watch,
    ) -> Result<(Self, Samples<'static>)> {
        let mut rows: Vec<usize> = lesson.members.iter().flatten().map(|&row| row as usize).collect();
        rows.sort();
        let map =
            Nystroem::among(kernel.clone(), samples, &rows, (count, params.seed), params.compute.clone())?;
        let (features, usage) =
            map.features::<f32>(samples, map.rank(), || watch.report(0, f64::INFINITY))?;
        let features =
            Samples::new(features.dim(), Storage::Single(Cow::Owned(features.into_raw_vec_and_offset().0)))?;
        Ok((Self { map, usage }, features))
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
