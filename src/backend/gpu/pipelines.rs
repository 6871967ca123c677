//! Compiles each shader once for a device.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::memory::{Buffer, lock};
use super::shader::Shader;

#[derive(Clone)]
pub struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// A shader's pipeline, or why the driver refused it.
type Compiled = OnceLock<Result<Pipeline, String>>;

/// Turns a shader and its WGSL into other WGSL.
#[cfg(test)]
type Alteration = Arc<dyn Fn(Shader, String) -> String + Send + Sync>;

#[derive(Default)]
pub struct Pipelines {
    compiled: Mutex<HashMap<Shader, Arc<Compiled>>>,
    /// By their entry points in `shard.wgsl`.
    of_shards: Mutex<HashMap<&'static str, Result<Pipeline, String>>>,
    #[cfg(test)]
    alteration: Mutex<Option<Alteration>>,
}

pub const SHARD_SOURCE: &str = include_str!("../../../shaders/shard.wgsl");

impl Pipeline {
    /// Records a dispatch with these bindings.
    pub fn dispatch<'b>(
        &self,
        device: &wgpu::Device,
        pass: &mut wgpu::ComputePass<'_>,
        bindings: impl Iterator<Item = (u32, &'b Buffer)>,
        n_workgroups: usize,
    ) {
        let entry = |(binding, buffer): (u32, &'b Buffer)| wgpu::BindGroupEntry {
            binding,
            resource: buffer.binding(),
        };
        let entries: Vec<_> = bindings.map(entry).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries };
        pass.set_pipeline(&self.compute);
        pass.set_bind_group(0, &device.create_bind_group(&descriptor), &[]);
        pass.dispatch_workgroups(n_workgroups as u32, 1, 1);
    }
}

impl Pipelines {
    /// These take little of a round's time, so they keep wgpu's checks.
    pub fn of_shard(&self, device: &wgpu::Device, entry_point: &'static str) -> Result<Pipeline, String> {
        let source = wgpu::ShaderSource::Wgsl(SHARD_SOURCE.into());
        let module =
            || device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some("shard"), source });
        lock(&self.of_shards)
            .entry(entry_point)
            .or_insert_with(|| compile(device, entry_point, module))
            .clone()
    }

    /// Threads that want the same shader wait for the first. Different shaders compile at once.
    pub fn get(&self, device: &wgpu::Device, shader: Shader) -> Result<Pipeline, String> {
        let compiled = lock(&self.compiled).entry(shader).or_default().clone();
        let name = shader.stage.name();
        let module = || unchecked_module(device, name, self.source(shader));
        compiled.get_or_init(|| compile(device, name, module)).clone()
    }

    fn source(&self, shader: Shader) -> String {
        #[cfg(test)]
        if let Some(alter) = &*lock(&self.alteration) {
            return alter(shader, shader.source());
        }
        shader.source()
    }

    /// From now on every shader is compiled from altered WGSL.
    #[cfg(test)]
    pub fn alter(&self, alteration: impl Fn(Shader, String) -> String + Send + Sync + 'static) {
        *lock(&self.alteration) = Some(Arc::new(alteration));
        lock(&self.compiled).clear();
    }
}

/// A shader that does not compile is no fault of the device, which may run others.
fn compile(
    device: &wgpu::Device,
    name: &str,
    module: impl FnOnce() -> wgpu::ShaderModule,
) -> Result<Pipeline, String> {
    let invalid = device.push_error_scope(wgpu::ErrorFilter::Validation);
    let refused = device.push_error_scope(wgpu::ErrorFilter::Internal);
    let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(name),
        layout: None,
        module: &module(),
        entry_point: Some(name),
        // The shaders write workgroup memory before they read it.
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    let refusal = pollster::block_on(refused.pop());
    match pollster::block_on(invalid.pop()).or(refusal) {
        Some(cause) => Err(format!("the shader {name} did not compile: {}", cause.to_string().trim())),
        None => Ok(Pipeline { layout: compute.get_bind_group_layout(0), compute }),
    }
}

/// A module without wgpu's checks of indices, loops and divisions, which keep loops from being unrolled.
#[expect(unsafe_code, reason = "the checks cost a fifth of the inner loop's instructions")]
fn unchecked_module(device: &wgpu::Device, name: &str, source: String) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Wgsl(source.into());
    let descriptor = wgpu::ShaderModuleDescriptor { label: Some(name), source };
    // SAFETY: the source is this crate's own. No index, loop bound or divisor in it depends on a sample's values or a
    // coefficient: each comes from the sizes and starts that the host packed with those buffers. Rows past the edge are
    // clamped, columns are padded to whole tiles, and `Grid` has at least one slice and checks the size of the results.
    // Every loop counts up to such a size, or walks to the marker that ends each sparse sample. A sparse feature is
    // clamped to its tile's directory, which leads only to lines that were packed with it. `tests/tiles.rs` runs
    // every tile at its edges and compares each index into a buffer or workgroup memory with the array's length.
    unsafe { device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked()) }
}
