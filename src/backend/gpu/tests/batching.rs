//! Which requests the batcher merges. The test holds the batcher's turn until all of them wait, so no timing matters.

use std::sync::Arc;

use ndarray::Array2;

use crate::backend::device::Device;
use crate::backend::dot_product::Purpose;
use crate::backend::expansion::Part;
use crate::backend::gpu::{Gpu, SampleCache};
use crate::backend::layout::KernelLayout;
use crate::backend::training::TrainingSet;
use crate::data::{IntoSamples, Samples};
use crate::kernel::Kernel;

const N_ROWS: usize = 200;

/// A block or a product over so many rows and columns, which start at `first`.
#[derive(Clone, Copy)]
enum Request {
    Block { first: u32, size: u32 },
    Product { first: u32, size: u32 },
}

fn samples() -> Samples<'static> {
    let x =
        Array2::from_shape_fn((N_ROWS, 3), |(row, feature)| ((row * row + 7 * feature * row) as f32).sin());
    (&x).into_samples().unwrap().into_owned()
}

/// Makes the requests at once, checks that each gets what it would alone, and returns the dispatches that they took.
fn shared_dispatches(budget_bytes: u64, requests: &[Request]) -> u64 {
    let (layout, prepared) =
        KernelLayout::new(&Kernel::rbf(1.0), Arc::new(samples()), Purpose::Training).unwrap();
    let KernelLayout::DotProduct(kernel) = &layout else { panic!("RBF takes dot products") };
    let cache = SampleCache::default();
    let gpu =
        Gpu::open("0", &crate::Compute { device_memory_bytes: Some(budget_bytes), ..Device::Gpu.into() })
            .unwrap()
            .remove(0);

    let compute = |request: Request| -> Vec<f64> {
        let (Request::Block { first, size } | Request::Product { first, size }) = request;
        let indices: Vec<u32> = (first..first + size).collect();
        let subset = cache.with(prepared.subset(&indices));
        if matches!(request, Request::Block { .. }) {
            let mut values = vec![0.0; indices.len() * indices.len()];
            gpu.block(kernel, subset, subset, &mut values, indices.len()).unwrap();
            return values.into_iter().map(f64::from).collect();
        }
        let coefficients = indices.iter().map(|&index| f64::from(index)).collect();
        let part = Part::new(indices.clone(), vec![0], coefficients);
        let mut sums = vec![0.0; indices.len()];
        gpu.product(kernel, subset, subset, &part, None, &mut sums).unwrap();
        sums
    };
    let together: Vec<Vec<f64>> = std::thread::scope(|scope| {
        let turn = gpu.batcher.take_turn();
        let threads: Vec<_> = requests.iter().map(|&request| scope.spawn(move || compute(request))).collect();
        while gpu.batcher.n_waiting() < requests.len() && !threads.iter().any(|thread| thread.is_finished()) {
            std::thread::yield_now();
        }
        drop(turn);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let usage = gpu.usage();

    let alone: Vec<Vec<f64>> = requests.iter().map(|&request| compute(request)).collect();
    assert_eq!(together, alone);
    usage.dispatches
}

#[test]
fn waiting_requests_share_a_dispatch_if_they_are_alike_and_fit() {
    if super::is_switched_off() {
        return;
    }
    let products = [(0, 70), (30, 5), (60, 130)].map(|(first, size)| Request::Product { first, size });
    let blocks = [0, 10, 20, 30].map(|first| Request::Block { first, size: 20 });
    assert_eq!(shared_dispatches(1 << 30, &products), 1);
    assert_eq!(shared_dispatches(1 << 30, &blocks), 1);
    assert_eq!(shared_dispatches(1 << 30, &[&products[..], &blocks[..]].concat()), 2);

    // The least budget gives a dispatch 4,096 results, which hold two of these blocks.
    let large_blocks = [0, 10, 20, 30].map(|first| Request::Block { first, size: 40 });
    assert_eq!(shared_dispatches(1 << 18, &large_blocks), 2);
}

#[test]
fn folds_run_together_only_on_a_gpu() {
    let set = |device: Device| TrainingSet::new(&Kernel::rbf(1.0), samples(), &device.into()).unwrap();
    assert!(!set(Device::Cpu).runs_folds_together());
    assert!(super::is_switched_off() || set(Device::Gpu).runs_folds_together());
}
