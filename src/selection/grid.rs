//! Every combination of some parameters' values.

use crate::data::{IntoSamples, Samples, Scaler, Scaling};
use crate::error::Result;
use crate::formulation::Task;
use crate::kernel::{Gamma, Kernel};
use crate::params::Params;

const DEFAULT_C: [f64; 4] = [0.1, 1.0, 10.0, 100.0];
const DEFAULT_NU: [f64; 4] = [0.05, 0.1, 0.25, 0.5];
/// These multiply the gamma that `scale` gives.
const DEFAULT_GAMMA_FACTORS: [f64; 6] = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0];

/// Values to try. An empty list keeps the base's value, and a list that a task or kernel has no use for is ignored.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each field is the parameter of that name")]
pub struct Grid {
    pub kernel: Vec<Kernel>,
    pub c: Vec<f64>,
    pub nu: Vec<f64>,
    pub epsilon: Vec<f64>,
    pub degree: Vec<u32>,
    pub gamma: Vec<Gamma>,
}

impl Grid {
    /// Fills the empty lists of `c`, `nu` and `gamma` with values that suit most data: C from 0.1 to 100, and
    /// gamma from a thirtieth to ten times what `scale` makes it on these samples. Polynomial and sigmoid
    /// kernels stop at that value itself, because above it they are slow to solve and seldom better.
    pub fn with_defaults<'a>(mut self, base: &Params, x: impl IntoSamples<'a>) -> Result<Self> {
        let samples = x.into_samples()?;
        let kernels = || self.kernel.iter().chain([&base.kernel]);
        if self.gamma.is_empty()
            && let Some(kernel) = kernels().find(|kernel| kernel.gamma().is_some())
        {
            let suits_large_gamma =
                !kernels().any(|kernel| matches!(kernel, Kernel::Polynomial { .. } | Kernel::Sigmoid { .. }));
            self.gamma = default_gammas(kernel, &samples, base.scale, suits_large_gamma)?;
        }
        if self.c.is_empty() {
            self.c = DEFAULT_C.to_vec();
        }
        if self.nu.is_empty() {
            self.nu = DEFAULT_NU.to_vec();
        }
        Ok(self)
    }

    /// The earlier name of [`Self::with_defaults`].
    #[deprecated = "use `with_defaults`"]
    pub fn or_usual<'a>(self, base: &Params, x: impl IntoSamples<'a>) -> Result<Self> {
        self.with_defaults(base, x)
    }

    /// The combinations, with the later fields changing fastest.
    pub fn candidates(&self, base: &Params) -> Vec<Params> {
        let all = vary(vec![base.clone()], &self.kernel, |params| Some(&mut params.kernel));
        let all = vary(all, &self.c, |params| params.task.has_c().then_some(&mut params.c));
        let all = vary(all, &self.nu, |params| params.task.has_nu().then_some(&mut params.nu));
        let all =
            vary(all, &self.epsilon, |params| (params.task == Task::Svr).then_some(&mut params.epsilon));
        let all = vary(all, &self.degree, |params| params.kernel.parameters().degree);
        vary(all, &self.gamma, |params| params.kernel.parameters().gamma)
    }
}

fn default_gammas(
    kernel: &Kernel,
    samples: &Samples<'_>,
    scaling: Scaling,
    suits_large_gamma: bool,
) -> Result<Vec<Gamma>> {
    let scaled = match Scaler::fit(scaling, samples, &vec![1.0; samples.n_rows()])? {
        Some(scaler) => scaler.apply(samples)?,
        None => samples.view(),
    };
    let Some(Gamma::Value(gamma)) = kernel.clone().with_gamma(Gamma::Scale).resolve(&scaled, None)?.gamma()
    else {
        return Ok(Vec::new());
    };
    // Two digits are plenty, and easy to type again.
    let rounded = |value: f64| Gamma::Value(format!("{value:.1e}").parse().unwrap_or(value));
    let factors = DEFAULT_GAMMA_FACTORS.into_iter().filter(|&factor| suits_large_gamma || factor <= 1.0);
    Ok(factors.map(|factor| rounded(factor * gamma)).collect())
}

/// Replaces each candidate that has the `field` by a copy for each of the values.
fn vary<T: Clone>(
    candidates: Vec<Params>,
    values: &[T],
    field: impl Fn(&mut Params) -> Option<&mut T>,
) -> Vec<Params> {
    let mut varied = Vec::new();
    for mut params in candidates {
        if values.is_empty() || field(&mut params).is_none() {
            varied.push(params);
            continue;
        }
        for value in values {
            if let Some(slot) = field(&mut params) {
                *slot = value.clone();
            }
            varied.push(params.clone());
        }
    }
    varied
}
