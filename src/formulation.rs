//! Turns each task into a [`Problem`], and its [`Solution`] into coefficients.
//!
//! The formulations and the meaning of their parameters are LIBSVM's (Chang and Lin, 2011).

use crate::choice::choice;
use crate::error::{Error, Result};
use crate::solver::{Failure, Problem, Solution, Status, Unit, Variable};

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
        /// Regression with a penalty `c` on squared errors, and no intercept: kernel ridge, with the ridge `1 / c`.
        Ridge = "ridge",
    }
}

impl Task {
    /// Whether the targets are classes.
    pub fn is_classification(self) -> bool {
        matches!(self, Self::Svc | Self::NuSvc)
    }

    /// Whether the targets are numbers.
    pub fn is_regression(self) -> bool {
        matches!(self, Self::Svr | Self::NuSvr | Self::Ridge)
    }

    /// Whether it has the parameter `c`.
    pub fn has_c(self) -> bool {
        matches!(self, Self::Svc | Self::Svr | Self::NuSvr | Self::Ridge)
    }

    /// Whether it has the parameter `nu`.
    pub fn has_nu(self) -> bool {
        matches!(self, Self::NuSvc | Self::NuSvr | Self::OneClass)
    }

    /// The `tol` of its builder and of the command. In kernel ridge, that is a relative residual.
    pub fn default_tol(self) -> f64 {
        if self == Self::Ridge { 1e-5 } else { 1e-3 }
    }

    pub(crate) fn variables_per_example(self) -> usize {
        1 + usize::from(self.is_regression())
    }
}

const NOT_A_QP: &str = "kernel ridge is a linear system, and has a solver of its own";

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

/// A score is `scale` times a kernel sum, plus `intercept`.
#[derive(Clone, Copy)]
pub(crate) struct DecisionOffsets {
    pub scale: f64,
    pub intercept: f64,
    /// Half the width of a regression's tube.
    pub tube: Option<f64>,
}

/// The total weight of the negative and of the positive examples.
pub(crate) fn side_weights(examples: &[Example]) -> [f64; 2] {
    let mut sides = [0.0; 2];
    examples.iter().for_each(|example| sides[usize::from(example.target > 0.0)] += example.weight);
    sides
}

impl Formulation {
    /// The task's QP, with one variable for each example, or in regression two in a row. With `y` the target and `w`
    /// the weight of an example, and `W` the total weight:
    ///
    /// | Task | `linear` | Bounds | Sums |
    /// |---|---|---|---|
    /// | C-SVC | `-y` | 0 to `y C w` | 0 |
    /// | Nu-SVC | 0 | 0 to `y w` | `±νW/2`, a group for each class |
    /// | Epsilon-SVR | `ε - y` and `-ε - y` | 0 to `C w`, and `-C w` to 0 | 0 |
    /// | Nu-SVR | `-y` and `-y` | The same | `±CνW/2`, a group for each sign |
    /// | One-class | 0 | 0 to `w` | `νW` |
    pub fn problem(self, examples: &[Example]) -> Problem {
        let Self { task, c, nu, epsilon, has_scaled_target } = self;
        let [negative_weight, positive_weight] = side_weights(examples);
        let total_weight = negative_weight + positive_weight;

        let mut variables = Vec::with_capacity(examples.len() * task.variables_per_example());
        for example in examples {
            let y = example.target;
            match task {
                Task::Svc => variables.push(example.variable(0, -y, y * c)),
                Task::NuSvc => variables.push(example.variable(u8::from(y < 0.0), 0.0, y)),
                Task::Svr => variables
                    .extend([example.variable(0, epsilon - y, c), example.variable(0, -epsilon - y, -c)]),
                Task::NuSvr => {
                    variables.extend([example.variable(0, 0.0 - y, c), example.variable(1, -y, -c)])
                }
                Task::OneClass => variables.push(example.variable(0, 0.0, 1.0)),
                Task::Ridge => unreachable!("{NOT_A_QP}"),
            }
        }
        let opposite = |sum: f64| [sum, -sum];
        let group_sums = match task {
            Task::Svc | Task::Svr => opposite(0.0),
            // The whole data are checked to allow this nu, but a fold of them may need the cap.
            Task::NuSvc => opposite((nu * total_weight / 2.0).min(negative_weight).min(positive_weight)),
            Task::NuSvr => opposite(c * nu * total_weight / 2.0),
            Task::OneClass => [nu * total_weight, 0.0],
            Task::Ridge => unreachable!("{NOT_A_QP}"),
        };
        let unit = match task {
            Task::Svc | Task::Svr | Task::NuSvr | Task::Ridge => Unit::Fixed(1.0),
            Task::NuSvc => Unit::Margin,
            Task::OneClass => Unit::Fixed(nu * total_weight),
        };
        let is_rescaled = has_scaled_target || task == Task::NuSvc;
        Problem { variables, group_sums, unit, is_paired: task.is_regression(), is_rescaled }
    }

    /// Recovers the intercept, and the tube or the margin, from the thresholds of a solution.
    pub fn recover(self, solution: &Solution) -> Result<DecisionOffsets> {
        let [first, second] = solution.optimality.thresholds;
        let extremes = solution.optimality.extremes;
        let mean_threshold = (first + second) / 2.0;
        // Subtracting from zero never gives -0, as negation would.
        let unscaled = |threshold: f64, tube: Option<f64>| DecisionOffsets {
            scale: 1.0,
            intercept: 0.0 - threshold,
            tube,
        };
        match self.task {
            Task::Ridge => unreachable!("{NOT_A_QP}"),
            Task::Svc => Ok(unscaled(first, None)),
            Task::Svr => Ok(unscaled(first, Some(self.epsilon))),
            Task::NuSvr => Ok(unscaled(mean_threshold, Some(((second - first) / 2.0).max(0.0)))),
            Task::OneClass => {
                // The threshold lies just under every row that is not at its bound, so that nu caps the training outliers.
                let lowest = first.min(extremes.min_up[0]);
                Ok(unscaled(lowest - 1e-10 * lowest.abs(), None))
            }
            Task::NuSvc => {
                let margin = ((first - second) / 2.0).max(extremes.gap());
                if margin > 1e-14 * first.abs() && margin.recip().is_finite() {
                    Ok(DecisionOffsets {
                        scale: 1.0 / margin,
                        intercept: -mean_threshold / margin,
                        tube: None,
                    })
                } else if solution.status >= Status::IterationLimit {
                    Ok(unscaled(mean_threshold, None))
                } else {
                    let nu = self.nu;
                    Err(Error::Unsolvable(format!(
                        "the classes overlap too much to leave any margin at nu {nu}; raise nu"
                    )))
                }
            }
        }
    }
}

impl Example {
    /// A variable that lies between 0 and `signed_bound` times this example's weight.
    fn variable(&self, group: u8, linear: f64, signed_bound: f64) -> Variable {
        // An infinite C times a weight of zero would be NaN.
        let bound = if self.weight > 0.0 { signed_bound * self.weight } else { 0.0 };
        Variable { sample: self.sample, group, linear, lower: bound.min(0.0), upper: bound.max(0.0) }
    }
}

/// Says what a solver's failure means for the task. Only a hard margin has variables without bounds.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let cause = match failure {
            Failure::Unbounded => {
                "the classes cannot be separated, so there is no hard margin; use a finite C"
            }
            Failure::Overflow => "the solution overflows float64; scale the features and targets, or lower C",
            Failure::Error(error) => return error,
        };
        Self::Unsolvable(cause.into())
    }
}
