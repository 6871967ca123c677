//! LIBSVM's model files.
//!
//! LIBSVM lists classes as it first met them, its pair scores point to the first class, and it stores minus the intercept.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use super::fault::quoted;
use super::libsvm::Lines;
use super::model_file::{check, intact, read_whole};
use super::write_atomically;
use crate::data::{Csr, Label, Samples, Schema};
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::model::{Classes, Machine, Model, PlattScaling, Report};
use crate::params::Params;

const TASKS: [(&str, Task); 5] = [
    ("c_svc", Task::Svc),
    ("nu_svc", Task::NuSvc),
    ("one_class", Task::OneClass),
    ("epsilon_svr", Task::Svr),
    ("nu_svr", Task::NuSvr),
];

/// A model, with what only LIBSVM's files hold.
#[derive(Clone, Debug)]
pub struct LibsvmModel {
    /// The model. [`Model::load`] reads this much from such a file too.
    pub model: Model,
    /// What `-b 1` adds outside classification: regression's Laplace scale, or one-class's ten density marks.
    pub probability_parameters: Vec<f64>,
}

impl LibsvmModel {
    /// Reads a model file, LIBSVM's or gramsvm's own.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, bytes) = (path.as_ref(), read_whole(path.as_ref())?);
        let own = || {
            super::model_file::decode(&bytes, None)
                .map(|model| Self { model, probability_parameters: Vec::new() })
        };
        if is_likely(&bytes) { decode(&bytes) } else { own() }
            .map_err(|cause| Error::format(path, None, cause))
    }

    /// Writes LIBSVM's format, which has no room for scaling, one-vs-rest, landmarks or labels other than integers.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, model) = (path.as_ref(), &self.model);
        let is_integer =
            |label: &Label| label.as_number().is_some_and(|number| f64::from(number as i32) == number);
        let is_plain =
            model.scaler.is_none() && !model.is_approximate() && !matches!(model.kernel, Kernel::Custom(_));
        if !is_plain
            || !model
                .classes
                .as_ref()
                .is_none_or(|classes| classes.by_pairs && classes.labels.iter().all(is_integer))
        {
            let cause = "LIBSVM's format holds only an exact one-vs-one model, with a built-in kernel, no scaling and integer labels";
            return Err(Error::format(path, None, cause));
        }
        write_atomically(path, |file| self.write(&mut BufWriter::new(file)).map_err(Error::io(path)))
    }

    fn write(&self, out: &mut impl Write) -> std::io::Result<()> {
        let (model, pairs) = (&self.model, self.model.libsvm_pairs());
        let order = model.classes.as_ref().map_or(vec![0], |classes| classes.precedence.clone());
        let line = |key: &str, values: &mut dyn Iterator<Item = f64>| {
            format!("{key}{}\n", values.map(|value| format!(" {}", Digits(value))).collect::<String>())
        };
        writeln!(
            out,
            "svm_type {}",
            TASKS.iter().find(|(_, task)| *task == model.task()).map_or("", |(name, _)| name)
        )?;
        writeln!(out, "kernel_type {}", model.kernel.name().replace("poly", "polynomial"))?;
        if let Kernel::Polynomial { degree, .. } = model.kernel {
            writeln!(out, "degree {degree}")?;
        }
        model.kernel.gamma().map_or(Ok(()), |gamma| writeln!(out, "gamma {gamma}"))?;
        if let Kernel::Polynomial { coef0, .. } | Kernel::Sigmoid { coef0, .. } = model.kernel {
            writeln!(out, "coef0 {}", Digits(coef0))?;
        }
        write!(out, "nr_class {}\ntotal_sv {}\n", order.len().max(2), model.support.len())?;
        out.write_all(
            line("rho", &mut pairs.iter().map(|&(machine, sign)| -sign * machine.intercept)).as_bytes(),
        )?;
        if model.classes.is_some() {
            out.write_all(
                line("label", &mut order.iter().filter_map(|&class| model.labels()[class].as_number()))
                    .as_bytes(),
            )?;
            if model.has_probabilities() {
                let sigmoids =
                    || pairs.iter().map(|&(machine, sign)| (machine.sigmoid.unwrap_or_default(), sign));
                out.write_all(line("probA", &mut sigmoids().map(|(sigmoid, _)| -sigmoid.slope)).as_bytes())?;
                out.write_all(
                    line("probB", &mut sigmoids().map(|(sigmoid, sign)| -sign * sigmoid.offset)).as_bytes(),
                )?;
            }
            out.write_all(
                line("nr_sv", &mut order.iter().map(|&class| model.n_support[class] as f64)).as_bytes(),
            )?;
        } else if !self.probability_parameters.is_empty() {
            let key = if model.task() == Task::OneClass { "prob_density_marks" } else { "probA" };
            out.write_all(line(key, &mut self.probability_parameters.iter().copied()).as_bytes())?;
        }
        writeln!(out, "SV")?;
        let (table, base) = (
            model.dual_coefficients(),
            usize::from(!matches!(model.schema, Some(Schema::Libsvm { zero_based: true, .. }))),
        );
        for (place, &class) in order.iter().enumerate() {
            for vector in (model.n_support[..class].iter().sum()..).take(model.n_support[class]) {
                for (other_place, &other) in
                    order.iter().enumerate().filter(|&(_, &other)| other != class || order.len() == 1)
                {
                    let sign =
                        if order.len() > 1 && (place < other_place) == (class < other) { -1.0 } else { 1.0 };
                    write!(
                        out,
                        "{} ",
                        Digits(sign * table[[other - usize::from(other > class), vector]] + 0.0)
                    )?;
                }
                let mut features = String::new();
                match model.kernel {
                    Kernel::Precomputed => {
                        features = format!("0:{} ", serial_number(model, model.support[vector]))
                    }
                    _ => model.vectors.row(vector).for_each(|feature, value| {
                        features += &format!("{}:{} ", feature + base, Digits(value))
                    }),
                }
                writeln!(out, "{features}")?;
            }
        }
        out.flush()
    }
}

/// The index that holds the kernel values of a training row.
fn serial_number(model: &Model, row: usize) -> usize {
    let listed = model.schema().and_then(|schema| schema.serial_numbers().get(row));
    listed.map_or(row + 1, |&number| number as usize)
}

/// The shortest digits that read back exactly, with an exponent where that is shorter.
struct Digits(f64);

impl std::fmt::Display for Digits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0 == 0.0 || (1e-5..1e16).contains(&self.0.abs()) {
            write!(f, "{}", self.0)
        } else {
            write!(f, "{:e}", self.0)
        }
    }
}

impl Model {
    /// The machines in LIBSVM's order, each with the sign that turns its scores into LIBSVM's.
    pub fn libsvm_pairs(&self) -> Vec<(&Machine, f64)> {
        let Some(classes) = self.classes.as_ref().filter(|classes| classes.by_pairs) else {
            return self.machines.iter().map(|machine| (machine, 1.0)).collect();
        };
        let pair = |(first, second): (usize, usize)| {
            classes.machine_of(classes.precedence[first], classes.precedence[second])
        };
        classes.pairs().map(pair).map(|(machine, sign)| (&self.machines[machine], sign)).collect()
    }
}

pub(super) fn is_likely(bytes: &[u8]) -> bool {
    bytes.starts_with(b"svm_type")
}

struct Header<'a>(HashMap<&'a str, &'a str>);

impl Header<'_> {
    fn list<T: FromStr>(&self, key: &str) -> Result<Vec<T>, String> {
        let words = self.0.get(key).map_or("", |line| line).split_ascii_whitespace();
        words
            .map(|word| {
                word.parse()
                    .map_err(|_| format!("the model file is damaged: its {key} holds {}", quoted(word)))
            })
            .collect()
    }

    fn one<T: FromStr>(&self, key: &str) -> Result<T, String> {
        self.list(key)?
            .pop()
            .ok_or_else(|| format!("the model file is cut short or damaged: it has no {key}"))
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<LibsvmModel, String> {
    let text = str::from_utf8(bytes).map_err(|_| "the model file is damaged: it is not text")?;
    let mut lines = (1..).zip(text.lines().map(str::trim));
    let header = Header(
        lines
            .by_ref()
            .map(|(_, line)| line)
            .take_while(|&line| line != "SV")
            .filter_map(|line| line.split_once(' '))
            .collect(),
    );
    let (task, name) = (header.one::<String>("svm_type")?, header.one::<String>("kernel_type")?);
    let task = TASKS
        .iter()
        .find(|(known, _)| *known == task)
        .ok_or_else(|| format!("the svm_type {} is unknown", quoted(&task)))?
        .1;
    let gamma = if matches!(&*name, "linear" | "precomputed") { 0.0 } else { header.one("gamma")? };
    let (degree, coef0) =
        (header.list("degree")?.pop().unwrap_or(3), header.list("coef0")?.pop().unwrap_or(0.0));
    let kernel = Kernel::named(&name, gamma.into(), degree, coef0).map_err(|cause| cause.to_string())?;

    let (total, labels): (usize, Vec<i64>) = (header.one("total_sv")?, header.list("label")?);
    let sizes: Vec<usize> = if task.is_classification() { header.list("nr_sv")? } else { vec![total] };
    let is_counted = sizes.iter().fold(0usize, |sum, &size| sum.saturating_add(size)) == total;
    intact(
        is_counted
            && (!task.is_classification()
                || (sizes.len() == labels.len() && (2..=crate::train::MAX_CLASSES).contains(&labels.len()))),
        "classes",
    )?;
    let (mut vectors, mut pairs, mut coefficients, others) =
        (Lines::new(), Vec::new(), Vec::new(), sizes.len().max(2) - 1);
    for (number, line) in lines.filter(|(_, line)| !line.is_empty()) {
        let mut fields = line.split_ascii_whitespace();
        let own: Vec<f64> = fields
            .by_ref()
            .take(others)
            .map_while(|field| field.parse().ok())
            .filter(|value: &f64| value.is_finite())
            .collect();
        let read = if own.len() == others {
            vectors.push(fields, &mut pairs)
        } else {
            Err(format!("it needs {others} finite coefficients"))
        };
        read.map_err(|cause| format!("the model file is cut short or damaged at line {number}: {cause}"))?;
        coefficients.push(own);
    }
    if coefficients.len() != total || !text.ends_with('\n') {
        return Err(format!(
            "the model file is cut short: it should end with {total} whole lines of support vectors"
        ));
    }

    let classes = task.is_classification().then(|| classes(&labels));
    let order = classes.as_ref().map_or(vec![0], |classes| classes.precedence.clone());
    let starts: Vec<usize> =
        sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
    let mut places: Vec<usize> = (0..order.len()).collect();
    places.sort_by_key(|&place| order[place]);
    let support: Vec<usize> = places.iter().flat_map(|&place| (starts[place]..).take(sizes[place])).collect();
    let machines = machines(
        &header,
        classes.as_ref(),
        &support,
        |place| starts[place]..starts[place] + sizes[place],
        &coefficients,
    )?;
    let (vectors, support, n_features, zero_based) = samples(vectors, support, &kernel)?;
    let probability_parameters =
        header.list(if task == Task::OneClass { "prob_density_marks" } else { "probA" })?;
    let model = Model {
        params: Params {
            task,
            kernel: kernel.clone(),
            probability: machines[0].sigmoid.is_some(),
            ..Params::default()
        },
        kernel,
        n_features,
        is_open_ended: true,
        zero_is_novel: true,
        scaler: None,
        target_scale: None,
        schema: Some(Schema::Libsvm { zero_based, spellings: Vec::new(), serial_numbers: Vec::new() }),
        classes,
        support,
        n_support: places.iter().map(|&place| sizes[place]).collect(),
        vectors: Arc::new(vectors),
        machines,
        report: Report::imported(),
        scorer: OnceLock::new(),
    };
    check(&model).map(|()| LibsvmModel {
        model,
        probability_parameters: if task.is_classification() { Vec::new() } else { probability_parameters },
    })
}

fn classes(listed: &[i64]) -> Classes {
    let mut sorted = listed.to_vec();
    sorted.sort_unstable();
    let precedence = listed.iter().map(|label| sorted.partition_point(|other| other < label)).collect();
    let (labels, count) = (sorted.into_iter().map(Label::Integer).collect(), listed.len());
    Classes {
        labels,
        factors: vec![1.0; count],
        has_weight: vec![true; count],
        weighs_probabilities: false,
        follows_libsvm: true,
        by_pairs: true,
        precedence,
    }
}

/// `support` lists the file's vectors in the model's order, and `span` gives those of the file's nth class.
fn machines(
    header: &Header<'_>,
    classes: Option<&Classes>,
    support: &[usize],
    span: impl Fn(usize) -> std::ops::Range<usize>,
    coefficients: &[Vec<f64>],
) -> Result<Vec<Machine>, String> {
    let (rho, slopes, offsets): (Vec<f64>, Vec<f64>, Vec<f64>) =
        (header.list("rho")?, header.list("probA")?, header.list("probB")?);
    let are_distinct = classes.is_none_or(|classes| classes.labels.is_sorted_by(|a, b| a < b));
    let are_counted = rho.len() == classes.map_or(1, Classes::n_machines)
        && (offsets.is_empty() || [slopes.len(), offsets.len()] == [rho.len(); 2]);
    intact(
        are_distinct
            && are_counted
            && rho.iter().chain(&slopes).chain(&offsets).all(|value| value.is_finite()),
        "intercepts",
    )?;
    let (mut position, mut machines) = (vec![0; support.len()], vec![Machine::default(); rho.len()]);
    support.iter().zip(0..).for_each(|(&vector, at)| position[vector] = at);
    for (index, (first, second)) in
        classes.map_or(vec![(0, 0)], |classes| classes.pairs().collect()).into_iter().enumerate()
    {
        let (at, sign) = classes.map_or((0, 1.0), |classes| {
            classes.machine_of(classes.precedence[first], classes.precedence[second])
        });
        let terms = span(first)
            .map(|vector| (vector, second.max(1) - 1))
            .chain(span(second).filter(|_| first != second).map(|vector| (vector, first)));
        let terms = terms
            .map(|(vector, row)| (position[vector], sign * coefficients[vector][row]))
            .filter(|term| term.1 != 0.0);
        let (vectors, coefficients): (Vec<u32>, Vec<f64>) = terms.unzip();
        let sigmoid = offsets
            .get(index)
            .filter(|_| classes.is_some())
            .map(|offset| PlattScaling { slope: -slopes[index], offset: -sign * offset });
        machines[at] = Machine {
            at_bound: vec![false; vectors.len()],
            vectors,
            coefficients,
            intercept: -sign * rho[index],
            sigmoid,
            ..Machine::default()
        };
    }
    Ok(machines)
}

/// The vectors in the model's order, their training rows if the file tells them, their width, and whether an index is 0.
fn samples(
    mut lines: Lines,
    support: Vec<usize>,
    kernel: &Kernel,
) -> Result<(Samples<'static>, Vec<usize>, usize, bool), String> {
    let damaged = |cause: Error| format!("the model file is damaged: {cause}");
    if matches!(kernel, Kernel::Precomputed) {
        let row = |vector: usize| {
            lines
                .rows
                .entries(vector)
                .1
                .first()
                .filter(|&&number| number >= 1.0)
                .map(|&number| number as usize - 1)
        };
        let rows: Vec<usize> = support
            .into_iter()
            .map(row)
            .collect::<Option<_>>()
            .ok_or("the model file is damaged: a row's number is missing")?;
        let width = rows.iter().max().map_or(1, |last| last.saturating_add(1));
        return Ok((Samples::sparse(Csr::with_capacity(0, 0), width).map_err(damaged)?, rows, width, false));
    }
    let zero_based = lines.rows.features.contains(&0);
    lines.rows.features.iter_mut().for_each(|feature| *feature -= u32::from(!zero_based));
    let width = lines.end.saturating_sub(usize::from(!zero_based)).max(1);
    Ok((
        Samples::sparse(lines.rows, width).map_err(damaged)?.select(&support).dense_if_half_full(),
        support,
        width,
        zero_based,
    ))
}
