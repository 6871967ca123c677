//! `gramsvm evaluate`

use anyhow::{Result, bail, ensure};
use clap::Args;
use gramsvm::io::Dataset;
use gramsvm::metrics::{Confusion, r2, rmse};
use gramsvm::{Label, Labels, Model, Targets, Task};
use serde_json::{Value, json};

use crate::input::ModelAndData;
use crate::output::{self, Fields};
use crate::progress::Bar;

/// A confusion matrix of more classes fits no terminal, and is left to `--json`.
const MOST_SHOWN: usize = 40;

/// Measure a model on a data file that has targets
#[derive(Args)]
#[command(after_help = "Examples:
  gramsvm evaluate iris.model data/iris.csv
  gramsvm evaluate iris.model data/iris.csv --json")]
pub struct Evaluate {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: ModelAndData,
}

impl Evaluate {
    pub fn run(self) -> Result<()> {
        let (model, data) = self.input.load()?;
        let evaluation = Evaluation::new(&model, &data)?;

        if self.json {
            output::print_json(&evaluation.json())
        } else {
            output::print(format_args!("{}{}", evaluation.headline(""), evaluation.tables(&model)))
        }
    }
}

/// Whichever measures suit the task.
#[derive(Default)]
pub struct Evaluation {
    rows: usize,
    confusion: Option<Confusion>,
    rmse_and_r2: Option<(f64, f64)>,
    outliers: Option<usize>,
}

impl Evaluation {
    pub fn new(model: &Model, data: &Dataset) -> Result<Self> {
        let _bar = Bar::new("evaluating");
        if let Some(fault) = &data.target_fault {
            bail!("{fault}");
        }
        ensure!(
            data.targets != Targets::None || model.task() == Task::OneClass,
            "the data have no targets to compare with; use gramsvm predict"
        );
        let predicted = model.predict(&data.samples)?;
        let mut evaluation = Self { rows: data.samples.n_rows(), ..Self::default() };
        if let Targets::Values(predicted) = &predicted {
            let truth = data.targets.to_values()?;
            evaluation.rmse_and_r2 = Some((rmse(&truth, predicted)?, r2(&truth, predicted)?));
            return Ok(evaluation);
        }
        let predicted = predicted.to_labels()?;
        let mut truth = data.targets.to_labels().ok();
        if model.task() == Task::OneClass {
            evaluation.outliers =
                Some(predicted.iter().filter(|&label| *label == Label::Integer(-1)).count());
            // Labels other than 1 and -1 are left over from another task.
            truth =
                truth.filter(|truth| truth.classes().iter().all(|class| predicted.classes().contains(class)));
        }
        if let Some(truth) = truth {
            check_classes_known(&truth, predicted.classes())?;
            evaluation.confusion = Some(Confusion::new(&truth, &predicted)?);
        }
        Ok(evaluation)
    }

    pub fn headline(&self, prefix: &str) -> Fields {
        let rows = self.rows;
        let mut fields = Fields::default();
        if let Some(confusion) = &self.confusion {
            fields.add(
                &format!("{prefix}accuracy"),
                format_args!("{} ({} of {rows})", format_share(confusion.accuracy()), confusion.correct()),
            );
        }
        if let Some((rmse, r2)) = self.rmse_and_r2 {
            fields.add(&format!("{prefix}RMSE"), rmse as f32);
            fields.add(&format!("{prefix}R^2"), format_args!("{r2:.4}"));
        }
        if let Some(outliers) = self.outliers {
            fields.add(
                &format!("{prefix}outliers"),
                format_args!("{} ({outliers} of {rows})", format_share(outliers as f64 / rows as f64)),
            );
        }
        fields
    }

    fn tables(&self, model: &Model) -> String {
        let Some(confusion) = &self.confusion else { return String::new() };
        let names = output::class_names(model, confusion.classes());
        let mut by_class = vec![["class", "precision", "recall", "rows"].map(String::from).to_vec()];
        for (class, name) in names.iter().enumerate() {
            by_class.push(vec![
                name.clone(),
                format!("{:.4}", confusion.precision(class)),
                format!("{:.4}", confusion.recall(class)),
                confusion.rows(class).to_string(),
            ]);
        }
        let mut matrix = Vec::new();
        if names.len() <= MOST_SHOWN {
            matrix.push([&["true \\ predicted".to_owned()], &names[..]].concat());
            for (class, name) in names.iter().enumerate() {
                let mut row = vec![name.clone()];
                row.extend((0..names.len()).map(|predicted| confusion.count(class, predicted).to_string()));
                matrix.push(row);
            }
        }
        format!("\n{}\n{}", output::table(&by_class), output::table(&matrix))
    }

    pub fn json(&self) -> Value {
        let mut all = json!({ "rows": self.rows });
        if let Some(confusion) = &self.confusion {
            let classes = || 0..confusion.classes().len();
            all["accuracy"] = json!(confusion.accuracy());
            all["classes"] = json!(confusion.classes());
            all["precision"] = classes().map(|class| confusion.precision(class)).collect();
            all["recall"] = classes().map(|class| confusion.recall(class)).collect();
            all["confusion"] = classes()
                .map(|class| classes().map(|other| confusion.count(class, other)).collect::<Value>())
                .collect();
        }
        if let Some((rmse, r2)) = self.rmse_and_r2 {
            all["rmse"] = json!(rmse);
            all["r2"] = json!(r2);
        }
        if let Some(outliers) = self.outliers {
            all["outliers"] = json!(outliers);
        }
        all
    }
}

/// Refuses data with several classes, of which the model knows none.
fn check_classes_known(truth: &Labels, known: &[Label]) -> Result<()> {
    let unknown = truth.classes().iter().filter(|class| known.binary_search(class).is_err()).count();
    ensure!(
        unknown <= gramsvm::limits::MAX_CLASSES && (unknown < truth.classes().len() || unknown == 1),
        "the data have {unknown} labels that the model does not know; is it the right file?"
    );
    Ok(())
}

/// Four decimals, or five where the fifth is needed.
fn format_share(share: f64) -> String {
    let text = format!("{share:.5}");
    if (share * 1e5 - (share * 1e5).round()).abs() < 1e-6 && !text.ends_with('0') {
        text
    } else {
        format!("{share:.4}")
    }
}
