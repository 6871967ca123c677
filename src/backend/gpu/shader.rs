//! The shaders, and the host's view of what they read.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};

use crate::backend::layout::{DotProductKernel, Layout};
use crate::kernel::Formula;

/// The rows of a task, and the columns of one of its tiles.
pub const TILE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Block,
    Product,
    WideProduct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub stage: Stage,
    pub sparse: bool,
}

impl Shader {
    pub fn new(stage: Stage, space: &DotProductKernel) -> Self {
        Self { stage, sparse: matches!(space.layout, Layout::Sparse { .. }) }
    }

    /// The entry point's name, and the WGSL.
    pub fn source(self) -> (&'static str, String) {
        let (name, entry) = match self.stage {
            Stage::Block => ("block", include_str!("../../../shaders/block.wgsl")),
            Stage::Product => ("product", include_str!("../../../shaders/product.wgsl")),
            Stage::WideProduct => ("wide_product", include_str!("../../../shaders/wide_product.wgsl")),
        };
        let dots = if self.sparse {
            include_str!("../../../shaders/sparse.wgsl")
        } else {
            include_str!("../../../shaders/dense.wgsl")
        };
        (
            name,
            [
                include_str!("../../../shaders/tile.wgsl"),
                include_str!("../../../shaders/formula.wgsl"),
                dots,
                entry,
            ]
            .concat(),
        )
    }
}

/// Each shader, compiled when it is first needed.
#[derive(Default)]
pub struct Pipelines(Mutex<HashMap<Shader, wgpu::ComputePipeline>>);

impl Pipelines {
    pub fn get(&self, device: &wgpu::Device, shader: Shader) -> wgpu::ComputePipeline {
        let mut pipelines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pipelines.entry(shader).or_insert_with(|| compile(device, shader.source())).clone()
    }

    /// Puts other WGSL in a shader's place.
    #[cfg(test)]
    pub fn replace(&self, device: &wgpu::Device, shader: Shader, source: String) {
        self.0.lock().unwrap().insert(shader, compile(device, (shader.source().0, source)));
    }
}

fn compile(device: &wgpu::Device, (name, source): (&str, String)) -> wgpu::ComputePipeline {
    let source = wgpu::ShaderSource::Wgsl(source.into());
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(name),
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(name), source }),
        entry_point: Some(name),
        // The shaders write workgroup memory before they read it.
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    })
}

/// As in `tile.wgsl`.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    formula: u32,
    degree: u32,
    quads: u32,
    gamma: f32,
    coef0: f32,
    nonce: u32,
    padding: [u32; 2],
}

impl Settings {
    pub fn new(space: &DotProductKernel) -> Self {
        let (formula, gamma, degree, coef0) = match space.formula {
            Formula::Polynomial { gamma, degree, coef0 } => (0, gamma, degree, coef0),
            Formula::Rbf { gamma } => (1, gamma, 0, 0.0),
            Formula::Sigmoid { gamma, coef0 } => (2, gamma, 0, coef0),
        };
        Self {
            formula,
            degree,
            quads: space.centre.len().div_ceil(4) as u32,
            gamma: gamma as f32,
            coef0: coef0 as f32,
            nonce: 0,
            padding: [0; 2],
        }
    }

    pub fn with_nonce(self, nonce: u32) -> Self {
        Self { nonce, ..self }
    }
}

/// As in `tile.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Task {
    pub first_row: u32,
    pub rows: u32,
    pub first_column: u32,
    pub columns: u32,
    pub first_coefficient: u32,
    pub outputs: u32,
    pub first_result: u32,
    pub stride: u32,
}
