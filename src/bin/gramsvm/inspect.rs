//! `gramsvm inspect`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gramsvm::io::{Column, Role, Schema};
use gramsvm::{Model, Params, Status, Task};
use serde_json::{Value, json};

use crate::output::{self, Fields};

/// Longer lists are left to `--json`.
const MOST_LISTED: usize = 30;

/// Describe a model: its parameters, its columns, and how good its fit was
#[derive(Args)]
#[command(after_help = "Example:\n  gramsvm inspect iris.model --json")]
pub struct Inspect {
    /// A model file, gramsvm's or LIBSVM's, or a checkpoint
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let model = Model::load(&self.model)?;
        if self.json {
            return output::print_json(&json(&model));
        }
        let mut fields = fields(&model);
        for warning in &model.report().warnings {
            fields.add("warning", warning);
        }
        if let Some(Schema::Table(columns)) = model.schema() {
            for (number, column) in (1..).zip(columns).take(10 * MOST_LISTED) {
                fields.add(&format!("column {number}"), describe(column));
            }
        }
        output::print(fields)
    }
}

fn describe(column: &Column) -> String {
    let role = match &column.role {
        Role::Number { fill: Some(fill) } => format!("a number; an empty cell is {fill}"),
        Role::Number { fill: None } => "a number".into(),
        Role::Categories(values) => format!("one-hot over {}", list(values.iter())),
        Role::Target { .. } => "the target".into(),
        Role::Ignored => "left out".into(),
    };
    match &column.name {
        Some(name) => format!("{name}: {role}"),
        None => role,
    }
}

fn list<T: ToString>(items: impl ExactSizeIterator<Item = T>) -> String {
    let more = if items.len() > MOST_LISTED { ", …" } else { "" };
    items.take(MOST_LISTED).map(|item| item.to_string()).collect::<Vec<_>>().join(", ") + more
}

pub fn fields(model: &Model) -> Fields {
    let params = model.params();
    let report = model.report();
    let Params { c, nu, epsilon, .. } = params;
    // LIBSVM's files keep neither the parameters nor a report.
    let has_report = report.status != Status::Unknown;
    let settings = match params.task {
        _ if !has_report => "from a LIBSVM file".into(),
        Task::Svc => format!("C {c}"),
        Task::Ridge => format!("C {c}, so alpha {}", 1.0 / c),
        Task::Svr => format!("C {c}, epsilon {epsilon}"),
        Task::NuSvr => format!("C {c}, nu {nu}"),
        _ => format!("nu {nu}"),
    };
    let probabilities = if model.has_probabilities() { ", with probabilities" } else { "" };
    let mut fields = Fields::default();
    fields.add("task", format_args!("{}, {settings}{probabilities}", params.task));
    fields.add("kernel", model.kernel());
    fields.add("features", format_args!("{}, scale {}", model.n_features(), params.scale));
    match &output::class_names(model, model.labels())[..] {
        [] => {}
        labels @ [_, _] => fields.add("classes", list(labels.iter())),
        labels => fields.add(
            "classes",
            format_args!("{} by {}: {}", labels.len(), params.multi_class, list(labels.iter())),
        ),
    }
    let n_vectors = model.support().len();
    if model.is_approximate() {
        fields.add("approximate", format_args!("by {n_vectors} landmarks"));
    } else if has_report && params.task != Task::Ridge {
        let at_bound = model.support_at_bound().len();
        let free = n_vectors - at_bound;
        fields.add(
            "support vectors",
            format_args!("{n_vectors}: {free} on the margin, {at_bound} at the bound"),
        );
    } else {
        fields.add("support vectors", n_vectors);
    }
    if let [machine] = model.machines() {
        if model.n_features() <= MOST_LISTED
            && let Some(weights) = model.weights()
        {
            fields.add("w", list(weights.iter().map(|weight| format!("{weight:.4}"))));
        }
        fields.add("intercept", format_args!("{:.4}", machine.intercept));
    }
    if !has_report {
        return fields;
    }
    fields.add(
        "status",
        format_args!("{}, KKT gap {:.3e} for tol {}", report.status, report.kkt_gap, params.tol),
    );
    fields.add(
        "objective",
        format_args!("primal {:.4}, dual {:.4}", report.primal_objective, report.dual_objective),
    );
    fields.add(
        "work",
        format_args!("{} iterations, {} kernel values", report.iterations, report.usage.kernel_values),
    );
    fields.add("device", &report.usage.device);
    fields
}

pub fn json(model: &Model) -> Value {
    let mut report = json!(model.report());
    report["converged"] = json!(model.report().converged());
    json!({
        "params": model.params(),
        "kernel": model.kernel(),
        "n_features": model.n_features(),
        "classes": model.labels(),
        "support_vectors": model.support().len(),
        "support_vectors_at_bound": model.support_at_bound().len(),
        "intercept": model.intercept().to_vec(),
        "approximate": model.is_approximate(),
        "schema": model.schema(),
        "report": report,
    })
}
