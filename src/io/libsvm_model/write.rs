//! Writes a LIBSVM model file.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::file::{LibsvmModel, TASK_NAMES, probability_key};
use crate::data::{Label, Schema};
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::io::atomic::write_atomically;
use crate::kernel::Kernel;
use crate::model::Model;

impl LibsvmModel {
    /// Writes LIBSVM's format, which has no room for scaling, one-vs-rest, landmarks or labels other than integers.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if !is_representable(&self.model) {
            let cause = "LIBSVM's format holds only an exact one-vs-one model, with its own tasks and kernels, no scaling \
                         and integer labels";
            return Err(Error::format(path, None, cause));
        }
        write_atomically(path, |file| self.write(&mut BufWriter::new(file)).map_err(Error::io(path)))
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let model = &self.model;
        let task_name =
            TASK_NAMES.iter().find(|(_, task)| *task == model.task()).map_or("", |(name, _)| name);
        writeln!(out, "svm_type {task_name}")?;
        write_kernel(out, model.kernel())?;
        writeln!(out, "nr_class {}", model.labels().len().max(2))?;
        writeln!(out, "total_sv {}", model.support().len())?;
        write_list(
            out,
            "rho",
            model.libsvm_pairs().iter().map(|&(machine, sign)| -sign * machine.intercept),
        )?;
        if model.task().is_classification() {
            write_classes(out, model)?;
        } else if !self.probability_parameters.is_empty() {
            write_list(out, probability_key(model.task()), self.probability_parameters.iter().copied())?;
        }
        writeln!(out, "SV")?;
        write_support_vectors(out, model)?;
        out.flush()
    }
}

fn is_representable(model: &Model) -> bool {
    let is_integer =
        |label: &Label| label.as_number().is_some_and(|number| f64::from(number as i32) == number);
    model.parts().scaler.is_none()
        && !model.is_approximate()
        && matches!(model.kernel().name(), "linear" | "poly" | "rbf" | "sigmoid" | "precomputed")
        && model.task() != Task::Ridge
        && model.parts().classes.as_ref().is_none_or(|classes| classes.is_one_vs_one)
        && model.labels().iter().all(is_integer)
}

fn write_kernel(out: &mut impl Write, kernel: &Kernel) -> io::Result<()> {
    if let Kernel::Polynomial { degree, .. } = kernel {
        writeln!(out, "kernel_type polynomial")?;
        writeln!(out, "degree {degree}")?;
    } else {
        writeln!(out, "kernel_type {}", kernel.name())?;
    }
    if let Some(gamma) = kernel.gamma() {
        writeln!(out, "gamma {gamma}")?;
    }
    if let Kernel::Polynomial { coef0, .. } | Kernel::Sigmoid { coef0, .. } = kernel {
        writeln!(out, "coef0 {}", Shortest(*coef0))?;
    }
    Ok(())
}

fn write_classes(out: &mut impl Write, model: &Model) -> io::Result<()> {
    let by_rank = || model.precedence().iter().copied();
    write_list(out, "label", by_rank().filter_map(|class| model.labels()[class].as_number()))?;
    if model.has_probabilities() {
        // LIBSVM's sigmoid is 1 / (1 + exp(A × score + B)), for the pair's first class.
        let pairs = model.libsvm_pairs();
        let sigmoids = || pairs.iter().map(|&(machine, sign)| (machine.sigmoid.unwrap_or_default(), sign));
        write_list(out, "probA", sigmoids().map(|(sigmoid, _)| -sigmoid.slope))?;
        write_list(out, "probB", sigmoids().map(|(sigmoid, sign)| -sign * sigmoid.offset))?;
    }
    write_list(out, "nr_sv", by_rank().map(|class| model.n_support()[class] as f64))
}

/// Each line has a vector's coefficient against each other class by rank, and then its features.
fn write_support_vectors(out: &mut impl Write, model: &Model) -> io::Result<()> {
    let coefficients = model.dual_coefficients();
    if !model.task().is_classification() {
        for (vector, &coefficient) in coefficients.row(0).iter().enumerate() {
            write_coefficient(out, coefficient)?;
            write_features(out, model, vector)?;
        }
        return Ok(());
    }
    let ranges = model.parts().support_ranges();
    let by_rank = || model.precedence().iter().copied().enumerate();
    for (rank, class) in by_rank() {
        for vector in ranges[class].clone() {
            for (other_rank, other) in by_rank().filter(|&(_, other)| other != class) {
                // Our scores point to the higher class, and LIBSVM's to the lower rank.
                let sign = if (rank < other_rank) == (class < other) { -1.0 } else { 1.0 };
                let row = if other > class { other - 1 } else { other };
                write_coefficient(out, sign * coefficients[[row, vector]])?;
            }
            write_features(out, model, vector)?;
        }
    }
    Ok(())
}

fn write_coefficient(out: &mut impl Write, coefficient: f64) -> io::Result<()> {
    // Adding zero turns -0 into 0.
    write!(out, "{} ", Shortest(coefficient + 0.0))
}

fn write_features(out: &mut impl Write, model: &Model, vector: usize) -> io::Result<()> {
    if matches!(model.kernel(), Kernel::Precomputed) {
        return writeln!(out, "0:{} ", serial_number(model, model.support()[vector]));
    }
    let is_zero_based = matches!(model.schema(), Some(Schema::Libsvm { zero_based: true, .. }));
    let first_index = usize::from(!is_zero_based);
    let mut line = String::new();
    let features = model.support_vectors().row(vector);
    features.for_each(|feature, value| line += &format!("{}:{} ", first_index + feature, Shortest(value)));
    writeln!(out, "{line}")
}

fn write_list(out: &mut impl Write, key: &str, values: impl Iterator<Item = f64>) -> io::Result<()> {
    write!(out, "{key}")?;
    for value in values {
        write!(out, " {}", Shortest(value))?;
    }
    writeln!(out)
}

/// The index that holds the kernel values of a training row.
fn serial_number(model: &Model, row: usize) -> usize {
    let listed = model.schema().and_then(|schema| schema.serial_numbers().get(row));
    listed.map_or(row + 1, |&number| number as usize)
}

/// The shortest digits that read back exactly, with an exponent where that is shorter.
struct Shortest(f64);

impl fmt::Display for Shortest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0.0 || (1e-5..1e16).contains(&self.0.abs()) {
            write!(f, "{}", self.0)
        } else {
            write!(f, "{:e}", self.0)
        }
    }
}
