//! Flags that several subcommands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gramsvm::io::{Dataset, Reader};
use gramsvm::{
    ClassWeight, Compute, Device, Gamma, Kernel, Label, Model, MultiClass, Params, Scaling, Solver, Task,
};

/// Lists a choice's names in the help, and parses them with the library.
pub fn one_of<T: FromStr<Err = gramsvm::Error> + Clone + Send + Sync + 'static>(
    names: &'static [&str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn megabytes(text: &str) -> Result<u64> {
    let size: f64 = text.parse()?;
    anyhow::ensure!(size >= 0.0, "a size cannot be negative");
    Ok((size * f64::from(1 << 20)) as u64)
}

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct Hardware {
    /// Where kernel values are computed; auto takes a GPU only for large jobs
    #[arg(long, default_value_t, value_parser = one_of::<Device>(Device::NAMES))]
    device: Device,
    /// Use the adapter whose name contains this (see `gramsvm devices`)
    #[arg(long, value_name = "NAME")]
    adapter: Option<String>,
    /// The most GPU memory to hold [default: 4096]
    #[arg(long, value_name = "MB", value_parser = megabytes)]
    device_memory: Option<u64>,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl Hardware {
    pub fn compute(&self) -> Compute {
        Compute {
            device: self.device,
            adapter: self.adapter.clone(),
            threads: self.threads,
            device_memory_bytes: self.device_memory,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Kernel", allow_negative_numbers = true)]
pub struct KernelFlags {
    /// The similarity between samples
    #[arg(long, default_value = "rbf", value_parser = PossibleValuesParser::new(Kernel::NAMES))]
    pub kernel: String,
    /// The kernel's scale: a number, scale or auto
    #[arg(long, default_value_t)]
    pub gamma: Gamma,
    /// The degree of poly
    #[arg(long, default_value_t = 3)]
    pub degree: u32,
    /// The constant term of poly and sigmoid
    #[arg(long, default_value_t = 0.0)]
    pub coef0: f64,
}

impl KernelFlags {
    pub fn kernel(&self) -> Result<Kernel> {
        Ok(Kernel::named(&self.kernel, self.gamma, self.degree, self.coef0)?)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// What to learn [default: svc]
    #[arg(long, value_parser = one_of::<Task>(Task::NAMES))]
    task: Option<Task>,
    /// The penalty on errors; inf asks for a hard margin
    #[arg(short, long, default_value_t = Params::default().c)]
    c: f64,
    /// For nu-svc, nu-svr and one-class: the most errors and the fewest support vectors, as a share
    #[arg(long, default_value_t = Params::default().nu)]
    nu: f64,
    /// For svr: errors up to this size cost nothing
    #[arg(long, default_value_t = Params::default().epsilon)]
    epsilon: f64,
    /// How features are scaled; the model keeps the scaler [default: standard]
    #[arg(long, value_parser = one_of::<Scaling>(Scaling::NAMES))]
    scale: Option<Scaling>,
    /// How more than two classes are told apart
    #[arg(long, default_value_t, value_parser = one_of::<MultiClass>(MultiClass::NAMES))]
    multi_class: MultiClass,
    /// A factor on C for each class: balanced, or LABEL=WEIGHT,LABEL=WEIGHT
    #[arg(long, value_name = "WEIGHTS", value_parser = class_weight, allow_hyphen_values = true)]
    class_weight: Option<ClassWeight>,
    /// A file with a weight for each training row, one a line
    #[arg(long, value_name = "FILE", visible_alias = "sample-weight")]
    weights: Option<PathBuf>,
    /// Learn probabilities too, and predict the most probable class
    #[arg(long)]
    probability: bool,
    /// Seeds every random choice
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    solver: SolverFlags,
    #[command(flatten)]
    hardware: Hardware,
}

#[derive(Args)]
#[command(next_help_heading = "Solver")]
struct SolverFlags {
    /// The KKT gap to reach, in float64
    #[arg(long, default_value_t = Params::default().tol)]
    tol: f64,
    /// The method for the dual QP
    #[arg(long, default_value_t, value_parser = one_of::<Solver>(Solver::NAMES))]
    solver: Solver,
    /// Stop each machine after this many steps
    #[arg(long, value_name = "N")]
    max_iterations: Option<u64>,
    /// Stop after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| anyhow::Ok(Duration::try_from_secs_f64(text.parse()?)?))]
    time_limit: Option<Duration>,
    /// The most memory for cached kernel values
    #[arg(long, value_name = "MB", default_value = "200", value_parser = megabytes)]
    cache_size: u64,
}

fn class_weight(text: &str) -> Result<ClassWeight> {
    let entry = |entry: &str| {
        let (label, weight) =
            entry.rsplit_once('=').context("write balanced, or LABEL=WEIGHT,LABEL=WEIGHT")?;
        Ok((Label::parse(label.trim()), weight.trim().parse()?))
    };
    Ok(if text == "balanced" {
        ClassWeight::Balanced
    } else {
        ClassWeight::Given(text.split(',').map(entry).collect::<Result<_>>()?)
    })
}

/// All that a fit needs.
pub struct Training {
    pub params: Params,
    pub data: Dataset,
    pub weights: Option<Vec<f64>>,
}

impl ModelFlags {
    /// Checks the flags, and only then reads the files.
    pub fn load(&self, path: &Path) -> Result<Training> {
        let mut params = Params::default();
        params.task = self.task.unwrap_or_default();
        params.kernel = self.kernel.kernel()?;
        let precomputed = matches!(params.kernel, Kernel::Precomputed);
        params.scale = self.scale.unwrap_or(if precomputed { Scaling::None } else { Scaling::Standard });
        (params.c, params.nu, params.epsilon) = (self.c, self.nu, self.epsilon);
        (params.multi_class, params.class_weight) =
            (self.multi_class, self.class_weight.clone().unwrap_or_default());
        (params.probability, params.seed) = (self.probability, self.seed);
        let SolverFlags { tol, solver, max_iterations, time_limit, cache_size } = self.solver;
        (params.tol, params.solver, params.max_iterations, params.time_limit) =
            (tol, solver, max_iterations, time_limit);
        (params.cache_bytes, params.compute) = (cache_size as usize, self.hardware.compute());
        params.check()?;
        let data = Reader::new().precomputed(precomputed).read(path)?;
        Ok(Training {
            params,
            data,
            weights: self.weights.as_ref().map(gramsvm::io::read_weights).transpose()?,
        })
    }

    pub fn weights_file(&self) -> Option<&PathBuf> {
        self.weights.as_ref()
    }
}

/// A model, and data to give it.
#[derive(Args)]
pub struct ModelAndData {
    /// A model file
    pub model: PathBuf,
    /// A data file, gzipped or not; - is standard input
    pub data: PathBuf,
    #[command(flatten)]
    hardware: Hardware,
}

impl ModelAndData {
    pub fn load(&self) -> Result<(Model, Dataset)> {
        let mut model = Model::load(&self.model)?;
        model.set_compute(self.hardware.compute());
        let data = Reader::for_model(&model).read(&self.data)?;
        Ok((model, data))
    }
}
