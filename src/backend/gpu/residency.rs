//! Puts samples on the device: for good if they fit, and otherwise piece by piece.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::Gpu;
use super::context::Context;
use crate::backend::layout::{DotProductKernel, Layout};
use crate::backend::{PreparedSamples, RowSubset};

/// Something on one device, kept for as long as its owner lives.
#[derive(Default)]
pub(crate) struct Kept(Mutex<Option<Holding>>);

/// The device and the budget that a value was made for, and the value.
type Holding = (Arc<Context>, u64, Arc<dyn Any + Send + Sync>);

impl Kept {
    pub(super) fn get<T: Send + Sync + 'static>(&self, gpu: &Gpu, make: impl FnOnce() -> T) -> Arc<T> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let current = slot
            .take()
            .filter(|(context, budget, _)| Arc::ptr_eq(context, &gpu.context) && *budget == gpu.budget_bytes);
        let value = current.and_then(|(.., value)| value.downcast().ok()).unwrap_or_else(|| Arc::new(make()));
        *slot = Some((gpu.context.clone(), gpu.budget_bytes, value.clone()));
        value
    }
}

/// Samples on the device, and where each starts.
pub struct Placed {
    pub samples: wgpu::Buffer,
    pub starts: Vec<u32>,
}

/// One side of a block or product.
pub struct Placement<'a> {
    gpu: &'a Gpu,
    space: &'a DotProductKernel,
    side: RowSubset<'a>,
    whole: Arc<Option<Placed>>,
}

impl<'a> Placement<'a> {
    pub fn new(gpu: &'a Gpu, space: &'a DotProductKernel, side: RowSubset<'a>) -> Self {
        let operand = side.operand;
        let whole = operand.on_gpu.get(gpu, || {
            let all = operand.all();
            let bytes: usize = all.iter().map(|&row| bytes(space, operand, row)).sum();
            (bytes <= gpu.limits.resident_bytes).then(|| upload(gpu, space, operand.subset(&all)))
        });
        Self { gpu, space, side, whole }
    }

    pub fn is_resident(&self) -> bool {
        self.whole.is_some()
    }

    /// The most elements that any of the samples has.
    pub fn longest(&self) -> usize {
        match self.space.layout {
            Layout::Dense => self.space.centre.len().div_ceil(4),
            Layout::Sparse { .. } => self
                .side
                .indices
                .iter()
                .map(|&row| self.side.operand.sparse().entries(row as usize).0.len())
                .max()
                .unwrap_or(0),
        }
    }

    /// Cuts the side into pieces of at most `most` samples that each fit a binding.
    pub fn pieces(&self, most: usize) -> Result<Vec<Range<usize>>, String> {
        let (mut pieces, mut first, mut filled, limit) = (Vec::new(), 0, 0, self.gpu.limits.piece_bytes);
        for (at, &row) in self.side.indices.iter().enumerate() {
            let size = if self.is_resident() { 0 } else { bytes(self.space, self.side.operand, row) };
            if size > limit {
                return Err(format!(
                    "a sample takes {size} bytes, and the device memory budget leaves room for {limit}"
                ));
            }
            if at - first == most || filled + size > limit {
                pieces.push(first..at);
                (first, filled) = (at, 0);
            }
            filled += size;
        }
        pieces.push(first..self.side.indices.len());
        Ok(pieces)
    }

    pub fn place(&self, piece: Range<usize>) -> Placed {
        let indices = &self.side.indices[piece];
        match &*self.whole {
            Some(whole) => Placed {
                samples: whole.samples.clone(),
                starts: indices.iter().map(|&row| whole.starts[row as usize]).collect(),
            },
            None => upload(self.gpu, self.space, self.side.operand.subset(indices)),
        }
    }
}

fn bytes(space: &DotProductKernel, operand: &PreparedSamples<'_>, row: u32) -> usize {
    match space.layout {
        Layout::Dense => 16 * (1 + space.centre.len().div_ceil(4)),
        Layout::Sparse { .. } => 8 * (2 + operand.sparse().entries(row as usize).0.len()),
    }
}

/// In the layouts of `dense.wgsl` and `sparse.wgsl`.
fn upload(gpu: &Gpu, space: &DotProductKernel, RowSubset { operand, indices }: RowSubset<'_>) -> Placed {
    let (mut words, mut starts) = (Vec::new(), Vec::with_capacity(indices.len()));
    for &row in indices {
        let (first, half_norm) = (words.len(), (operand.half_norms[row as usize] as f32).to_bits());
        if matches!(space.layout, Layout::Dense) {
            starts.push((first / 4) as u32);
            words.resize(first + bytes(space, operand, row) / 4, 0);
            words[first] = half_norm;
            operand
                .samples
                .row(row as usize)
                .centred_into::<f32>(&space.centre, bytemuck::cast_slice_mut(&mut words[first + 4..]));
        } else {
            starts.push((first / 2) as u32);
            let (features, values) = operand.sparse().entries(row as usize);
            words.extend([half_norm, 0]);
            words.extend(
                features
                    .iter()
                    .zip(values)
                    .flat_map(|(&feature, &value)| [(value as f32).to_bits(), feature]),
            );
            words.extend([0, u32::MAX]);
        }
    }
    Placed { samples: gpu.upload(&words, wgpu::BufferUsages::STORAGE), starts }
}
