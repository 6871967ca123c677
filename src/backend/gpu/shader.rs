//! The shaders, and the host's view of what they read.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};

use crate::backend::dot_product::DotProductKernel;
use crate::kernel::Formula;

/// The rows of a task, and the columns of one of its tiles.
pub const TILE: usize = 64;

/// The formulas' numbers, as in `formula.wgsl`.
const POLYNOMIAL: u32 = 0;
const RBF: u32 = 1;
const SIGMOID: u32 = 2;

/// A shader's entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Stores the kernel values.
    Block,
    /// Sums them into up to four outputs, in registers.
    Product,
    /// Sums them into up to [`TILE`] outputs, through workgroup memory.
    WideProduct,
}

impl Stage {
    pub fn for_outputs(n_outputs: usize) -> Self {
        match n_outputs {
            0 => Self::Block,
            1..=4 => Self::Product,
            _ => Self::WideProduct,
        }
    }

    /// The name of the function, of its file and of its label on the GPU.
    pub fn name(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Product => "product",
            Self::WideProduct => "wide_product",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub stage: Stage,
    pub sparse: bool,
}

impl Shader {
    /// The WGSL.
    pub fn source(self) -> String {
        let tile = include_str!("../../../shaders/tile.wgsl");
        let formula = include_str!("../../../shaders/formula.wgsl");
        let dot_products = if self.sparse {
            include_str!("../../../shaders/sparse.wgsl")
        } else {
            include_str!("../../../shaders/dense.wgsl")
        };
        let entry_point = match self.stage {
            Stage::Block => include_str!("../../../shaders/block.wgsl"),
            Stage::Product => include_str!("../../../shaders/product.wgsl"),
            Stage::WideProduct => include_str!("../../../shaders/wide_product.wgsl"),
        };
        [tile, formula, dot_products, entry_point].concat()
    }
}

/// Each shader, compiled when it is first needed.
#[derive(Default)]
pub struct Pipelines(Mutex<HashMap<Shader, wgpu::ComputePipeline>>);

impl Pipelines {
    pub fn get(&self, device: &wgpu::Device, shader: Shader) -> wgpu::ComputePipeline {
        let mut pipelines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pipelines
            .entry(shader)
            .or_insert_with(|| compile(device, shader.stage.name(), shader.source()))
            .clone()
    }

    /// Puts other WGSL in a shader's place.
    #[cfg(test)]
    pub fn replace(&self, device: &wgpu::Device, shader: Shader, source: String) {
        self.0.lock().unwrap().insert(shader, compile(device, shader.stage.name(), source));
    }
}

fn compile(device: &wgpu::Device, name: &str, source: String) -> wgpu::ComputePipeline {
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
    pub fn new(kernel: &DotProductKernel) -> Self {
        let shared = Self {
            quads: kernel.n_features().div_ceil(4) as u32,
            gamma: kernel.formula.gamma() as f32,
            ..Self::zeroed()
        };
        match kernel.formula {
            Formula::Polynomial { degree, coef0, .. } => {
                Self { formula: POLYNOMIAL, degree, coef0: coef0 as f32, ..shared }
            }
            Formula::Rbf { .. } => Self { formula: RBF, ..shared },
            Formula::Sigmoid { coef0, .. } => Self { formula: SIGMOID, coef0: coef0 as f32, ..shared },
        }
    }

    pub fn with_nonce(self, nonce: u32) -> Self {
        Self { nonce, ..self }
    }
}

/// As in `tile.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WorkgroupTask {
    pub first_row: u32,
    pub rows: u32,
    pub first_column: u32,
    pub columns: u32,
    pub first_coefficient: u32,
    pub outputs: u32,
    pub first_result: u32,
    pub stride: u32,
}
