//! The model file: safetensors, with a JSON header. `docs/formats.md` describes it.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::tensors::{Contents, Tensors};
use super::{libsvm_model, write_atomically};
use crate::data::{FeatureIndex, Scaler, Schema, TargetScale};
use crate::error::{Error, Result};
use crate::kernel::{Gamma, Kernel};
use crate::model::{Classes, Machine, Model, PlattScaling, Report};
use crate::params::Params;

/// Version 1 lacks `Classes::weighs_probabilities` and the array `report.numbers`.
const VERSION: u32 = 2;
/// The largest model file that is read.
pub const MAX_MODEL_BYTES: u64 = 16 << 30;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// With the default kernel, because a custom one cannot be written.
    params: Params,
    /// As it was asked for, and with gamma as a number. A custom kernel is null.
    kernels: Option<[Kernel; 2]>,
    n_features: usize,
    is_open_ended: bool,
    #[serde(default)]
    zero_is_novel: bool,
    target_scale: Option<TargetScale>,
    n_support: Vec<usize>,
    classes: Option<Classes>,
    schema: Option<Schema>,
    report: Report,
}

impl Model {
    /// Writes the model to a file, which holds all that prediction needs. An old file is replaced whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        write_atomically(path, |file| file.write_all(&bytes).map_err(Error::io(path)))
    }

    /// Reads a model file, gramsvm's or LIBSVM's. Convert the result with `try_into` for a [`Classifier`](crate::Classifier),
    /// [`Regressor`](crate::Regressor) or [`Detector`](crate::Detector).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::open(path.as_ref(), None)
    }

    /// Reads a model that was fitted with a [`Kernel::Custom`], which a file cannot hold.
    pub fn load_with_kernel(path: impl AsRef<Path>, kernel: Kernel) -> Result<Self> {
        Self::open(path.as_ref(), Some(kernel))
    }

    /// The contents of the model's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut contents = Contents::default();
        self.write(&mut contents)?;
        contents.into_bytes()
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes, None).map_err(|cause| Error::format(Path::new("the model"), None, cause))
    }

    fn open(path: &Path, custom: Option<Kernel>) -> Result<Self> {
        decode(&read_whole(path)?, custom).map_err(|cause| Error::format(path, None, cause))
    }

    pub(super) fn write<'a>(&'a self, contents: &mut Contents<'a>) -> Result<()> {
        let machines = || self.machines.iter();
        contents.put("support", self.support.iter().map(|&row| row as u64).collect::<Vec<_>>());
        contents.put_samples("vectors", &self.vectors);
        contents.put(
            "machines.sizes",
            machines().map(|machine| machine.vectors.len() as u64).collect::<Vec<_>>(),
        );
        contents.put(
            "machines.vectors",
            machines().flat_map(|machine| &machine.vectors).copied().collect::<Vec<_>>(),
        );
        contents.put(
            "machines.coefficients",
            machines().flat_map(|machine| &machine.coefficients).copied().collect::<Vec<_>>(),
        );
        contents.put(
            "machines.at_bound",
            machines()
                .flat_map(|machine| &machine.at_bound)
                .map(|&bound| u8::from(bound))
                .collect::<Vec<_>>(),
        );
        contents.put("machines.intercepts", self.intercept().to_vec());
        contents.put(
            "machines.sigmoids",
            machines()
                .filter_map(|machine| machine.sigmoid)
                .flat_map(|s| [s.slope, s.offset])
                .collect::<Vec<_>>(),
        );
        contents.put("machines.iterations", machines().map(|machine| machine.iterations).collect::<Vec<_>>());
        contents.put(
            "machines.dual_objectives",
            machines().map(|machine| machine.dual_objective).collect::<Vec<_>>(),
        );
        // The header's JSON has no way to write these where they are not finite.
        let Report { kkt_gap, primal_objective, dual_objective, .. } = self.report;
        contents.put("report.numbers", vec![kkt_gap, primal_objective, dual_objective]);
        if let Some(Scaler { feature_index, shifts, factors }) = &self.scaler {
            contents.put(
                "scaler.features",
                (0..feature_index.len()).map(|at| feature_index.feature(at) as u32).collect::<Vec<_>>(),
            );
            contents.put("scaler.shifts", &shifts[..]);
            contents.put("scaler.factors", &factors[..]);
        }
        contents.put_json(
            "gramsvm",
            &Header {
                version: VERSION,
                params: Params { kernel: Kernel::default(), ..self.params.clone() },
                kernels: (!matches!(self.kernel, Kernel::Custom(_)))
                    .then(|| [self.params.kernel.clone(), self.kernel.clone()]),
                n_features: self.n_features,
                is_open_ended: self.is_open_ended,
                zero_is_novel: self.zero_is_novel,
                target_scale: self.target_scale,
                n_support: self.n_support.clone(),
                classes: self.classes.clone(),
                schema: self.schema.clone(),
                report: self.report.clone(),
            },
        )
    }
}

pub(super) fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (std::fs::File::open(path).map_err(Error::io(path))?, Vec::new());
    if file.metadata().map_err(Error::io(path))?.len() > MAX_MODEL_BYTES {
        return Err(Error::format(
            path,
            None,
            format!("the file is larger than the limit of {} GiB for a model", MAX_MODEL_BYTES >> 30),
        ));
    }
    file.take(MAX_MODEL_BYTES).read_to_end(&mut bytes).map_err(Error::io(path))?;
    Ok(bytes)
}

pub(super) fn decode(bytes: &[u8], custom: Option<Kernel>) -> Result<Model, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    if libsvm_model::is_likely(bytes) {
        return libsvm_model::decode(bytes).map(|file| file.model);
    }
    let tensors = Tensors::new(bytes)?;
    let Versioned { version } = tensors.json("gramsvm")?;
    if version > VERSION {
        return Err(format!(
            "the model has format version {version}, which is newer than the {VERSION} that this gramsvm reads; upgrade gramsvm"
        ));
    }
    let Header {
        params,
        kernels,
        n_features,
        is_open_ended,
        zero_is_novel,
        target_scale,
        n_support,
        classes,
        schema,
        mut report,
        ..
    } = tensors.json("gramsvm")?;
    if version >= 2 {
        let numbers = tensors.get::<f64>("report.numbers")?;
        intact(numbers.len() == 3, "report's numbers")?;
        report.kkt_gap = numbers[0];
        report.primal_objective = numbers[1];
        report.dual_objective = numbers[2];
    }
    let [asked, kernel] =
        match (kernels, custom) {
            (Some(kernels), None) => kernels,
            (None, Some(kernel @ Kernel::Custom(_))) => [kernel.clone(), kernel],
            (None, _) => return Err(
                "the model has a custom kernel, which a file cannot hold; pass it to Model::load_with_kernel"
                    .into(),
            ),
            (Some(_), Some(_)) => {
                return Err("the model has a kernel of its own; open it with Model::load".into());
            }
        };
    let model = Model {
        params: Params { kernel: asked, ..params },
        kernel,
        n_features,
        is_open_ended,
        zero_is_novel,
        target_scale,
        scaler: tensors.has("scaler.features").then(|| scaler(&tensors, n_features)).transpose()?,
        schema,
        classes,
        support: tensors.get::<u64>("support")?.into_iter().map(|row| row as usize).collect(),
        n_support,
        vectors: Arc::new(tensors.samples("vectors", n_features)?),
        machines: machines(&tensors)?,
        report,
        scorer: OnceLock::new(),
    };
    check(&model).map(|()| model)
}

pub(super) fn intact(holds: bool, what: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("the model file is damaged: its {what} do not fit together")) }
}

fn scaler(tensors: &Tensors<'_>, n_features: usize) -> Result<Scaler, String> {
    let (features, shifts, factors) = (
        tensors.get::<u32>("scaler.features")?,
        tensors.get::<f64>("scaler.shifts")?,
        tensors.get::<f64>("scaler.factors")?,
    );
    let in_range = features.is_sorted_by(|a, b| a < b)
        && features.last().is_none_or(|&last| (last as usize) < n_features);
    let are_finite = shifts.iter().chain(&factors).all(|value: &f64| value.is_finite());
    intact(
        in_range && are_finite && features.len() == shifts.len() && features.len() == factors.len(),
        "scaler's arrays",
    )?;
    Ok(Scaler {
        feature_index: if features.len() == n_features {
            FeatureIndex::All(n_features)
        } else {
            FeatureIndex::Only(features)
        },
        shifts,
        factors,
    })
}

fn machines(tensors: &Tensors<'_>) -> Result<Vec<Machine>, String> {
    let (sizes, intercepts, sigmoids) = (
        tensors.get::<u64>("machines.sizes")?,
        tensors.get("machines.intercepts")?,
        tensors.get("machines.sigmoids")?,
    );
    let (iterations, objectives) =
        (tensors.get("machines.iterations")?, tensors.get("machines.dual_objectives")?);
    let (vectors, coefficients) =
        (tensors.get::<u32>("machines.vectors")?, tensors.get::<f64>("machines.coefficients")?);
    let (at_bound, total) = (
        tensors.get::<u8>("machines.at_bound")?,
        sizes.iter().fold(0usize, |total, &size| total.saturating_add(size as usize)),
    );
    intact([vectors.len(), coefficients.len(), at_bound.len()] == [total; 3], "coefficients")?;
    let are_all_there = [intercepts.len(), iterations.len(), objectives.len()] == [sizes.len(); 3];
    intact(are_all_there && [0, 2 * sizes.len()].contains(&sigmoids.len()), "machines")?;
    let mut end = 0;
    let machine = |(at, &size): (usize, &u64)| {
        let span = end..end + size as usize;
        end = span.end;
        Machine {
            vectors: vectors[span.clone()].to_vec(),
            coefficients: coefficients[span.clone()].to_vec(),
            at_bound: at_bound[span].iter().map(|&bound| bound != 0).collect(),
            intercept: intercepts[at],
            sigmoid: sigmoids.as_chunks().0.get(at).map(|&[slope, offset]| PlattScaling { slope, offset }),
            iterations: iterations[at],
            dual_objective: objectives[at],
        }
    };
    Ok(sizes.iter().enumerate().map(machine).collect())
}

/// Checks all that prediction takes for granted.
pub(super) fn check(model: &Model) -> Result<(), String> {
    let Model { params, kernel, classes, support, n_support, machines, .. } = model;
    intact(
        params.check().and(kernel.check()).is_ok() && matches!(kernel.gamma(), None | Some(Gamma::Value(_))),
        "parameters",
    )?;
    let are_classes_sound = classes.as_ref().is_none_or(
        |Classes { labels, factors, has_weight, by_pairs, precedence, .. }| {
            let mut ordered = precedence.clone();
            ordered.sort_unstable();
            let are_sorted =
                labels.is_sorted_by(|a, b| a < b) && (2..=crate::train::MAX_CLASSES).contains(&labels.len());
            are_sorted
                && ordered.into_iter().eq(0..labels.len())
                && [factors.len(), has_weight.len()] == [labels.len(); 2]
                && has_weight.contains(&true)
                && (*by_pairs || labels.len() > 2)
        },
    );
    intact(are_classes_sound && classes.is_some() == params.task.is_classification(), "classes")?;
    intact(machines.len() == classes.as_ref().map_or(1, Classes::n_machines), "machines and classes")?;
    let are_counted = n_support.len() == model.labels().len().max(1)
        && n_support.iter().fold(0usize, |total, &count| total.saturating_add(count)) == support.len();
    let are_there = match kernel {
        Kernel::Precomputed => {
            support.iter().all(|&row| row < model.n_features) && model.vectors.n_rows() == 0
        }
        _ => model.vectors.n_rows() == support.len(),
    };
    let are_in_range =
        machines.iter().flat_map(|machine| &machine.vectors).all(|&at| (at as usize) < support.len());
    intact(are_counted && are_there && are_in_range && model.n_features > 0, "support vectors")
}
