//! `gramsvm svm-predict`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::io::{LibsvmModel, Reader, Schema};
use gramsvm::ndarray::{Array2, Axis};
use gramsvm::{Model, Samples, Targets, Task};

use super::results::{Agreement, laplace_line, printf_g};
use crate::flags::{Hardware, whole_number};
use crate::output;

/// LIBSVM's svm-predict: the same flags, result lines and output file
#[derive(Args)]
#[command(arg_required_else_help = true, args_override_self = true)]
#[command(after_help = "Example:\n  gramsvm svm-predict data/iris.test libsvm.model labels.txt")]
pub struct SvmPredict {
    /// 1 to write probabilities too
    #[arg(short = 'b', default_value_t = 0, value_parser = whole_number(0..=1))]
    probability: i32,
    /// Print only errors
    #[arg(short)]
    quiet: bool,
    /// The data to predict
    test_file: PathBuf,
    /// The model, LIBSVM's or gramsvm's
    model_file: PathBuf,
    /// Where to write the predictions
    output_file: PathBuf,
    #[command(flatten)]
    hardware: Hardware,
}

impl SvmPredict {
    pub fn run(self) -> Result<()> {
        output::check_destination(&self.output_file, [&self.test_file, &self.model_file])?;
        let LibsvmModel { mut model, probability_parameters } = LibsvmModel::load(&self.model_file)?;
        let wants_probabilities = self.probability == 1;
        let has_probabilities = model.has_probabilities() || !probability_parameters.is_empty();
        let mut lines = String::new();
        ensure!(has_probabilities || !wants_probabilities, "Model does not support probability estimates");
        if has_probabilities && !wants_probabilities {
            lines += "Model supports probability estimates, but disabled in prediction.\n";
            model = model.without_probabilities();
        } else if wants_probabilities && model.task().is_regression() {
            lines += &laplace_line("", probability_parameters[0]);
        }
        model = model.predicting_as_libsvm();
        model.set_compute(self.hardware.compute());
        let mut reader = Reader::for_model(&model);
        // LIBSVM takes indices as they are written, so the file counts as the model's training file did.
        if let Some(Schema::Libsvm { zero_based, .. }) = model.schema() {
            reader.zero_based = Some(*zero_based);
        }
        let data = reader.read(&self.test_file)?;
        output::warn_about(&self.test_file, &data.warnings);
        let predicted = model.predict(&data.samples)?.to_values()?.into_owned();
        let mut probabilities = None;
        if wants_probabilities && model.task() == Task::OneClass {
            probabilities = Some(Probabilities::of_novelty(&model, &probability_parameters, &data.samples)?);
        } else if wants_probabilities && model.task().is_classification() {
            probabilities = Some(Probabilities::of_classes(&model, &data.samples)?);
        }
        output::write(Some(&self.output_file), |out| write_predictions(out, &predicted, probabilities))?;
        if data.targets != Targets::None {
            lines += &result_lines(model.task(), &data.targets, &predicted)?;
        }
        if self.quiet { Ok(()) } else { output::print(lines) }
    }
}

struct Probabilities {
    heading: String,
    /// A row for each sample.
    table: Array2<f64>,
}

impl Probabilities {
    /// The columns are in the order of the model file's labels.
    fn of_classes(model: &Model, samples: &Samples<'_>) -> Result<Self> {
        let order = model.precedence();
        let labels: String = order.iter().map(|&class| format!(" {}", model.labels()[class])).collect();
        let table = model.predict_proba(samples)?.select(Axis(1), order);
        Ok(Self { heading: format!("labels{labels}"), table })
    }

    /// The probability of being normal is the share of the density marks that the score reaches.
    fn of_novelty(model: &Model, density_marks: &[f64], samples: &Samples<'_>) -> Result<Self> {
        let mut table = Array2::zeros((samples.n_rows(), 2));
        for (row, score) in model.decision_function(samples)?.into_iter().enumerate() {
            let reached = density_marks.iter().filter(|&&mark| mark <= score).count();
            let normal = (reached as f64 / density_marks.len() as f64).clamp(0.001, 0.999);
            table[[row, 0]] = normal;
            table[[row, 1]] = 1.0 - normal;
        }
        Ok(Self { heading: "label normal outlier".into(), table })
    }
}

fn write_predictions(
    out: &mut dyn Write,
    predicted: &[f64],
    probabilities: Option<Probabilities>,
) -> Result<()> {
    let Some(Probabilities { heading, table }) = probabilities else {
        for &value in predicted {
            writeln!(out, "{}", printf_g(value, 17))?;
        }
        return Ok(());
    };
    writeln!(out, "{heading}")?;
    for (&value, row) in predicted.iter().zip(table.rows()) {
        write!(out, "{}", printf_g(value, 6))?;
        for &probability in row {
            write!(out, " {}", printf_g(probability, 6))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn result_lines(task: Task, truth: &Targets, predicted: &[f64]) -> Result<String> {
    let Agreement { correct, percent, squared_error, squared_correlation } =
        Agreement::new(truth, predicted)?;
    if task.is_regression() {
        return Ok(format!(
            "Mean squared error = {squared_error} (regression)\n\
             Squared correlation coefficient = {squared_correlation} (regression)\n"
        ));
    }
    Ok(format!("Accuracy = {percent}% ({correct}/{}) (classification)\n", predicted.len()))
}
