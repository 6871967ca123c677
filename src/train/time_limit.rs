//! Makes good use of a time limit that is too short for all the rows.
//!
//! Halfway through a large fit, the model is hardly better than chance, because its support vectors so far are the rows
//! that it got most wrong. The exact fit of a sample is far better, so ever larger samples are fitted first.

use std::time::Instant;

use super::trainer::Trainer;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::model::ModelParts;
use crate::params::Params;
use crate::solver::{Monitor, Status};

/// The first sample takes about a twentieth of a second.
const FIRST_SAMPLE_ROWS: usize = 8192;
/// A sample's time foretells that of one up to this many times as large.
const MOST_GROWTH: f64 = 4.0;
/// A sample is worth fitting if it is this many times the last, and the whole is this many times the sample.
const LEAST_GROWTH: f64 = 1.5;
/// A fit is expected to end in time if its foretold time is at most this share of what is left.
const SHARE_OF_TIME: f64 = 0.7;
/// An unfinished fit of all the rows beats a sample's once its gap is within so many times `tol`.
const USABLE_GAP: f64 = 100.0;

/// `solve` fits the trainer's rows. The fit of all of them starts afresh, so a limit that it meets changes no bit.
pub(super) fn solve_within(
    trainer: &mut Trainer<'_>,
    params: &Params,
    monitor: &Monitor,
    solve: impl Fn(&Trainer<'_>) -> Result<ModelParts>,
) -> Result<ModelParts> {
    let of_sample = fit_samples(trainer, params, monitor, &solve)?;
    let of_all = solve(trainer)?;
    let is_usable =
        of_all.report.status != Status::TimeLimit || of_all.report.kkt_gap <= USABLE_GAP * params.tol;
    let Some((n_rows, mut parts)) = of_sample.filter(|_| !is_usable) else { return Ok(of_all) };

    let warning = format!(
        "the fit stopped early, at its time limit, so the model is that of a sample of {n_rows} rows, to which the \
         report's gap and objectives refer"
    );
    log::warn!("{warning}");
    parts.report.warnings.insert(0, warning);
    parts.report.status = Status::TimeLimit;
    parts.report.seconds = of_all.report.seconds;
    parts.report.usage = of_all.report.usage;
    Ok(parts)
}

/// The largest sample that was fitted in time, if any was worth fitting, with its number of rows.
fn fit_samples(
    trainer: &mut Trainer<'_>,
    params: &Params,
    monitor: &Monitor,
    solve: impl Fn(&Trainer<'_>) -> Result<ModelParts>,
) -> Result<Option<(usize, ModelParts)>> {
    let n_rows: usize = trainer.subproblems.targets.rows_by_class.iter().map(Vec::len).sum();
    let takes_linear_time = params.n_landmarks.is_some() || matches!(trainer.kernel, Kernel::Linear);
    if params.time_limit.is_none()
        || takes_linear_time
        || (n_rows as f64) < MOST_GROWTH * FIRST_SAMPLE_ROWS as f64
    {
        return Ok(None);
    }
    let mut largest = None;
    let mut share = FIRST_SAMPLE_ROWS as f64 / n_rows as f64;
    loop {
        let rows_by_class = &mut trainer.subproblems.targets.rows_by_class;
        let sample: Vec<Vec<u32>> = rows_by_class.iter().map(|rows| evenly_spaced(rows, share)).collect();
        let n_sampled = sample.iter().map(Vec::len).sum();
        let all_rows = std::mem::replace(rows_by_class, sample);
        let started = Instant::now();
        let outcome = solve(trainer);
        trainer.subproblems.targets.rows_by_class = all_rows;
        match outcome {
            Ok(parts) if parts.report.status != Status::TimeLimit => largest = Some((n_sampled, parts)),
            Ok(_) | Err(Error::Unsolvable(_)) => return Ok(largest),
            Err(error) => return Err(error),
        }

        // A fit's time is about quadratic in its rows.
        let affordable_growth =
            (SHARE_OF_TIME * monitor.seconds_left() / started.elapsed().as_secs_f64()).sqrt();
        let growth = affordable_growth.min(MOST_GROWTH);
        if growth < LEAST_GROWTH || affordable_growth * share * LEAST_GROWTH > 1.0 {
            return Ok(largest);
        }
        share *= growth;
    }
}

/// About this share of the rows, and at least one if there are any.
fn evenly_spaced(rows: &[u32], share: f64) -> Vec<u32> {
    let count = (share * rows.len() as f64).ceil() as usize;
    (0..count).map(|position| rows[position * rows.len() / count]).collect()
}
