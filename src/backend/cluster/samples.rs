//! The training samples, through the workers that hold them.

use std::borrow::Cow;

use super::messages::{Parcel, Request};
use super::transport::Turn;
use super::workers::Workers;
use crate::data::{FeatureMoments, Row, Samples, Scaler, Scaling, is_mostly_zero};
use crate::error::Result;
use crate::kernel::{Kernel, ValueMoments};
use crate::tuning::cluster::MESSAGE_BYTES;

impl Workers<'_> {
    /// Learns the scaler, if there is to be one, and has the workers apply it.
    pub fn scale(&mut self, scaling: Scaling, weights: &[f64]) -> Result<Option<Scaler>> {
        let non_zeros = self.given.iter().map(|given| given.non_zeros).sum();
        let scaler = Scaler::from_moments(
            scaling,
            is_mostly_zero(self.n_rows(), self.n_features(), non_zeros),
            || {
                let request =
                    |worker| Request::FeatureMoments { weights: self.placement.share(worker, weights) };
                Ok(FeatureMoments::merged(&self.ask_all(request)?))
            },
        )?;
        if let Some(scaler) = &scaler {
            self.scaled = self.set_up(|| Request::Scale(Cow::Borrowed(scaler)))?;
        }
        Ok(scaler)
    }

    /// The kernel, with gamma as a number.
    pub fn resolve(&self, kernel: &Kernel, weights: &[f64]) -> Result<Kernel> {
        kernel.resolve_by(self.n_features(), || {
            let request = |worker| Request::ValueMoments { weights: self.placement.share(worker, weights) };
            Ok(ValueMoments::merged(&self.ask_all(request)?))
        })
    }

    /// A copy of these rows, in this order.
    pub fn fetch(&self, rows: &[u32]) -> Result<Samples<'static>> {
        let mut slices = Vec::new();
        for rows in rows.chunks(self.rows_per_message()) {
            let list = self.placement.of_list(rows);
            let request = |worker| Request::Fetch(self.indices(&list.share(worker, rows)));
            let parcels: Vec<Parcel<'_>> = self.ask(list.holders(), Turn::Any, request)?;
            let shares: Vec<Samples<'_>> = parcels.into_iter().map(Parcel::open).collect::<Result<_>>()?;
            slices.push((list, shares));
        }
        let mut fetched = Vec::with_capacity(rows.len());
        for (list, shares) in &slices {
            let shares: Vec<Vec<Row<'_>>> = shares.iter().map(|share| share.rows().collect()).collect();
            fetched.extend(list.join(&shares));
        }
        Samples::from_rows(&fetched, self.n_features())
    }

    /// How many rows are within this distance of one of them, up to `limit`.
    pub fn count_near(&self, row: usize, squared_radius: f64, limit: usize) -> Result<usize> {
        let sample = self.fetch(&[row as u32])?;
        let counts: Vec<usize> =
            self.ask_all(|_| Request::CountNear { sample: Parcel::of(&sample), squared_radius, limit })?;
        Ok(counts.into_iter().sum::<usize>().min(limit))
    }

    /// The mean size of a sample.
    pub(super) fn bytes_per_row(&self) -> usize {
        let bytes: usize = self.scaled.iter().map(|scaled| scaled.bytes).sum();
        bytes.div_ceil(self.n_rows()).max(1)
    }

    pub(super) fn rows_per_message(&self) -> usize {
        MESSAGE_BYTES.div_ceil(self.bytes_per_row())
    }
}
