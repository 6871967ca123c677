//! The race, its files, and the choices that follow from it.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use ndarray::Array2;

use super::{own_gpu, rank, results_of};
use crate::backend::dot_product::Purpose;
use crate::backend::gpu::abilities::Abilities;
use crate::backend::gpu::ranking::{Class, RankingFiles};
use crate::backend::gpu::tuner::Tuner;
use crate::backend::gpu::{Gpu, adapters, candidates};
use crate::backend::{Engine, Expansion, KernelLayout, Operands, ResidentExpansion, ResidentSamples};
use crate::numeric::simd::Precision;
use crate::tuning::tiles::{self, Tile};
use crate::{Compute, Device, IntoSamples, Kernel, Usage};

#[test]
fn a_race_drops_the_candidates_that_go_wrong_and_keeps_the_device() {
    if super::is_switched_off() {
        return;
    }
    let faults = [
        ("begin(workgroup.x, thread);", "begin(workgroup.x, thread)", "did not compile"),
        ("store_proof();", "", "skipped"),
        ("bitcast<u32>(value);", "bitcast<u32>(value * 1.0001);", "the CPU gives"),
        ("bitcast<u32>(value);", "0x7fc00000u;", "NaN"),
    ];
    let gpu = own_gpu("race", None);
    let context = &gpu.session.context;
    context.pipelines.alter(move |shader, source| {
        match faults.iter().zip(tiles::SINGLE).find(|&(_, tile)| tile == shader.tile) {
            Some(((honest, altered, _), _)) => source.replace(honest, altered),
            None => source,
        }
    });
    let trials = candidates::race_again(&gpu.session, Precision::Single, 10).unwrap().trials;
    let (faulty, sound) = trials.split_at(faults.len());
    for ((_, _, complaint), trial) in faults.iter().zip(faulty) {
        assert!(trial.outcome.as_ref().is_err_and(|cause| cause.contains(complaint)), "{complaint}");
    }
    for trial in sound {
        let measurement = trial.outcome.clone().unwrap();
        assert!(measurement.rate > 0.0 && measurement.error > 0.0 && measurement.error < 1e-5);
    }

    let ranking = context.tuner.known(Class::new(Precision::Single, 16)).unwrap();
    assert!(ranking.tiles.len() == sound.len() && ranking.tiles.is_sorted_by(|a, b| a.1 >= b.1));
    assert!(!context.has_failed() && gpu.usage().dispatches == 0);
}

#[test]
fn a_ranking_is_raced_once_unless_its_file_is_of_no_use() {
    if super::is_switched_off() {
        return;
    }
    let adapter = &adapters::found().unwrap()[0].handle;
    let class = Class::new(Precision::Single, 50);
    let files = |folder: &Path, driver: &str| {
        let info = wgpu::AdapterInfo { driver_info: driver.into(), ..adapter.get_info() };
        RankingFiles::new(Some(folder.into()), &info, Abilities::of(adapter))
    };
    // Each call is like a new process, which asks twice.
    let races = |files: RankingFiles| {
        let tuner = Tuner::new(files);
        let n_races = Cell::new(0);
        let race = || {
            n_races.set(n_races.get() + 1);
            Ok(results_of(tiles::SINGLE[1], 2e12))
        };
        for _ in 0..2 {
            assert_eq!(tuner.measured(class, race).unwrap().tiles, [(tiles::SINGLE[1], 2e12)]);
        }
        n_races.get()
    };
    let cache = tempfile::tempdir().unwrap();
    let folder = &cache.path().join("gramsvm");
    assert_eq!([races(files(folder, "1")), races(files(folder, "1")), races(files(folder, "2"))], [1, 0, 1]);

    let path = files(folder, "1").path(class).unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    for damaged in [text[..40].to_owned(), text.replace("slab", "slap"), text.replace("2000000", "-2000000")]
    {
        std::fs::write(&path, damaged).unwrap();
        assert_eq!([races(files(folder, "1")), races(files(folder, "1"))], [1, 0]);
    }
    // No folder can be made inside a file.
    assert_eq!([races(files(&path, "1")), races(files(&path, "1"))], [1, 1]);
}

#[test]
fn a_float64_product_goes_to_the_device_only_if_that_is_quicker_and_right() {
    if super::is_switched_off() {
        return;
    }
    let x =
        Array2::from_shape_fn((1000, 100), |(row, feature)| ((row * row + 7 * feature * row) as f64).sin());
    let samples = Arc::new((&x).into_samples().unwrap().into_owned());
    let (layout, prepared) = KernelLayout::new(&Kernel::rbf(0.01), samples, Purpose::Training).unwrap();
    let samples = ResidentSamples::from(prepared);
    let all = samples.all_indices();
    let terms = ResidentExpansion::single_use(Expansion::vector(&all, x.column(1).to_vec().as_slice()));
    let product = |compute: &Compute| -> (Vec<f64>, Usage) {
        let engine = Engine::new(compute, Default::default()).unwrap();
        let operands = Operands { layout: &layout, rows: &samples, columns: &samples };
        (engine.product(operands, &all, &terms, Precision::Double).unwrap(), engine.usage())
    };
    let (expected, _) = product(&Device::Cpu.into());

    // The name is this test's alone, and so is the device that it opens.
    let name = adapters()[0].backend.clone();
    let compute = Compute { adapter: Some(name.clone()), threads: Some(1), ..Compute::default() };
    let gpu = Gpu::open(&name, &compute).unwrap().remove(0);
    let candidates: Vec<Tile> = gpu.session.context.abilities.candidates(Precision::Double);
    let usage = || {
        let (sums, usage) = product(&compute);
        assert!(sums.iter().zip(&expected).all(|(sum, expected)| (sum - expected).abs() < 1e-12));
        usage
    };
    assert_eq!(usage().dispatches, 0);
    let Some(&tile) = candidates.first() else { return super::announce("this adapter has no float64") };
    rank(&gpu, Precision::Double, tile, 1e8);
    assert_eq!(usage().dispatches, 0);

    rank(&gpu, Precision::Double, tile, 1e13);
    let [first, second] = [usage(), usage()];
    assert!(first.dispatches > 0 && first.fallback.is_none() && first.float64_values == 1_000_000);
    assert_eq!(first.bytes_uploaded - second.bytes_uploaded, 1000 * 104 * 8);

    gpu.session.context.pipelines.alter(|_, source| source.replace("<u64>(value)", "<u64>(value + 1e-8)"));
    assert!(usage().fallback.unwrap().contains("the CPU gives"));
}

#[test]
fn a_gpu_outruns_the_cpu_only_by_its_measured_rate() {
    if super::is_switched_off() {
        return;
    }
    let mut gpu = own_gpu("rates", None);
    gpu.session.n_threads = 8;
    // One thread's rate is 1e10.
    for (rate, outruns) in [(5e10, false), (5e11, true)] {
        rank(&gpu, Precision::Single, tiles::BASELINE, rate);
        assert_eq!(gpu.outruns_cpu(50), outruns);
    }
}
