//! Sums up a fit's machines in a report, with its warnings.

use super::solve::TrainedMachine;
use super::trainer::Trainer;
use crate::error::Result;
use crate::formulation::Task;
use crate::model::Report;
use crate::params::Params;
use crate::solver::Status;

pub(super) fn summarise(
    trainer: &Trainer<'_>,
    params: &Params,
    trained: &[TrainedMachine],
) -> Result<Report> {
    let mut report = Report { usage: trainer.rows.usage()?, ..Report::default() };
    report.status = trainer.landmarks.as_ref().map_or(Status::Converged, |landmarks| landmarks.status);
    for TrainedMachine { machine, status, kkt_gap, duality_gap, stats, tube } in trained {
        report.status = report.status.max(*status);
        report.tube = *tube;
        report.kkt_gap = report.kkt_gap.max(*kkt_gap);
        report.dual_objective += machine.dual_objective;
        report.primal_objective += machine.dual_objective + duality_gap;
        report.iterations += stats.iterations;
        report.rounds += stats.rounds;
        report.shards = report.shards.max(stats.shards).max(1);
        report.serial_seconds += stats.serial_seconds;
    }
    report.warnings = warnings(&report, trainer, params, trained);
    for warning in &report.warnings {
        log::warn!("{warning}");
    }
    Ok(report)
}

fn warnings(
    report: &Report,
    trainer: &Trainer<'_>,
    params: &Params,
    trained: &[TrainedMachine],
) -> Vec<String> {
    let mut warnings = Vec::from_iter(status_warning(report, params));
    if trained.iter().any(|trained| trained.stats.found_bound_broken) {
        warnings.push(
            "some kernel sums were further from float64's than their error bound allows, so the certificate \
             computed all of them again, and the fit went on in float64"
                .into(),
        );
    }
    warnings.extend(trainer.kernel_warning.clone());
    let has_no_support = trained.iter().all(|trained| trained.machine.vectors.is_empty());
    if params.task == Task::Svr && report.converged() && has_no_support {
        warnings.push(format!(
            "every target is within epsilon {} of one value, so the model is that constant; lower epsilon",
            params.epsilon
        ));
    }
    if params.n_landmarks.is_some() && trainer.kernel.may_be_indefinite() {
        warnings.push(
            "landmarks keep only the positive part of an indefinite kernel, so the model may be far from the \
             exact one"
                .into(),
        );
    }
    if let Some(cause) = &report.usage.fallback {
        warnings.push(format!("the GPU failed, and the CPU finished the fit: {cause}"));
    }
    warnings
}

fn status_warning(report: &Report, params: &Params) -> Option<String> {
    let Params { tol, nu, .. } = *params;
    let gap = report.kkt_gap;
    let stopped = |limit| format!("the fit stopped early, at its {limit} limit, with a KKT gap of {gap:.3e}");
    match report.status {
        Status::Converged | Status::Unknown | Status::Failed => None,
        Status::Stalled if params.task == Task::NuSvc => Some(format!(
            "the fit stalled, because nu {nu} leaves a margin too thin to resolve: the classes overlap too much, \
             or the features need scaling; raise nu"
        )),
        Status::Stalled if gap <= tol => Some(format!(
            "the fit stalled: its KKT gap of {gap:.3e} cannot be certified, because rounding in float64 could exceed \
             tol {tol}; scaling the features or lowering C would help"
        )),
        Status::Stalled => Some(format!(
            "the fit stalled at a KKT gap of {gap:.3e}, because the problem is too ill-conditioned to reach tol {tol}; \
             scaling the features or lowering C would help"
        )),
        Status::IterationLimit => Some(stopped("iteration")),
        Status::TimeLimit => Some(stopped("time")),
    }
}
