//! Stands in for the GPU backend when the `gpu` feature is off. No [`Gpu`] can exist, so nothing is ever cached.

use super::device::{Adapter, Candidate, Compute, Usage};
use super::dot_product::DotProductKernel;
use super::expansion::Part;
use super::prepared::RowSubset;
use super::spot_check::ProbedScan;
use crate::error::{Error, Result};
use crate::shards::{ActiveVariable, Update};

pub(crate) enum Gpu {}

pub(crate) struct GpuShard<'a>(&'a Gpu);

#[derive(Default)]
pub(crate) struct SampleCache {}

#[derive(Default)]
pub(crate) struct CoefficientCache {}

impl CoefficientCache {
    pub fn for_new_coefficients(&self) -> Self {
        Self {}
    }
}

pub(crate) type GpuSubset<'a> = RowSubset<'a>;

/// The adapters of this machine: none, because this build has no GPU backend.
pub fn adapters() -> Vec<Adapter> {
    Vec::new()
}

/// The shaders of an adapter: none, because this build has no GPU backend.
pub fn candidates(_: &Adapter, _: usize) -> Result<Vec<Candidate>> {
    Ok(Vec::new())
}

impl SampleCache {
    pub fn with<'a>(&self, subset: RowSubset<'a>) -> GpuSubset<'a> {
        subset
    }
}

impl Gpu {
    pub fn open(_: &str, _: &Compute) -> Result<Vec<Self>> {
        Err(Error::Device(
            "this build has no GPU backend; enable the gpu feature, or use the device cpu".into(),
        ))
    }

    pub fn expect_work(&mut self, _: f64) {
        match *self {}
    }

    pub fn outruns_cpu(&self, _: usize) -> bool {
        match *self {}
    }

    pub fn repays_float64(&self, _: &DotProductKernel, _: RowSubset<'_>, _: usize) -> bool {
        match *self {}
    }

    pub fn float64_product(
        &self,
        _: &DotProductKernel,
        _: GpuSubset<'_>,
        _: RowSubset<'_>,
        _: &[f64],
        _: &mut [f64],
    ) -> Result<(), String> {
        match *self {}
    }

    pub fn adapter(&self) -> &Adapter {
        match *self {}
    }

    pub fn is_open() -> bool {
        false
    }

    pub fn distrust(&self, _: String) -> String {
        match *self {}
    }

    pub fn has_failed(&self) -> bool {
        match *self {}
    }

    pub fn load_shard(
        &self,
        _: &DotProductKernel,
        _: GpuSubset<'_>,
        _: &[ActiveVariable],
    ) -> Result<GpuShard<'_>, String> {
        Ok(GpuShard(self))
    }

    pub fn usage(&self) -> Usage {
        match *self {}
    }

    pub fn retry(&self, _: impl FnMut() -> Result<(), String>) -> Result<(), String> {
        match *self {}
    }

    pub fn block(
        &self,
        _: &DotProductKernel,
        _: GpuSubset<'_>,
        _: RowSubset<'_>,
        _: &mut [f32],
        _: usize,
    ) -> Result<(), String> {
        match *self {}
    }

    pub fn product(
        &self,
        _: &DotProductKernel,
        _: GpuSubset<'_>,
        _: RowSubset<'_>,
        _: &Part,
        _: Option<&CoefficientCache>,
        _: &mut [f64],
    ) -> Result<(), String> {
        match *self {}
    }
}

impl GpuShard<'_> {
    pub fn submit(
        &mut self,
        _: &DotProductKernel,
        _: RowSubset<'_>,
        _: &Update,
        _: usize,
    ) -> Result<u64, String> {
        match *self.0 {}
    }

    pub fn is_ready(&self) -> bool {
        match *self.0 {}
    }

    pub fn wait(&mut self) -> Result<ProbedScan, String> {
        match *self.0 {}
    }

    pub fn collect(self) -> Result<(Vec<ProbedScan>, Vec<f64>), String> {
        match *self.0 {}
    }
}
