//! `gramsvm evaluate`

use anyhow::{Result, ensure};
use clap::Args;
use gramsvm::io::Dataset;
use gramsvm::metrics::{Confusion, r2, rmse};
use gramsvm::{Label, Model, Targets, Task};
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
        data.target_fault.iter().try_for_each(|fault| anyhow::bail!("{fault}"))?;
        ensure!(
            data.targets != Targets::None || model.task() == Task::OneClass,
            "the data have no targets to compare with; use gramsvm predict"
        );
        let (predicted, mut evaluation) =
            (model.predict(&data.samples)?, Self { rows: data.samples.n_rows(), ..Self::default() });
        if let Targets::Values(predicted) = &predicted {
            let truth = data.targets.to_values()?;
            return Ok(Self {
                rmse_and_r2: Some((rmse(&truth, predicted)?, r2(&truth, predicted)?)),
                ..evaluation
            });
        }
        let (predicted, mut truth) = (predicted.to_labels()?, data.targets.to_labels().ok());
        if model.task() == Task::OneClass {
            evaluation.outliers =
                Some(predicted.iter().filter(|&label| *label == Label::Integer(-1)).count());
            // Labels other than 1 and -1 are left over from another task.
            truth =
                truth.filter(|truth| truth.classes().iter().all(|class| predicted.classes().contains(class)));
        }
        if let Some(truth) = truth {
            let unknown = truth
                .classes()
                .iter()
                .filter(|class| predicted.classes().binary_search(class).is_err())
                .count();
            ensure!(
                unknown <= gramsvm::limits::MAX_CLASSES && (unknown < truth.classes().len() || unknown == 1),
                "the data have {unknown} labels that the model does not know; is it the right file?"
            );
            evaluation.confusion = Some(Confusion::new(&truth, &predicted)?);
        }
        Ok(evaluation)
    }

    pub fn headline(&self, prefix: &str) -> Fields {
        let (mut fields, rows) = (Fields::default(), self.rows);
        if let Some(confusion) = &self.confusion {
            fields.add(
                &format!("{prefix}accuracy"),
                format_args!("{} ({} of {rows})", round(confusion.accuracy()), confusion.correct()),
            );
        }
        if let Some((rmse, r2)) = self.rmse_and_r2 {
            fields.add(&format!("{prefix}RMSE"), rmse as f32);
            fields.add(&format!("{prefix}R^2"), format_args!("{r2:.4}"));
        }
        if let Some(outliers) = self.outliers {
            fields.add(
                &format!("{prefix}outliers"),
                format_args!("{} ({outliers} of {rows})", round(outliers as f64 / rows as f64)),
            );
        }
        fields
    }

    fn tables(&self, model: &Model) -> String {
        let Some(confusion) = &self.confusion else { return String::new() };
        let classes = output::class_names(model, confusion.classes()).into_iter().enumerate();
        let mut each = vec![["class", "precision", "recall", "rows"].map(String::from).to_vec()];
        let mut matrix = vec![
            ["true \\ predicted".to_owned()]
                .into_iter()
                .chain(classes.clone().map(|(_, name)| name))
                .collect(),
        ];
        for (class, name) in classes.clone() {
            let (precision, recall) = (confusion.precision(class), confusion.recall(class));
            each.push(vec![
                name.clone(),
                format!("{precision:.4}"),
                format!("{recall:.4}"),
                confusion.rows(class).to_string(),
            ]);
            matrix.push(
                [name]
                    .into_iter()
                    .chain((0..classes.len()).map(|other| confusion.count(class, other).to_string()))
                    .collect(),
            );
        }
        format!(
            "\n{}\n{}",
            output::table(&each),
            if classes.len() <= MOST_SHOWN { output::table(&matrix) } else { String::new() }
        )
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
            (all["rmse"], all["r2"]) = (json!(rmse), json!(r2));
        }
        self.outliers.inspect(|outliers| all["outliers"] = json!(outliers));
        all
    }
}

/// Four decimals, or five where the fifth is needed.
fn round(share: f64) -> String {
    let text = format!("{share:.5}");
    if (share * 1e5 - (share * 1e5).round()).abs() < 1e-6 && !text.ends_with('0') {
        text
    } else {
        format!("{share:.4}")
    }
}
