//! Reads a LIBSVM model file.

use std::collections::HashMap;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use super::file::{LibsvmModel, TASK_NAMES, machine_of_ranks, probability_key};
use crate::data::{Csr, Label, Samples, Schema};
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::io::damage::{self, require_consistent, total_size};
use crate::io::fault::quoted;
use crate::io::libsvm::Lines;
use crate::kernel::Kernel;
use crate::model::{Classes, MAX_CLASSES, Machine, Model, ModelParts, PlattScaling, Report};
use crate::params::Params;

pub fn is_likely(bytes: &[u8]) -> bool {
    bytes.starts_with(b"svm_type")
}

pub fn read(bytes: &[u8]) -> Result<LibsvmModel, String> {
    let text = str::from_utf8(bytes).map_err(|_| "the model file is damaged: it is not text")?;
    let mut lines = (1..).zip(text.lines().map(str::trim));
    let header = Header::new(lines.by_ref().map(|(_, line)| line));
    let task = header.task()?;
    let kernel = header.kernel()?;

    let n_vectors: usize = header.one("total_sv")?;
    let labels: Vec<i64> = header.list("label")?;
    let sizes: Vec<usize> = if task.is_classification() { header.list("nr_sv")? } else { vec![n_vectors] };
    let are_labels_valid = sizes.len() == labels.len() && (2..=MAX_CLASSES).contains(&labels.len());
    require_consistent(total_size(sizes.iter().copied()) == n_vectors, "classes")?;
    require_consistent(are_labels_valid || !task.is_classification(), "classes")?;

    let body = Body::new(lines, sizes.len().max(2) - 1)?;
    if body.coefficients.len() != n_vectors || !text.ends_with('\n') {
        return Err(format!(
            "the model file is cut short: it should end with {n_vectors} whole lines of support vectors"
        ));
    }

    let classes = task.is_classification().then(|| classes(&labels));
    let order = VectorOrder::new(&sizes, classes.as_ref());
    let machines = machines(&header, classes.as_ref(), &order, &body.coefficients)?;
    let support = match kernel {
        Kernel::Precomputed => Support::of_serial_numbers(&body.features, &order)?,
        _ => Support::of_features(body.features, &order)?,
    };
    let probability_parameters = match classes {
        Some(_) => Vec::new(),
        None => header.list(probability_key(task))?,
    };
    let probability = machines[0].sigmoid.is_some();
    let schema = Schema::Libsvm {
        zero_based: support.is_zero_based,
        spellings: Vec::new(),
        serial_numbers: Vec::new(),
    };
    let parts = ModelParts {
        params: Params { task, kernel: kernel.clone(), probability, ..Params::default() },
        kernel,
        n_features: support.vectors.n_features(),
        has_implicit_width: true,
        zero_is_novel: true,
        scaler: None,
        target_scale: None,
        schema: Some(schema),
        classes,
        support: support.rows,
        n_support: order.n_support,
        vectors: Arc::new(support.vectors),
        machines,
        report: Report::imported(),
    };
    let model = Model::new(parts).map_err(damage::describe)?;
    Ok(LibsvmModel { model, probability_parameters })
}

/// The lines before `SV`, by their first words.
struct Header<'a>(HashMap<&'a str, &'a str>);

impl<'a> Header<'a> {
    fn new(lines: impl Iterator<Item = &'a str>) -> Self {
        Self(lines.take_while(|&line| line != "SV").filter_map(|line| line.split_once(' ')).collect())
    }

    /// The values of a key, which are none if it is absent.
    fn list<T: FromStr>(&self, key: &str) -> Result<Vec<T>, String> {
        let parse = |word: &str| {
            word.parse().map_err(|_| format!("the model file is damaged: its {key} holds {}", quoted(word)))
        };
        self.0.get(key).unwrap_or(&"").split_ascii_whitespace().map(parse).collect()
    }

    fn one<T: FromStr>(&self, key: &str) -> Result<T, String> {
        self.list(key)?
            .pop()
            .ok_or_else(|| format!("the model file is cut short or damaged: it has no {key}"))
    }

    fn task(&self) -> Result<Task, String> {
        let name: String = self.one("svm_type")?;
        match TASK_NAMES.iter().find(|(known, _)| *known == name) {
            Some(&(_, task)) => Ok(task),
            None => Err(format!("the svm_type {} is unknown", quoted(&name))),
        }
    }

    fn kernel(&self) -> Result<Kernel, String> {
        let name: String = self.one("kernel_type")?;
        let gamma = if matches!(&*name, "linear" | "precomputed") { 0.0 } else { self.one("gamma")? };
        let degree = self.list("degree")?.pop().unwrap_or(3);
        let coef0 = self.list("coef0")?.pop().unwrap_or(0.0);
        Kernel::named(&name, gamma.into(), degree, coef0).map_err(|cause| cause.to_string())
    }
}

/// The lines after `SV`: one for each support vector.
struct Body {
    coefficients: Vec<Vec<f64>>,
    features: Lines,
}

impl Body {
    /// `lines` come with their numbers.
    fn new<'a>(lines: impl Iterator<Item = (u64, &'a str)>, n_coefficients: usize) -> Result<Self, String> {
        let mut body = Self { coefficients: Vec::new(), features: Lines::new() };
        let mut scratch = Vec::new();
        for (number, line) in lines.filter(|(_, line)| !line.is_empty()) {
            let damaged = |cause| format!("the model file is cut short or damaged at line {number}: {cause}");
            let mut fields = line.split_ascii_whitespace();
            let numbers = fields.by_ref().take(n_coefficients).map_while(|field| field.parse::<f64>().ok());
            let coefficients: Vec<f64> = numbers.filter(|value| value.is_finite()).collect();
            if coefficients.len() != n_coefficients {
                return Err(damaged(format!("it needs {n_coefficients} finite coefficients")));
            }
            body.features.push(fields, &mut scratch).map_err(damaged)?;
            body.coefficients.push(coefficients);
        }
        Ok(body)
    }
}

/// The file groups its vectors by rank, and a model by ascending class. A *line* is a vector's index in the file.
struct VectorOrder {
    lines_of_rank: Vec<Range<usize>>,
    /// The line of each of the model's support vectors.
    lines: Vec<usize>,
    /// The inverse: each line's position among the model's support vectors.
    positions: Vec<u32>,
    /// The number of vectors of each class.
    n_support: Vec<usize>,
}

impl VectorOrder {
    /// `sizes` has the number of vectors of each rank.
    fn new(sizes: &[usize], classes: Option<&Classes>) -> Self {
        let mut lines_of_rank = Vec::new();
        let mut start = 0;
        for size in sizes {
            lines_of_rank.push(start..start + size);
            start += size;
        }
        let mut rank_of_class: Vec<usize> = (0..sizes.len()).collect();
        if let Some(classes) = classes {
            rank_of_class.sort_by_key(|&rank| classes.precedence[rank]);
        }
        let lines: Vec<usize> = rank_of_class.iter().flat_map(|&rank| lines_of_rank[rank].clone()).collect();
        let mut positions = vec![0; lines.len()];
        for (position, &line) in (0..).zip(&lines) {
            positions[line] = position;
        }
        let n_support = rank_of_class.iter().map(|&rank| sizes[rank]).collect();
        Self { lines_of_rank, lines, positions, n_support }
    }
}

fn classes(labels_by_rank: &[i64]) -> Classes {
    let count = labels_by_rank.len();
    let mut sorted = labels_by_rank.to_vec();
    sorted.sort_unstable();
    let precedence =
        labels_by_rank.iter().map(|label| sorted.partition_point(|other| other < label)).collect();
    Classes {
        labels: sorted.into_iter().map(Label::Integer).collect(),
        class_weights: vec![1.0; count],
        has_weight: vec![true; count],
        weighs_probabilities: false,
        follows_libsvm: true,
        is_one_vs_one: true,
        precedence,
    }
}

fn machines(
    header: &Header<'_>,
    classes: Option<&Classes>,
    order: &VectorOrder,
    coefficients: &[Vec<f64>],
) -> Result<Vec<Machine>, String> {
    let rho: Vec<f64> = header.list("rho")?;
    let prob_a: Vec<f64> = header.list("probA")?;
    let prob_b: Vec<f64> = header.list("probB")?;
    let n_machines = classes.map_or(1, Classes::n_machines);
    let are_labels_distinct = classes.is_none_or(|classes| classes.labels.is_sorted_by(|a, b| a < b));
    let are_sigmoids_complete = prob_b.is_empty() || [prob_a.len(), prob_b.len()] == [n_machines; 2];
    let are_finite = rho.iter().chain(&prob_a).chain(&prob_b).all(|value| value.is_finite());
    let are_valid = are_labels_distinct && rho.len() == n_machines && are_sigmoids_complete && are_finite;
    require_consistent(are_valid, "intercepts")?;

    // Adds the coefficients that the vectors of one rank have in one column.
    let add_terms = |machine: &mut Machine, rank: usize, column: usize, sign: f64| {
        for line in order.lines_of_rank[rank].clone() {
            let coefficient = coefficients[line][column];
            if coefficient != 0.0 {
                machine.vectors.push(order.positions[line]);
                machine.coefficients.push(sign * coefficient);
                machine.at_bound.push(false);
            }
        }
    };
    let mut machines = vec![Machine::default(); n_machines];
    let Some(classes) = classes else {
        add_terms(&mut machines[0], 0, 0, 1.0);
        machines[0].intercept = -rho[0];
        return Ok(machines);
    };
    for (pair, (first, second)) in classes.pairs().enumerate() {
        let (index, sign) = machine_of_ranks(classes, first, second);
        let machine = &mut machines[index];
        // A line has a column for each rank but its own.
        add_terms(machine, first, second - 1, sign);
        add_terms(machine, second, first, sign);
        machine.intercept = -sign * rho[pair];
        if !prob_b.is_empty() {
            machine.sigmoid = Some(PlattScaling { slope: -prob_a[pair], offset: -sign * prob_b[pair] });
        }
    }
    Ok(machines)
}

/// The support vectors in the model's order.
struct Support {
    vectors: Samples<'static>,
    /// Their training rows if the file tells them, and otherwise their lines.
    rows: Vec<usize>,
    /// Whether some feature's index is 0.
    is_zero_based: bool,
}

impl Support {
    fn of_features(mut features: Lines, order: &VectorOrder) -> Result<Self, String> {
        let is_zero_based = features.rows.features.contains(&0);
        let first_index = u32::from(!is_zero_based);
        features.rows.features.iter_mut().for_each(|index| *index -= first_index);
        let width = features.end.saturating_sub(first_index as usize).max(1);
        let in_file_order = Samples::sparse(features.rows, width).map_err(damaged)?;
        let vectors = in_file_order.select(&order.lines).dense_if_half_full();
        Ok(Self { vectors, rows: order.lines.clone(), is_zero_based })
    }

    /// With a precomputed kernel, a line's only value is its training row, counted from 1.
    fn of_serial_numbers(features: &Lines, order: &VectorOrder) -> Result<Self, String> {
        let training_row = |&line: &usize| match features.rows.entries(line) {
            (_, &[number, ..]) if number >= 1.0 => Ok(number as usize - 1),
            _ => Err("the model file is damaged: a row's number is missing"),
        };
        let rows: Vec<usize> = order.lines.iter().map(training_row).collect::<Result<_, _>>()?;
        let width = rows.iter().max().map_or(1, |last| last.saturating_add(1));
        let vectors = Samples::sparse(Csr::with_capacity(0, 0), width).map_err(damaged)?;
        Ok(Self { vectors, rows, is_zero_based: false })
    }
}

fn damaged(cause: Error) -> String {
    format!("the model file is damaged: {cause}")
}
