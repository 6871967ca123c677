//! Trains all the machines of one model.

use super::assemble::assemble;
use super::platt::{self, Calibration};
use super::solve::{TrainedMachine, solve};
use super::subproblems::Subproblems;
use super::trainer::Trainer;
use super::warm_start::FinalState;
use super::{crammer_singer, ridge};
use crate::error::Result;
use crate::formulation::{Example, Task};
use crate::model::ModelParts;
use crate::params::{MultiClass, Params};
use crate::solver::{Monitor, Point};

/// Whether a later fit will start from the solutions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FinalStates {
    Keep,
    Discard,
}

/// The number of QPs that [`train`] solves.
pub(super) fn count_problems(subproblems: &Subproblems, params: &Params) -> usize {
    if params.multi_class == MultiClass::CrammerSinger {
        return 1;
    }
    let per_machine = if params.probability { 1 + platt::FOLDS } else { 1 };
    per_machine * subproblems.n_machines()
}

/// Solves each machine from the point that `start` gives it. A machine's final state is empty if it is discarded,
/// or if there was nothing to solve. Crammer-Singer and kernel ridge take no start, and give no states.
pub(super) fn train(
    trainer: &Trainer<'_>,
    params: &Params,
    monitor: &Monitor,
    final_states: FinalStates,
    start: impl Fn(usize, &[Example]) -> Option<Point> + Sync,
) -> Result<(ModelParts, Vec<FinalState>)> {
    let subproblems = &trainer.subproblems;
    if params.task == Task::Ridge {
        return Ok((ridge::train(trainer, params, monitor)?, Vec::new()));
    }
    if params.multi_class == MultiClass::CrammerSinger {
        let trained = crammer_singer::train(trainer, params, monitor)?;
        return Ok((assemble(trainer, &subproblems.targets, params, trained)?, Vec::new()));
    }
    let calibration = Calibration { trainer, params, monitor };
    let results = trainer.map_machines(params, params.probability, |machine, examples, matrix| {
        let solved = solve(params, subproblems, examples, matrix, start(machine, examples), monitor)?;
        let mut trained = TrainedMachine::new(examples, solved.as_ref());
        if params.probability {
            calibration.calibrate(&mut trained, examples, solved.as_ref(), matrix)?;
        }
        let state = match solved {
            Some(solved) if final_states == FinalStates::Keep => FinalState::new(examples, solved),
            _ => FinalState::default(),
        };
        Ok((trained, state))
    })?;
    let (trained, states) = results.into_iter().unzip();
    Ok((assemble(trainer, &subproblems.targets, params, trained)?, states))
}
