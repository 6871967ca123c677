//! The memory budget, the pool, and samples that stay. Each test has a budget of its own, and so a memory of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array1, Array2};

use crate::backend::dot_product::Purpose;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::memory::Memory;
use crate::backend::{Engine, Expansion, KernelLayout, Operands, ResidentExpansion, ResidentSamples};
use crate::numeric::simd::Precision;
use crate::{Compute, Device, IntoSamples, Kernel, Labels, Params, Search, Status, Targets, Usage};

const MEGABYTE: u64 = 1 << 20;

fn on(adapter: &str, budget_bytes: u64) -> Compute {
    let adapter = Some(adapter.into());
    Compute { device: Device::Gpu, adapter, device_memory_bytes: Some(budget_bytes), threads: Some(4) }
}

fn memory_of(compute: &Compute) -> Arc<Memory> {
    Gpu::open("0", compute).unwrap()[0].session.memory.clone()
}

fn matrix(n_rows: usize, n_features: usize) -> Array2<f32> {
    Array2::from_shape_fn((n_rows, n_features), |(row, feature)| {
        ((row * row + 7 * feature * row) as f32).sin()
    })
}

/// Samples that take so many bytes on a device, and a product of all of them with a few.
struct Product {
    layout: KernelLayout,
    samples: ResidentSamples<'static>,
    terms: ResidentExpansion,
    expected: Vec<f64>,
}

impl Product {
    fn new(bytes: u64, n_columns: u32) -> Self {
        // With its half norm, a sample takes 256 bytes.
        let x = matrix(bytes as usize / 256, 60);
        let samples = Arc::new((&x).into_samples().unwrap().into_owned());
        let (layout, prepared) = KernelLayout::new(&Kernel::rbf(0.02), samples, Purpose::Training).unwrap();
        let columns: Vec<u32> = (0..n_columns).collect();
        let terms = ResidentExpansion::single_use(Expansion::vector(&columns, &vec![0.1; columns.len()]));
        let mut product = Self { layout, samples: prepared.into(), terms, expected: Vec::new() };
        (product.expected, _) = product.compute(&Device::Cpu.into());
        product
    }

    fn compute(&self, compute: &Compute) -> (Vec<f64>, Usage) {
        let engine = Engine::new(compute, Default::default()).unwrap();
        let operands = Operands { layout: &self.layout, rows: &self.samples, columns: &self.samples };
        let sums = engine.product(operands, &self.samples.all_indices(), &self.terms, Precision::Single);
        (sums.unwrap(), engine.usage())
    }

    /// Checks the sums, and returns the bytes that went up for them.
    fn bytes_uploaded(&self, compute: &Compute) -> u64 {
        let (sums, usage) = self.compute(compute);
        assert!(sums.iter().zip(&self.expected).all(|(sum, expected)| (sum - expected).abs() < 1e-4));
        assert!(usage.dispatches > 0 && usage.waits > 0 && usage.fallback.is_none());
        usage.bytes_uploaded
    }
}

#[test]
fn a_steady_stream_of_products_creates_no_buffers() {
    if super::is_switched_off() {
        return;
    }
    let compute = on("0", 101 * MEGABYTE);
    let memory = memory_of(&compute);
    let product = Product::new(MEGABYTE / 4, 40);
    product.bytes_uploaded(&compute);
    let n_created = memory.probe.n_created.load(Relaxed);
    for _ in 0..5 {
        product.bytes_uploaded(&compute);
    }
    assert!(n_created > 0);
    assert_eq!(memory.probe.n_created.load(Relaxed), n_created);
}

#[test]
fn samples_larger_than_one_binding_are_uploaded_once_and_not_staged_whole() {
    if super::is_switched_off() {
        return;
    }
    let compute = on("0", 102 * MEGABYTE);
    let mut gpu = Gpu::open("0", &compute).unwrap().remove(0);
    gpu.session.binding_bytes = MEGABYTE;
    let product = Product::new(5 * MEGABYTE / 2, 8);
    let KernelLayout::DotProduct(kernel) = &product.layout else { panic!("RBF takes dot products") };
    let pieces_of = |rows: &[u32]| {
        let subset = product.samples.on_gpu.with(product.samples.subset(rows));
        let pieces = subset.resident(&gpu.session, kernel).unwrap().unwrap();
        pieces.into_iter().map(|piece| piece.positions).collect::<Vec<_>>()
    };
    assert_eq!(pieces_of(&[1, 2, 10_000]), [0..2, 2..3]);
    assert_eq!(gpu.usage().bytes_uploaded, 3 * MEGABYTE / 2);
    assert_eq!(pieces_of(&product.samples.all_indices()), [0..4096, 4096..8192, 8192..10_240]);
    assert_eq!(gpu.usage().bytes_uploaded, 5 * MEGABYTE / 2);

    // The peak is well under the samples and a staging copy of them.
    let tight = on("0", 5 * MEGABYTE);
    let product = Product::new(2 * MEGABYTE, 8);
    assert!(product.bytes_uploaded(&tight) > 2 * MEGABYTE);
    assert!(memory_of(&tight).probe.peak_bytes.load(Relaxed) < 3 * MEGABYTE);
    assert!(product.bytes_uploaded(&tight) < MEGABYTE / 4);
}

#[test]
fn samples_too_large_for_one_device_stay_on_two() {
    if super::is_switched_off() {
        return;
    }
    let product = Product::new(4 * MEGABYTE, 128);
    let [one, two] = ["0", "0,0"].map(|adapter| {
        let compute = on(adapter, 6 * MEGABYTE);
        product.bytes_uploaded(&compute);
        product.bytes_uploaded(&compute)
    });
    assert!(one > 4 * MEGABYTE && two < MEGABYTE, "{one} {two}");
}

#[test]
fn idle_samples_make_way_for_others() {
    if super::is_switched_off() {
        return;
    }
    let compute = on("0", 3 * MEGABYTE);
    let products = [Product::new(MEGABYTE, 8), Product::new(MEGABYTE, 8)];
    for index in [0, 1, 0] {
        assert!(products[index].bytes_uploaded(&compute) > MEGABYTE);
        assert!(products[index].bytes_uploaded(&compute) < MEGABYTE / 4);
    }
}

#[test]
fn a_card_that_runs_out_streams_before_it_gives_up() {
    if super::is_switched_off() {
        return;
    }
    let product = Product::new(2 * MEGABYTE, 8);
    let compute = on("0", 103 * MEGABYTE);
    let memory = memory_of(&compute);
    memory.probe.card_bytes.set(MEGABYTE).unwrap();
    product.bytes_uploaded(&compute);
    assert!(product.bytes_uploaded(&compute) > 2 * MEGABYTE);

    let compute = Compute { device: Device::Auto, ..on("0", 104 * MEGABYTE) };
    let memory = memory_of(&compute);
    memory.probe.card_bytes.set(1000).unwrap();
    let (sums, usage) = product.compute(&compute);
    assert_eq!(sums, product.expected);
    assert!(usage.fallback.unwrap().contains("out of memory"));
}

#[test]
fn the_paths_and_threads_of_a_search_share_one_budget() {
    if super::is_switched_off() {
        return;
    }
    let x = matrix(600, 60);
    let y: Array1<u8> =
        x.rows().into_iter().map(|row| u8::from(row[0] > 0.0) + u8::from(row[1] > 0.0)).collect();
    let targets = Targets::Labels(Labels::new(&y).unwrap());
    let peak_bytes = |budget_bytes: u64| {
        let params = Params { compute: on("0", budget_bytes), ..Params::default() };
        let memory = memory_of(&params.compute);
        let with_gamma = |gamma: f64| Params { kernel: Kernel::rbf(gamma), ..params.clone() };
        let mut splits = crate::k_fold(600, &targets, 5, 0).unwrap();
        splits.truncate(1);
        let search = Search::new([0.01, 0.02, 0.03, 0.04].map(with_gamma).to_vec(), splits);
        let trials = search.trials(&x, &targets, None).unwrap();
        assert!(trials.iter().flatten().all(|trial| trial.status == Status::Converged));
        memory.probe.peak_bytes.load(Relaxed)
    };
    let budget_bytes = 600 << 10;
    assert!(peak_bytes(105 * MEGABYTE) > budget_bytes);
    assert!((budget_bytes / 2..=budget_bytes).contains(&peak_bytes(budget_bytes)));
}
