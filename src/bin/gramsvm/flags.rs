//! Flags that several subcommands share.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use gramsvm::{
    ClassWeight, Compute, Device, Gamma, Grid, Kernel, Label, MultiClass, Params, Scaling, Solver, Task,
};

pub const NO_LISTS: &str = "only gramsvm tune takes a list of values; write decimals with a point";

/// Lists a choice's names in the help, and parses them with the library.
pub fn one_of<T: FromStr<Err = gramsvm::Error> + Clone + Send + Sync + 'static>(
    names: &'static [&str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub fn megabytes(text: &str) -> Result<u64> {
    let size: f64 = text.parse()?;
    ensure!(size >= 0.0, "a size cannot be negative");
    Ok((size * f64::from(1 << 20)) as u64)
}

/// Parses a whole number in this range. Scripts often write one as a float, such as `2.0`.
pub fn whole_number(range: RangeInclusive<i32>) -> impl TypedValueParser<Value = i32> {
    move |text: &str| -> Result<i32> {
        let number: f64 = text.parse()?;
        ensure!(f64::from(number as i32) == number, "it must be a whole number");
        ensure!(number as i32 >= *range.start(), "it must be at least {}", range.start());
        ensure!(number as i32 <= *range.end(), "it must be at most {}", range.end());
        Ok(number as i32)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct Hardware {
    /// Where kernel values are computed; auto follows GRAMSVM_DEVICE, or else takes a GPU only for large jobs
    #[arg(long, default_value_t, value_parser = one_of::<Device>(Device::NAMES))]
    device: Device,
    /// The GPUs to use: an index from `gramsvm devices`, part of a name, a list such as 0,1, or all [default: GRAMSVM_ADAPTER]
    #[arg(long, value_name = "WHICH")]
    adapter: Option<String>,
    /// The most memory to hold on each GPU [default: most of the card's]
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
    #[arg(long, default_value = "rbf", value_delimiter = ',', value_parser = PossibleValuesParser::new(Kernel::NAMES))]
    kernel: Vec<String>,
    /// The kernel's scale: a number, scale or auto [default: scale]
    #[arg(long, value_delimiter = ',')]
    gamma: Vec<Gamma>,
    /// The degree of poly
    #[arg(long, default_value = "3", value_delimiter = ',', value_parser = whole_number(0..=i32::MAX).map(i32::unsigned_abs))]
    degree: Vec<u32>,
    /// The constant term of poly and sigmoid
    #[arg(long, default_value_t = 0.0, allow_hyphen_values = true)]
    coef0: f64,
}

impl KernelFlags {
    /// Each kernel that is named, with the first of each parameter's values.
    fn all(&self) -> Result<Vec<Kernel>> {
        let gamma = self.gamma.first().copied().unwrap_or_default();
        self.kernel.iter().map(|name| Ok(Kernel::named(name, gamma, self.degree[0], self.coef0)?)).collect()
    }

    pub fn single(&self) -> Result<Kernel> {
        ensure!(self.kernel.len().max(self.gamma.len()).max(self.degree.len()) == 1, NO_LISTS);
        Ok(self.all()?.remove(0))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// What to learn [default: svc, or svr for a continuous target]
    #[arg(long, value_parser = one_of::<Task>(Task::NAMES))]
    pub task: Option<Task>,
    /// The penalty on errors; inf asks for a hard margin [default: 1]
    #[arg(short, long, short_alias = 'C', value_delimiter = ',')]
    c: Vec<f64>,
    /// For ridge: the ridge, which is 1 / C [default: 1]
    #[arg(long, value_delimiter = ',', conflicts_with = "c")]
    alpha: Vec<f64>,
    /// For nu-svc, nu-svr and one-class: the most errors and the fewest support vectors, as a share [default: 0.5]
    #[arg(long, value_delimiter = ',')]
    nu: Vec<f64>,
    /// For svr: errors up to this size, in the scaled target, cost nothing [default: 0.1]
    #[arg(long, value_delimiter = ',')]
    epsilon: Vec<f64>,
    /// How features, and a regression's target, are scaled; the model keeps the scaler [default: standard, but none for chi2, cosine, intersection, tanimoto and precomputed]
    #[arg(long, value_parser = one_of::<Scaling>(Scaling::NAMES))]
    scale: Option<Scaling>,
    /// How more than two classes are told apart
    #[arg(long, default_value_t, value_parser = one_of::<MultiClass>(MultiClass::NAMES))]
    multi_class: MultiClass,
    /// A factor on C for each class: balanced, or LABEL=WEIGHT,LABEL=WEIGHT
    #[arg(long, value_name = "WEIGHTS", value_parser = class_weight, allow_hyphen_values = true)]
    class_weight: Option<ClassWeight>,
    /// Approximate the kernel by this many landmarks, for data too large for an exact fit
    #[arg(long, value_name = "N")]
    n_landmarks: Option<usize>,
    /// Learn probabilities too, and predict the class with the highest class weight times probability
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
    /// The KKT gap to reach, in float64, or in ridge the relative residual [default: 0.001, or in ridge 1e-5]
    #[arg(long)]
    tol: Option<f64>,
    /// The method for the dual QP
    #[arg(long, default_value_t, value_parser = one_of::<Solver>(Solver::NAMES))]
    solver: Solver,
    /// Stop each machine after this many steps
    #[arg(long, value_name = "N")]
    max_iterations: Option<u64>,
    /// Stop after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| anyhow::Ok(Duration::try_from_secs_f64(text.parse()?)?))]
    time_limit: Option<Duration>,
    /// The most memory for cached kernel values [default: up to an eighth of the memory]
    #[arg(long, value_name = "MB", value_parser = megabytes)]
    cache_size: Option<u64>,
}

/// The labels stay as they were typed until the data's classes are known.
fn class_weight(text: &str) -> Result<ClassWeight> {
    let entry = |entry: &str| {
        let (label, weight) =
            entry.rsplit_once('=').context("write balanced, or LABEL=WEIGHT,LABEL=WEIGHT")?;
        Ok((Label::Text(label.trim().to_owned()), weight.trim().parse()?))
    };
    Ok(if text == "balanced" {
        ClassWeight::Balanced
    } else {
        ClassWeight::Given(text.split(',').map(entry).collect::<Result<_>>()?)
    })
}

impl ModelFlags {
    /// The parameters, with the first of each flag's values, and then all those values.
    pub fn params(&self) -> Result<(Params, Grid)> {
        let grid = self.grid()?;
        let mut params = Params::default();
        params.task = self.task.unwrap_or_default();
        params.kernel = grid.kernel[0].clone();
        params.c = grid.c.first().copied().unwrap_or(params.c);
        params.nu = grid.nu.first().copied().unwrap_or(params.nu);
        params.epsilon = grid.epsilon.first().copied().unwrap_or(params.epsilon);
        let suits_scaling = grid.kernel.iter().all(Kernel::suits_scaling);
        params.scale = self.scale.unwrap_or(if suits_scaling { Scaling::Standard } else { Scaling::None });
        params.multi_class = self.multi_class;
        params.class_weight = self.class_weight.clone().unwrap_or_default();
        params.probability = self.probability;
        params.seed = self.seed;
        params.n_landmarks = self.n_landmarks;
        params.tol = self.solver.tol.unwrap_or(params.task.default_tol());
        params.solver = self.solver.solver;
        params.max_iterations = self.solver.max_iterations;
        params.time_limit = self.solver.time_limit;
        params.cache_bytes = self.solver.cache_size.map(|bytes| bytes as usize);
        params.compute = self.hardware.compute();
        params.check()?;
        Ok((params, grid))
    }

    fn grid(&self) -> Result<Grid> {
        ensure!(self.alpha.is_empty() || self.task == Some(Task::Ridge), "--alpha is for --task ridge");
        ensure!(
            self.alpha.iter().all(|alpha| alpha.is_normal() && *alpha > 0.0),
            "--alpha must be positive and finite"
        );
        Ok(Grid {
            kernel: self.kernel.all()?,
            c: self.c.iter().copied().chain(self.alpha.iter().map(|alpha| alpha.recip())).collect(),
            nu: self.nu.clone(),
            epsilon: self.epsilon.clone(),
            degree: self.kernel.degree.clone(),
            gamma: self.kernel.gamma.clone(),
        })
    }
}
