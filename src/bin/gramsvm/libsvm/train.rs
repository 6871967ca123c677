//! `gramsvm svm-train`

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use gramsvm::io::{Dataset, LibsvmModel, Reader, Schema, TargetKind};
use gramsvm::{ClassWeight, Kernel, Label, Model, Params, Targets, Task, cross_val_predict_with, k_fold};

use super::results::{Agreement, laplace_line};
use crate::flags::{Hardware, megabytes, whole_number};
use crate::input::class_sizes;
use crate::output;
use crate::progress::Bar;

const TASKS: [Task; 5] = [Task::Svc, Task::NuSvc, Task::OneClass, Task::Svr, Task::NuSvr];
/// The value of `-t` that means a precomputed kernel.
const PRECOMPUTED: i32 = 4;

/// LIBSVM's svm-train: the same flags, defaults, result lines and model file
#[derive(Args)]
#[command(
    disable_help_flag = true,
    arg_required_else_help = true,
    args_override_self = true,
    allow_negative_numbers = true
)]
#[command(after_help = "Example:\n  gramsvm svm-train -c 4 -g 0.5 -w1 2 data/iris.train libsvm.model")]
pub struct SvmTrain {
    /// 0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
    #[arg(short, default_value_t = 0, value_parser = whole_number(0..=4))]
    svm_type: i32,
    /// 0 linear, 1 polynomial, 2 RBF, 3 sigmoid, 4 precomputed
    #[arg(short = 't', default_value_t = 2, value_parser = whole_number(0..=4))]
    kernel_type: i32,
    /// The polynomial's degree
    #[arg(short, default_value_t = 3, value_parser = whole_number(i32::MIN..=i32::MAX))]
    degree: i32,
    /// The kernel's scale; 0 means 1 / features
    #[arg(short, default_value_t = 0.0)]
    gamma: f64,
    /// The kernel's constant term
    #[arg(short = 'r', default_value_t = 0.0, allow_hyphen_values = true)]
    coef0: f64,
    /// The penalty C
    #[arg(short, default_value_t = 1.0)]
    cost: f64,
    /// The parameter nu
    #[arg(short, default_value_t = 0.5)]
    nu: f64,
    /// Epsilon of epsilon-SVR
    #[arg(short = 'p', default_value_t = 0.1)]
    epsilon: f64,
    /// The cache, in MB
    #[arg(short = 'm', default_value = "100", value_parser = megabytes)]
    cache_size: u64,
    /// The KKT gap to reach
    #[arg(short = 'e', default_value_t = 0.001)]
    tolerance: f64,
    /// Has no effect: the solver shrinks where that pays
    #[arg(short = 'h', default_value_t = 1, value_parser = whole_number(0..=1))]
    shrinking: i32,
    /// 1 to learn probabilities
    #[arg(short = 'b', default_value_t = 0, value_parser = whole_number(0..=1))]
    probability: i32,
    /// A factor on C for a class, also written -wLABEL WEIGHT; the factors of one class multiply
    #[arg(long, num_args = 2, value_names = ["LABEL", "WEIGHT"])]
    weight: Vec<f64>,
    /// Cross-validate on so many folds, and write no model
    #[arg(short = 'v', value_parser = whole_number(2..=i32::MAX))]
    folds: Option<i32>,
    /// Print only errors and the result of -v
    #[arg(short)]
    quiet: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
    /// The training data
    training_set_file: PathBuf,
    /// The model to write [default: the training file's name, plus .model]
    model_file: Option<PathBuf>,
    #[command(flatten)]
    hardware: Hardware,
}

/// Rewrites each `-wLABEL` as `--weight LABEL`, a form that clap can parse.
pub fn gather_weights(arguments: Vec<OsString>) -> Vec<OsString> {
    let rewrite = |argument: OsString| match argument.to_str().and_then(|text| text.strip_prefix("-w")) {
        Some(label) if !label.is_empty() => vec!["--weight".into(), label.into()],
        _ => vec![argument],
    };
    arguments.into_iter().flat_map(rewrite).collect()
}

impl SvmTrain {
    pub fn run(self) -> Result<()> {
        let name = self.training_set_file.file_name().context("the training data need a file name")?;
        let path =
            self.model_file.clone().unwrap_or_else(|| PathBuf::from(name).with_added_extension("model"));
        output::check_destination(&path, [&self.training_set_file])?;
        let task = TASKS[self.svm_type as usize];
        let bar = Bar::new("training");
        let mut reader = Reader::new();
        reader.precomputed = self.kernel_type == PRECOMPUTED;
        // To LIBSVM a label is a number, however it is spelled.
        reader.target_kind = TargetKind::Numbers;
        let mut data = reader.read(&self.training_set_file)?;
        if !task.is_classification() {
            data.targets = Targets::Values(data.targets.to_values()?.into_owned());
        }
        let mut params = self.params(task, &data)?;
        params.progress = bar.observer();
        if let Some(folds) = self.folds {
            let predicted = out_of_fold_predictions(&params, &data, folds as usize)?;
            drop(bar);
            return output::print(cross_validation_lines(task, &Agreement::new(&data.targets, &predicted)?));
        }
        let mut model = as_libsvm(params.fit(&data.samples, &data.targets, None)?, &data.targets)?;
        model.set_schema(data.schema.clone());
        let mut lines = result_lines(&model, &data)?;
        let mut probability_parameters = Vec::new();
        if self.probability == 1 && task.is_regression() {
            let scale =
                laplace_scale(&data.targets.to_values()?, &out_of_fold_predictions(&params, &data, 5)?);
            lines.insert_str(0, &laplace_line(" ", scale));
            probability_parameters = vec![scale];
        } else if self.probability == 1 && task == Task::OneClass {
            probability_parameters =
                density_marks(model.decision_function(&data.samples)?.into_iter().collect());
        }
        drop(bar);
        output::remark_all("warning", &model.report().warnings);
        LibsvmModel { model, probability_parameters }.save(path)?;
        if self.quiet { Ok(()) } else { output::print(lines) }
    }

    /// LIBSVM checks only the parameters that the task and the kernel use, so the others keep their defaults.
    fn params(&self, task: Task, data: &Dataset) -> Result<Params> {
        let mut params = Params::default();
        params.task = task;
        params.kernel = self.kernel(data)?;
        if task.has_c() {
            params.c = self.cost;
        }
        if task.has_nu() {
            params.nu = self.nu;
        }
        if task == Task::Svr {
            params.epsilon = self.epsilon;
        }
        if task == Task::Svc {
            params.class_weight = self.class_weight(data.targets.to_labels()?.classes());
        }
        params.tol = self.tolerance;
        params.cache_bytes = Some(self.cache_size as usize);
        params.compute = self.hardware.compute();
        params.probability = self.probability == 1 && task.is_classification();
        Ok(params)
    }

    fn kernel(&self, data: &Dataset) -> Result<Kernel> {
        let is_zero_based = matches!(data.schema, Some(Schema::Libsvm { zero_based: true, .. }));
        let largest_index = data.samples.n_features().saturating_sub(usize::from(is_zero_based));
        let gamma = if self.gamma == 0.0 { 1.0 / largest_index.max(1) as f64 } else { self.gamma };
        Ok(match self.kernel_type {
            0 => Kernel::Linear,
            1 => {
                ensure!(self.degree >= 0, "degree is {}, but must not be negative", self.degree);
                Kernel::polynomial(gamma, self.degree.unsigned_abs(), self.coef0)
            }
            2 => Kernel::rbf(gamma),
            3 => Kernel::sigmoid(gamma, self.coef0),
            _ => Kernel::Precomputed,
        })
    }

    /// LIBSVM multiplies the weights of one class, and only warns of a class that is not there.
    fn class_weight(&self, classes: &[Label]) -> ClassWeight {
        let mut factors = BTreeMap::new();
        for &[label, weight] in self.weight.as_chunks().0 {
            let label = Label::Number(label);
            if classes.contains(&label) {
                *factors.entry(label).or_insert(1.0) *= weight;
            } else {
                output::remark(
                    "WARNING",
                    format_args!("class label {label} specified in weight is not found"),
                );
            }
        }
        ClassWeight::Given(factors.into_iter().collect())
    }
}

/// Classes take LIBSVM's order: as first met, but 1 before -1.
fn as_libsvm(model: Model, targets: &Targets) -> gramsvm::Result<Model> {
    let mut model = model.predicting_as_libsvm();
    if model.labels() == [Label::Integer(-1), Label::Integer(1)] {
        model.prefer(&[Label::Integer(1)]);
    } else if model.task().is_classification() {
        model.prefer(targets.to_labels()?.iter());
    }
    Ok(model)
}

/// Each row's prediction by a model of the other folds.
fn out_of_fold_predictions(params: &Params, data: &Dataset, folds: usize) -> Result<Vec<f64>> {
    let n_rows = data.samples.n_rows();
    let splits = k_fold(n_rows, &data.targets, folds.min(n_rows), 0)?;
    let adjust = |model| as_libsvm(model, &data.targets);
    let predicted = cross_val_predict_with(params, &data.samples, &data.targets, &splits, adjust)?;
    Ok(predicted.to_values()?.into_owned())
}

fn cross_validation_lines(task: Task, agreement: &Agreement) -> String {
    let Agreement { percent, squared_error, squared_correlation, .. } = agreement;
    if task.is_regression() {
        return format!(
            "Cross Validation Mean squared error = {squared_error}\n\
             Cross Validation Squared correlation coefficient = {squared_correlation}\n"
        );
    }
    format!("Cross Validation Accuracy = {percent}%\n")
}

/// What LIBSVM prints about each machine. It gives the nu that is equivalent to a C, or the C to a nu, by
/// Σα = C ν n, where n counts the machine's rows.
fn result_lines(model: &Model, data: &Dataset) -> Result<String> {
    let params = model.params();
    let is_classification = params.task.is_classification();
    let sizes = if is_classification { class_sizes(&*data.targets.to_labels()?) } else { Vec::new() };
    let class_weights = model.class_weights();
    let order = model.precedence();
    let mut pairs = model.class_pairs().map(|(first, second)| (order[first], order[second]));
    let mut lines = String::new();
    for (machine, sign) in model.libsvm_pairs() {
        let pair = pairs.next();
        let n_rows =
            pair.map_or(data.samples.n_rows(), |(first, second)| sizes[first] + sizes[second]) as f64;
        let alphas = || machine.coefficients.iter().map(|coefficient| coefficient.abs());
        let alpha_sum = alphas().fold(0.0, |sum, alpha| sum + alpha);
        let mut objective = -machine.dual_objective;
        writeln!(lines, "*\noptimization finished, #iter = {}", machine.iterations)?;
        match (params.task, pair) {
            (Task::Svc, Some((first, second))) if class_weights[first] == class_weights[second] => {
                writeln!(lines, "nu = {:.6}", alpha_sum / (params.c * class_weights[first] * n_rows))?
            }
            (Task::Svr, _) => writeln!(lines, "nu = {:.6}", alpha_sum / (params.c * n_rows))?,
            (Task::NuSvr, _) => writeln!(lines, "epsilon = {:.6}", model.report().tube.unwrap_or(0.0))?,
            (Task::NuSvc, _) => {
                let c = alphas().fold(alpha_sum / (params.nu * n_rows), f64::max);
                objective *= c * c;
                writeln!(lines, "C = {c:.6}")?;
            }
            _ => {}
        }
        writeln!(lines, "obj = {objective:.6}, rho = {:.6}", -sign * machine.intercept)?;
        let n_at_bound = machine.at_bound.iter().filter(|&&is_at_bound| is_at_bound).count();
        writeln!(lines, "nSV = {}, nBSV = {n_at_bound}", machine.vectors.len())?;
    }
    if is_classification {
        writeln!(lines, "Total nSV = {}", model.support().len())?;
    }
    Ok(lines)
}

/// The mean absolute error, without the errors beyond five deviations of a Laplace distribution.
fn laplace_scale(truth: &[f64], predicted: &[f64]) -> f64 {
    let mean_within = |limit: f64| {
        let errors: Vec<f64> =
            truth.iter().zip(predicted).map(|(a, b)| (a - b).abs()).filter(|&error| error <= limit).collect();
        errors.iter().sum::<f64>() / errors.len() as f64
    };
    mean_within(5.0 * std::f64::consts::SQRT_2 * mean_within(f64::INFINITY))
}

/// The middles of five equal bins of the negative training scores, and of five of the others.
fn density_marks(mut scores: Vec<f64>) -> Vec<f64> {
    scores.sort_by(f64::total_cmp);
    let (below, above) = scores.split_at(scores.partition_point(|&score| score < 0.0));
    if below.len().min(above.len()) < 5 {
        output::remark(
            "warning",
            "probabilities need five training scores on each side of zero, so the model has none",
        );
        return Vec::new();
    }
    let lower_edges = (0..5).map(|bin| below[bin * below.len() / 5]);
    let upper_edges = (1..=5).map(|bin| above[bin * above.len() / 5 - 1]);
    let edges: Vec<f64> = lower_edges.chain([0.0]).chain(upper_edges).collect();
    edges.windows(2).map(|bin| (bin[0] + bin[1]) / 2.0).collect()
}
