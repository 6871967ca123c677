//! Stands in for the GPU backend when the `gpu` feature is off.

use super::layout::DotProductKernel;
use super::{Adapter, Compute, Expansion, PreparedSamples, RowSubset, Usage};
use crate::error::{Error, Result};

pub(crate) type Kept = std::marker::PhantomData<Gpu>;

pub const TILE: usize = 1;

pub(crate) enum Gpu {}

pub fn adapters() -> Vec<Adapter> {
    Vec::new()
}

impl Gpu {
    pub fn open(_: &Compute, _: bool) -> Result<Self> {
        Err(Error::Device(
            "this build has no GPU backend; enable the gpu feature, or use the device cpu".into(),
        ))
    }

    pub fn is_open() -> bool {
        false
    }

    pub fn distrust(&self, _: String) -> String {
        match *self {}
    }

    pub fn describe(&self, _: &mut Usage) {
        match *self {}
    }

    pub fn block(
        &self,
        _: &DotProductKernel,
        _: RowSubset<'_>,
        _: RowSubset<'_>,
        _: &mut [f32],
        _: usize,
    ) -> Result<(), String> {
        match *self {}
    }

    pub fn product(
        &self,
        _: &DotProductKernel,
        _: RowSubset<'_>,
        _: (&PreparedSamples<'_>, &Expansion),
        _: &mut [f64],
    ) -> Result<(), String> {
        match *self {}
    }
}
