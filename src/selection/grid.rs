//! Every combination of some parameters' values.

use crate::data::{IntoSamples, Scaler};
use crate::error::Result;
use crate::formulation::Task;
use crate::kernel::{Gamma, Kernel};
use crate::params::Params;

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
        if self.gamma.is_empty()
            && self.kernel.iter().chain([&base.kernel]).any(|kernel| kernel.gamma().is_some())
        {
            let scaled = Scaler::fit(base.scale, &samples, &vec![1.0; samples.n_rows()])?
                .map(|scaler| scaler.apply(&samples))
                .transpose()?;
            if let Some(Gamma::Value(gamma)) =
                Kernel::default().resolve(scaled.as_ref().unwrap_or(&samples), None)?.gamma()
            {
                // Two digits are plenty, and easy to type again.
                let rounded = |value: f64| Gamma::Value(format!("{value:.1e}").parse().unwrap_or(value));
                let most = if self
                    .kernel
                    .iter()
                    .chain([&base.kernel])
                    .all(|kernel| matches!(kernel, Kernel::Rbf { .. } | Kernel::Linear))
                {
                    6
                } else {
                    4
                };
                self.gamma = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0]
                    .iter()
                    .take(most)
                    .map(|factor| rounded(factor * gamma))
                    .collect();
            }
        }
        let or = |given: Vec<f64>, usual: [f64; 4]| if given.is_empty() { usual.to_vec() } else { given };
        Ok(Self { c: or(self.c, [0.1, 1.0, 10.0, 100.0]), nu: or(self.nu, [0.05, 0.1, 0.25, 0.5]), ..self })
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
        let all = vary(all, &self.degree, |params| {
            if let Kernel::Polynomial { degree, .. } = &mut params.kernel { Some(degree) } else { None }
        });
        vary(all, &self.gamma, |params| params.kernel.gamma_mut())
    }
}

fn vary<T: Clone>(
    all: Vec<Params>,
    values: &[T],
    field: impl Fn(&mut Params) -> Option<&mut T>,
) -> Vec<Params> {
    let with = |params: &Params, value: &T| {
        let mut params = params.clone();
        *field(&mut params)? = value.clone();
        Some(params)
    };
    let variants = |params: Params| {
        Some(values.iter().filter_map(|value| with(&params, value)).collect::<Vec<_>>())
            .filter(|all| !all.is_empty())
            .unwrap_or(vec![params])
    };
    all.into_iter().flat_map(variants).collect()
}
