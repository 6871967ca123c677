//! Turns each task into a [`Problem`], and its [`Solution`] into coefficients.
//!
//! The formulations and the meaning of their parameters are LIBSVM's (Chang and Lin, 2011).

use crate::choice::choice;
use crate::error::{Error, Result};
use crate::solver::{Problem, Solution, Status, Unit, Variable};

choice! {
    /// What is learnt.
    Task as "task" {
        /// Classification, with a penalty `c` on margin errors.
        Svc = "svc",
        /// Classification, with at most a share `nu` of margin errors.
        NuSvc = "nu-svc",
        /// Regression that ignores errors up to `epsilon`.
        Svr = "svr",
        /// Regression with at most a share `nu` of the samples outside its tube.
        NuSvr = "nu-svr",
        /// Novelty detection, with at most a share `nu` of the training samples as outliers.
        OneClass = "one-class",
    }
}

impl Task {
    /// Whether the targets are classes.
    pub fn is_classification(self) -> bool {
        matches!(self, Self::Svc | Self::NuSvc)
    }

    /// Whether the targets are numbers.
    pub fn is_regression(self) -> bool {
        matches!(self, Self::Svr | Self::NuSvr)
    }

    /// Whether it has the parameter `c`.
    pub fn has_c(self) -> bool {
        matches!(self, Self::Svc | Self::Svr | Self::NuSvr)
    }

    /// Whether it has the parameter `nu`.
    pub fn has_nu(self) -> bool {
        !matches!(self, Self::Svc | Self::Svr)
    }

    pub(crate) fn variables_per_example(self) -> usize {
        1 + usize::from(self.is_regression())
    }
}

/// A training row's part in one problem.
#[derive(Clone, Copy)]
pub(crate) struct Example {
    pub row: u32,
    /// The first row with the same features.
    pub sample: u32,
    /// In classification, 1 or -1.
    pub target: f64,
    pub weight: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Formulation {
    pub task: Task,
    pub c: f64,
    pub nu: f64,
    pub epsilon: f64,
    /// Whether the solver sees a scaled target, so that the model multiplies its coefficients back.
    pub has_scaled_target: bool,
}

/// A score is `scale` times an output, plus `intercept`.
#[derive(Clone, Copy)]
pub(crate) struct DecisionOffsets {
    pub scale: f64,
    pub intercept: f64,
    /// Half the width of a regression's tube.
    pub tube: Option<f64>,
}

/// The total weight of the negative and of the positive cases.
pub(crate) fn side_weights(examples: &[Example]) -> [f64; 2] {
    let mut sides = [0.0; 2];
    examples.iter().for_each(|example| sides[usize::from(example.target > 0.0)] += example.weight);
    sides
}

impl Formulation {
    /// Each case gives one variable, or in regression two in a row.
    pub fn problem(self, examples: &[Example]) -> Problem {
        let Self { task, c, nu, epsilon, has_scaled_target } = self;
        let [negative, positive] = side_weights(examples);
        let total = negative + positive;
        let variable = |example: &Example, group: u8, linear: f64, reach: f64| {
            let reach = if example.weight > 0.0 { reach * example.weight } else { 0.0 };
            Variable { sample: example.sample, group, linear, lower: reach.min(0.0), upper: reach.max(0.0) }
        };
        let each = |make: &dyn Fn(&Example) -> Variable| examples.iter().map(make).collect();
        let tube = |width: f64, second_group: u8| {
            let pair = |example| {
                [
                    variable(example, 0, width - example.target, c),
                    variable(example, second_group, -width - example.target, -c),
                ]
            };
            examples.iter().flat_map(pair).collect()
        };
        let (variables, sum, unit) = match task {
            Task::Svc => (
                each(&|example| variable(example, 0, -example.target, example.target * c)),
                0.0,
                Unit::Fixed(1.0),
            ),
            // The whole data are checked to be feasible, but a fold of them may need the cap.
            Task::NuSvc => {
                let sum = (nu * total / 2.0).min(negative).min(positive);
                (
                    each(&|example| variable(example, u8::from(example.target < 0.0), 0.0, example.target)),
                    sum,
                    Unit::Margin,
                )
            }
            Task::Svr => (tube(epsilon, 0), 0.0, Unit::Fixed(1.0)),
            Task::NuSvr => (tube(0.0, 1), c * nu * total / 2.0, Unit::Fixed(1.0)),
            Task::OneClass => {
                (each(&|example| variable(example, 0, 0.0, 1.0)), nu * total, Unit::Fixed(nu * total))
            }
        };
        Problem {
            variables,
            sums: [sum, if task == Task::OneClass { 0.0 } else { -sum }],
            unit,
            is_paired: task.is_regression(),
            is_rescaled: has_scaled_target || task == Task::NuSvc,
        }
    }

    pub fn recover(self, solution: &Solution) -> Result<DecisionOffsets> {
        let ([first, second], extremes) = (solution.optimality.thresholds, solution.optimality.extremes);
        let tube = self
            .task
            .is_regression()
            .then(|| if self.task == Task::Svr { self.epsilon } else { ((second - first) / 2.0).max(0.0) });
        let plain = |threshold: f64| Ok(DecisionOffsets { scale: 1.0, intercept: 0.0 - threshold, tube });
        match self.task {
            Task::Svc | Task::Svr => plain(first),
            Task::NuSvr => plain((first + second) / 2.0),
            // Just under the lowest row that is not at its bound, so that `nu` does cap the training outliers.
            Task::OneClass => {
                let lowest = first.min(extremes.min_up[0]);
                plain(lowest - 1e-10 * lowest.abs())
            }
            Task::NuSvc => match ((first - second) / 2.0).max(extremes.gap()) {
                margin if margin > 1e-14 * first.abs() && margin.recip().is_finite() => Ok(DecisionOffsets {
                    scale: 1.0 / margin,
                    intercept: -(first + second) / 2.0 / margin,
                    tube,
                }),
                _ if solution.status >= Status::IterationLimit => plain((first + second) / 2.0),
                _ => Err(Error::Unsolvable(format!(
                    "the classes overlap too much to leave any margin at nu {}; raise nu",
                    self.nu
                ))),
            },
        }
    }
}
