//! `gramsvm svm-predict`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::io::{LibsvmModel, Reader, Schema};
use gramsvm::ndarray::{Array2, Axis};
use gramsvm::{Model, Samples, Targets, Task};

use super::{Agreement, general, laplace_line};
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
        let (is_asked, is_able, mut lines) = (
            self.probability == 1,
            model.has_probabilities() || !probability_parameters.is_empty(),
            String::new(),
        );
        ensure!(is_able || !is_asked, "Model does not support probability estimates");
        if is_able && !is_asked {
            lines += "Model supports probability estimates, but disabled in prediction.\n";
            model = model.without_probabilities();
        } else if is_asked && model.task().is_regression() {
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
        let table = (is_asked && !model.task().is_regression())
            .then(|| probabilities(&model, &probability_parameters, &data.samples))
            .transpose()?;
        output::write(Some(&self.output_file), |out| {
            table.iter().try_for_each(|(heading, _)| writeln!(out, "{heading}"))?;
            for (row, &value) in predicted.iter().enumerate() {
                let shares: String = table
                    .iter()
                    .flat_map(|(_, table)| table.row(row))
                    .map(|&share| format!(" {}", general(share, 6)))
                    .collect();
                writeln!(out, "{}{shares}", general(value, if table.is_some() { 6 } else { 17 }))?;
            }
            Ok(())
        })?;
        if data.targets != Targets::None {
            let Agreement { correct, percent, squared_error, squared_correlation } =
                Agreement::new(&data.targets, &predicted)?;
            lines += &match model.task().is_regression() {
                true => format!(
                    "Mean squared error = {squared_error} (regression)\nSquared correlation coefficient = {squared_correlation} (regression)\n"
                ),
                false => format!("Accuracy = {percent}% ({correct}/{}) (classification)\n", predicted.len()),
            };
        }
        if self.quiet { Ok(()) } else { output::print(lines) }
    }
}

/// A heading, and a row of probabilities for each sample.
fn probabilities(model: &Model, marks: &[f64], samples: &Samples<'_>) -> Result<(String, Array2<f64>)> {
    if model.task() != Task::OneClass {
        let labels: String =
            model.precedence().iter().map(|&class| format!(" {}", model.labels()[class])).collect();
        return Ok((
            format!("labels{labels}"),
            model.predict_proba(samples)?.select(Axis(1), model.precedence()),
        ));
    }
    let scores = model.decision_function(samples)?;
    let normal = |row: usize| {
        (marks.iter().filter(|&&mark| mark <= scores[[row, 0]]).count() as f64 / marks.len() as f64)
            .clamp(0.001, 0.999)
    };
    Ok((
        "label normal outlier".into(),
        Array2::from_shape_fn((scores.nrows(), 2), |(row, outlier)| {
            if outlier == 0 { normal(row) } else { 1.0 - normal(row) }
        }),
    ))
}
