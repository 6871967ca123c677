//! gramsvm's own format of a model: named arrays, and a JSON header. `docs/formats.md` describes it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::damage::{self, require_consistent, total_size};
use super::tensors::{TensorReader, TensorWriter};
use crate::data::{FeatureIndex, Scaler, Schema, TargetScale};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::model::{Classes, Machine, Model, ModelParts, PlattScaling, Report};
use crate::params::Params;

/// Version 1 lacks `Classes::weighs_probabilities` and the array `report.numbers`.
const VERSION: u32 = 2;

/// The part of the header that every version has.
#[derive(Deserialize)]
struct VersionHeader {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// These have the default kernel, because a custom one cannot be written.
    params: Params,
    /// The kernel as it was asked for, and with gamma as a number. A custom kernel is null.
    kernels: Option<[Kernel; 2]>,
    n_features: usize,
    #[serde(rename = "is_open_ended")]
    has_implicit_width: bool,
    #[serde(default)]
    zero_is_novel: bool,
    target_scale: Option<TargetScale>,
    n_support: Vec<usize>,
    classes: Option<Classes>,
    schema: Option<Schema>,
    report: Report,
}

pub(super) fn write<'a>(model: &'a Model, tensors: &mut TensorWriter<'a>) -> Result<()> {
    let parts = model.parts();
    tensors.put_each("support", parts.support.iter().map(|&row| row as u64));
    tensors.put_samples("vectors", &parts.vectors);
    write_machines(&parts.machines, tensors);
    if let Some(scaler) = &parts.scaler {
        write_scaler(scaler, tensors);
    }
    // The header's JSON has no way to write these where they are not finite.
    let Report { kkt_gap, primal_objective, dual_objective, .. } = parts.report;
    tensors.put_each("report.numbers", [kkt_gap, primal_objective, dual_objective]);

    let kernels = match &parts.kernel {
        Kernel::Custom(_) => None,
        resolved => Some([parts.params.kernel.clone(), resolved.clone()]),
    };
    let header = Header {
        version: VERSION,
        params: Params { kernel: Kernel::default(), ..parts.params.clone() },
        kernels,
        n_features: parts.n_features,
        has_implicit_width: parts.has_implicit_width,
        zero_is_novel: parts.zero_is_novel,
        target_scale: parts.target_scale,
        n_support: parts.n_support.clone(),
        classes: parts.classes.clone(),
        schema: parts.schema.clone(),
        report: parts.report.clone(),
    };
    tensors.put_json("gramsvm", &header)
}

pub(super) fn read(tensors: &TensorReader<'_>, custom_kernel: Option<Kernel>) -> Result<Model, String> {
    let VersionHeader { version } = tensors.json("gramsvm")?;
    if version > VERSION {
        return Err(format!(
            "the model has format version {version}, which is newer than the {VERSION} that this gramsvm reads; \
             upgrade gramsvm"
        ));
    }
    let header: Header = tensors.json("gramsvm")?;
    let mut report = header.report;
    if version >= 2 {
        let numbers = tensors.get::<f64>("report.numbers")?;
        require_consistent(numbers.len() == 3, "report's numbers")?;
        report.kkt_gap = numbers[0];
        report.primal_objective = numbers[1];
        report.dual_objective = numbers[2];
    }
    let [requested_kernel, kernel] = choose_kernels(header.kernels, custom_kernel)?;
    let parts = ModelParts {
        params: Params { kernel: requested_kernel, ..header.params },
        kernel,
        n_features: header.n_features,
        has_implicit_width: header.has_implicit_width,
        zero_is_novel: header.zero_is_novel,
        target_scale: header.target_scale,
        scaler: read_scaler(tensors, header.n_features)?,
        schema: header.schema,
        classes: header.classes,
        support: tensors.get_usizes("support")?,
        n_support: header.n_support,
        vectors: Arc::new(tensors.samples("vectors", header.n_features)?),
        machines: read_machines(tensors)?,
        report,
    };
    Model::new(parts).map_err(damage::describe)
}

/// The caller must bring a kernel if, and only if, the file has none.
fn choose_kernels(stored: Option<[Kernel; 2]>, custom: Option<Kernel>) -> Result<[Kernel; 2], &'static str> {
    match (stored, custom) {
        (Some(kernels), None) => Ok(kernels),
        (Some(_), Some(_)) => Err("the model has a kernel of its own; open it with Model::load"),
        (None, Some(kernel @ Kernel::Custom(_))) => Ok([kernel.clone(), kernel]),
        (None, _) => {
            Err("the model has a custom kernel, which a file cannot hold; pass it to Model::load_with_kernel")
        }
    }
}

fn write_scaler<'a>(scaler: &'a Scaler, tensors: &mut TensorWriter<'a>) {
    let Scaler { feature_index, shifts, factors } = scaler;
    let features = (0..feature_index.len()).map(|position| feature_index.feature(position) as u32);
    tensors.put_each("scaler.features", features);
    tensors.put("scaler.shifts", shifts);
    tensors.put("scaler.factors", factors);
}

fn read_scaler(tensors: &TensorReader<'_>, n_features: usize) -> Result<Option<Scaler>, String> {
    if !tensors.has("scaler.features") {
        return Ok(None);
    }
    let features = tensors.get::<u32>("scaler.features")?;
    let shifts = tensors.get::<f64>("scaler.shifts")?;
    let factors = tensors.get::<f64>("scaler.factors")?;

    let are_ascending = features.is_sorted_by(|a, b| a < b);
    let are_in_range = features.last().is_none_or(|&last| (last as usize) < n_features);
    let are_finite = shifts.iter().chain(&factors).all(|value| value.is_finite());
    let are_complete = shifts.len() == features.len() && factors.len() == features.len();
    require_consistent(are_ascending && are_in_range && are_finite && are_complete, "scaler's arrays")?;

    let feature_index = if features.len() == n_features {
        FeatureIndex::All(n_features)
    } else {
        FeatureIndex::Only(features)
    };
    Ok(Some(Scaler { feature_index, shifts, factors }))
}

/// Each field has one array, in which the machines lie end to end.
fn write_machines(machines: &[Machine], tensors: &mut TensorWriter<'_>) {
    let each = || machines.iter();
    let at_bound = each().flat_map(|machine| &machine.at_bound);
    let sigmoids = each().filter_map(|machine| machine.sigmoid);
    tensors.put_each("machines.sizes", each().map(|machine| machine.vectors.len() as u64));
    tensors.put_each("machines.vectors", each().flat_map(|machine| &machine.vectors).copied());
    tensors.put_each("machines.coefficients", each().flat_map(|machine| &machine.coefficients).copied());
    tensors.put_each("machines.at_bound", at_bound.map(|&flag| u8::from(flag)));
    tensors.put_each("machines.intercepts", each().map(|machine| machine.intercept));
    tensors.put_each("machines.sigmoids", sigmoids.flat_map(|sigmoid| [sigmoid.slope, sigmoid.offset]));
    tensors.put_each("machines.iterations", each().map(|machine| machine.iterations));
    tensors.put_each("machines.dual_objectives", each().map(|machine| machine.dual_objective));
}

fn read_machines(tensors: &TensorReader<'_>) -> Result<Vec<Machine>, String> {
    let sizes = tensors.get_usizes("machines.sizes")?;
    let intercepts = tensors.get::<f64>("machines.intercepts")?;
    let sigmoids = tensors.get::<f64>("machines.sigmoids")?;
    let iterations = tensors.get::<u64>("machines.iterations")?;
    let dual_objectives = tensors.get::<f64>("machines.dual_objectives")?;
    let vectors = tensors.get::<u32>("machines.vectors")?;
    let coefficients = tensors.get::<f64>("machines.coefficients")?;
    let at_bound = tensors.get::<u8>("machines.at_bound")?;

    let n_machines = sizes.len();
    let n_terms = total_size(sizes.iter().copied());
    require_consistent([vectors.len(), coefficients.len(), at_bound.len()] == [n_terms; 3], "coefficients")?;
    let are_complete = [intercepts.len(), iterations.len(), dual_objectives.len()] == [n_machines; 3];
    let are_sigmoids_complete = sigmoids.is_empty() || sigmoids.len() == 2 * n_machines;
    require_consistent(are_complete && are_sigmoids_complete, "machines")?;

    let (sigmoids, _) = sigmoids.as_chunks();
    let mut machines = Vec::with_capacity(n_machines);
    let mut start = 0;
    for (index, size) in sizes.into_iter().enumerate() {
        let end = start + size;
        machines.push(Machine {
            vectors: vectors[start..end].to_vec(),
            coefficients: coefficients[start..end].to_vec(),
            at_bound: at_bound[start..end].iter().map(|&flag| flag != 0).collect(),
            intercept: intercepts[index],
            sigmoid: sigmoids.get(index).map(|&[slope, offset]| PlattScaling { slope, offset }),
            iterations: iterations[index],
            dual_objective: dual_objectives[index],
        });
        start = end;
    }
    Ok(machines)
}
