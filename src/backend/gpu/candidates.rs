//! A race of an adapter's shaders, for a user who asks for one.

use super::context::Context;
use super::ranking::Class;
use super::session::Session;
use super::trials::{RaceResults, Trial};
use super::{adapters, race};
use crate::backend::device::{Adapter, Candidate, Compute};
use crate::error::{Error, Result};
use crate::numeric::simd::Precision;

/// Checks and times each shader that this adapter could use for a product of dense samples with about so many features.
/// Later jobs choose by these times.
pub fn candidates(adapter: &Adapter, n_features: usize) -> Result<Vec<Candidate>> {
    let picks = adapters::pick(&adapter.index.to_string())?;
    let session = Session::new(Context::of(&picks[0])?, &Compute::default());
    let mut candidates = Vec::new();
    for precision in [Precision::Single, Precision::Double] {
        let results = race_again(&session, precision, n_features).map_err(Error::Device)?;
        for Trial { tile, outcome } in &results.trials {
            let measurement = outcome.as_ref().ok();
            candidates.push(Candidate {
                name: format!("float{}-{tile}", 8 * precision.bytes()),
                n_features: results.n_features,
                gflops: measurement.map(|measurement| results.gflops(measurement.rate)),
                error: measurement.map(|measurement| measurement.error),
                failure: outcome.clone().err(),
            });
        }
    }
    Ok(candidates)
}

/// Races the tiles, and keeps their ranking in place of any earlier one.
pub fn race_again(session: &Session, precision: Precision, n_features: usize) -> Result<RaceResults, String> {
    let class = Class::new(precision, n_features);
    let results = race::run(session, precision, class.n_features)?;
    session.context.tuner.replace(class, &results);
    Ok(results)
}
