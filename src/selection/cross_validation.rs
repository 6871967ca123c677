//! One set of parameters on several splits.

use super::metric::Metric;
use super::search::Search;
use crate::data::{IntoSamples, Split, Targets, checked_weights};
use crate::error::{Result, require};
use crate::model::Model;
use crate::params::Params;

/// The metric of one set of parameters on each split.
pub fn cross_validate<'a>(
    params: &Params,
    x: impl IntoSamples<'a>,
    targets: &Targets,
    splits: &[Split],
    metric: Metric,
) -> Result<Vec<f64>> {
    let search = Search { candidates: vec![params.clone()], splits: splits.to_vec(), metric };
    let outcome = search.run(x, targets, None)?;
    Ok(outcome.trials[0].iter().map(|trial| trial.score).collect())
}

/// Each row's prediction by the model of the split that tests it. Every row must be tested exactly once,
/// as in the splits of [`k_fold`](crate::k_fold).
pub fn cross_val_predict<'a>(
    params: &Params,
    x: impl IntoSamples<'a>,
    targets: &Targets,
    splits: &[Split],
) -> Result<Targets> {
    cross_val_predict_with(params, x, targets, splits, Ok)
}

/// The same, with each split's model passed through `adjust` before it predicts.
pub fn cross_val_predict_with<'a>(
    params: &Params,
    x: impl IntoSamples<'a>,
    targets: &Targets,
    splits: &[Split],
    mut adjust: impl FnMut(Model) -> Result<Model>,
) -> Result<Targets> {
    let samples = x.into_samples()?;
    let weights = checked_weights(params.weights_or(None)?, samples.n_rows())?;
    let params = params.without_weights();
    let positions = positions_among_tests(splits, samples.n_rows())?;

    let mut in_test_order = Targets::None;
    for split in splits {
        let model = params.fit(&samples, targets, Some(&split.training_weights(&weights)))?;
        let predicted = adjust(model)?.predict(samples.select(&split.test))?;
        in_test_order = match in_test_order {
            Targets::None => predicted,
            earlier => earlier.chain(&predicted)?,
        };
    }
    Ok(in_test_order.select_with_classes(&positions))
}

/// Each row's position among the splits' test rows, laid end to end.
fn positions_among_tests(splits: &[Split], n_rows: usize) -> Result<Vec<usize>> {
    let tested: Vec<usize> = splits.iter().flat_map(|split| &split.test).copied().collect();
    let mut positions: Vec<usize> = (0..tested.len()).collect();
    positions.sort_by_key(|&position| tested[position]);
    let tests_each_once = positions.iter().map(|&position| tested[position]).eq(0..n_rows);
    let trains_in_range = splits.iter().flat_map(|split| &split.train).all(|&row| row < n_rows);
    require(
        !splits.is_empty() && tests_each_once && trains_in_range,
        "splits",
        "overlapping, incomplete or out of range",
        &format!("such that each of the {n_rows} rows is tested once"),
    )?;
    Ok(positions)
}
