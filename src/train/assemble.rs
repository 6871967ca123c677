//! Gathers trained machines into a model.

use std::sync::{Arc, OnceLock};

use super::Subproblems;
use super::landmarks::Landmarks;
use super::trainer::{Trained, Trainer};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::model::{Machine, Model, Report};
use crate::params::Params;
use crate::solver::Status;

pub(crate) fn assemble(
    trainer: &Trainer<'_>,
    subproblems: &Subproblems,
    params: &Params,
    trained: Vec<Trained>,
) -> Model {
    let (samples, mut report) = (trainer.set.samples(), report(trainer, params, &trained));
    let mut machines: Vec<Machine> = trained.into_iter().map(|trained| trained.machine).collect();

    if let Some(approximation) = &trainer.approximation {
        machines.iter_mut().for_each(|machine| approximation.rewrite(machine, samples));
        report.usage.add(&approximation.usage);
    }

    let mut is_support = vec![false; samples.n_rows()];
    machines.iter().flat_map(|machine| &machine.vectors).for_each(|&row| is_support[row as usize] = true);
    let of_class =
        |rows: &Vec<u32>| rows.iter().map(|&row| row as usize).filter(|&row| is_support[row]).collect();
    let by_class: Vec<Vec<usize>> = subproblems.members.iter().map(of_class).collect();
    let (support, mut position) = (by_class.concat(), vec![0; samples.n_rows()]);
    support.iter().zip(0..).for_each(|(&row, at)| position[row] = at);
    machines
        .iter_mut()
        .flat_map(|machine| &mut machine.vectors)
        .for_each(|row| *row = position[*row as usize]);

    let vectors = match &trainer.approximation {
        Some(Landmarks { map, .. }) => map.landmarks().select(
            &support.iter().map(|row| map.rows().partition_point(|other| other < row)).collect::<Vec<_>>(),
        ),
        None => samples.select(if matches!(trainer.kernel, Kernel::Precomputed) { &[] } else { &support }),
    };
    report.seconds = trainer.started.elapsed().as_secs_f64();
    let model = Model {
        params: Params { progress: None, ..params.clone() },
        kernel: trainer.kernel.clone(),
        n_features: vectors.n_features(),
        scaler: trainer.scaler.clone(),
        schema: None,
        target_scale: None,
        is_open_ended: false,
        zero_is_novel: false,
        classes: subproblems.classes.clone(),
        n_support: by_class.iter().map(Vec::len).collect(),
        support,
        vectors: Arc::new(vectors),
        machines,
        report,
        scorer: OnceLock::new(),
    };
    model.in_target_units(subproblems.target_scale)
}

fn report(trainer: &Trainer<'_>, params: &Params, trained: &[Trained]) -> Report {
    let mut report = Report { usage: trainer.set.engine.usage(), ..Report::default() };
    report.status = trainer.approximation.as_ref().map_or(Status::Converged, |landmarks| landmarks.status);
    for Trained { machine, status, kkt_gap, duality_gap, stats, tube } in trained {
        report.status = report.status.max(*status);
        report.tube = *tube;
        report.kkt_gap = report.kkt_gap.max(*kkt_gap);
        report.dual_objective += machine.dual_objective;
        report.primal_objective += machine.dual_objective + duality_gap;
        report.iterations += stats.iterations;
        report.rounds += stats.rounds;
        report.serial_seconds += stats.serial_seconds;
    }
    let (gap, tol) = (report.kkt_gap, params.tol);
    let stopped = |limit| format!("the fit stopped early, at its {limit} limit, with a KKT gap of {gap:.3e}");
    report.warnings.extend(match report.status {
        Status::Converged | Status::Unknown | Status::Failed => None,
        Status::Stalled if params.task == Task::NuSvc => {
            Some(format!("the fit stalled, because nu {} leaves a margin too thin to resolve: the classes overlap too much, or the features need scaling; raise nu", params.nu))
        }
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
    });
    if trained.iter().any(|trained| trained.stats.found_bound_broken) {
        report.warnings.push(
            "some kernel sums were further from float64's than their error bound allows, so the certificate \
             computed all of them again, and the fit went on in float64"
                .into(),
        );
    }
    report.warnings.extend(trainer.kernel_warning.clone());
    if params.task == Task::Svr
        && report.converged()
        && trained.iter().all(|trained| trained.machine.vectors.is_empty())
    {
        let epsilon = params.epsilon;
        report.warnings.push(format!("every target is within epsilon {epsilon} of one value, so the model is that constant; lower epsilon"));
    }
    if params.n_landmarks.is_some() && trainer.kernel.may_be_indefinite() {
        report.warnings.push("landmarks keep only the positive part of an indefinite kernel, so the model may be far from the exact one".into());
    }
    report.warnings.extend(
        report
            .usage
            .fallback
            .as_ref()
            .map(|cause| format!("the GPU failed, and the CPU finished the fit: {cause}")),
    );
    report.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    report
}
