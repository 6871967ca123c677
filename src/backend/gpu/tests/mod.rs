//! What happens when the device fails.

mod adapters;
mod lies;
mod memory;
mod tiles;
mod tuner;

use std::ops::ControlFlow;

use ndarray::{Array1, Array2};

use super::Gpu;
use super::adapters::Pick;
use super::context::Context;
use super::ranking::Class;
use super::session::Session;
use super::trials::{Measurement, RaceResults, Trial};
use crate::numeric::simd::Precision;
use crate::tuning::gpu::race::{MAX_FEATURES, MIN_FEATURES};
use crate::tuning::tiles::Tile;
use crate::{Compute, Device, Error, Svc};

/// Says so if it is.
fn is_switched_off() -> bool {
    let is_off = std::env::var_os("GRAMSVM_SKIP_GPU").is_some();
    if is_off {
        announce("GRAMSVM_SKIP_GPU is set");
    }
    is_off
}

/// Says why a test ends early, past the harness's capture of `eprintln!`.
fn announce(reason: &str) {
    let line = format!("a test is cut short: {reason}\n");
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}

/// The best adapter, as a device that only those who give this name share.
fn own_gpu(name: &str, budget_bytes: Option<u64>) -> Gpu {
    let context = Context::of(&Pick { index: 0, name: name.into(), copy: 0 }).unwrap();
    let compute = Compute { device_memory_bytes: budget_bytes, ..Compute::default() };
    Gpu { session: Session::new(context, &compute) }
}

/// A race that only this tile finished.
fn results_of(tile: Tile, rate: f64) -> RaceResults {
    let trial = Trial { tile, outcome: Ok(Measurement { error: 0.0, rate }) };
    RaceResults { n_features: MIN_FEATURES, trials: vec![trial], cpu_rate: 1e10 }
}

/// Makes this tile the device's choice for any number of features.
fn rank(gpu: &Gpu, precision: Precision, tile: Tile, rate: f64) {
    for n_features in (MIN_FEATURES..=MAX_FEATURES).filter(|n_features| n_features.is_power_of_two()) {
        gpu.session.context.tuner.replace(Class::new(precision, n_features), &results_of(tile, rate));
    }
}

fn lose(context: &Context) {
    context.device.destroy();
}

fn exhaust(context: &Context) {
    let usage = wgpu::BufferUsages::STORAGE;
    _ = context.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 1 << 60,
        usage,
        mapped_at_creation: false,
    });
}

fn miscompile(context: &Context) {
    _ = context.device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl("fn".into()),
    });
}

#[test]
fn a_failing_device_hands_over_to_the_cpu_or_is_an_error() {
    if is_switched_off() {
        return;
    }
    let x = Array2::from_shape_fn((900, 3), |(row, feature)| ((row * row + 7 * feature * row) as f64).sin());
    let y: Array1<u8> =
        x.rows().into_iter().map(|row| u8::from(row[0] * row[1] > 0.0) + u8::from(row[2] > 0.3)).collect();
    let reference = Svc::new().tol(1e-4).device(Device::Cpu).fit(&x, &y).unwrap();
    let expected = reference.decision_function(&x).unwrap();
    let is_right = |scores: Array2<f64>| (scores - &expected).iter().all(|error| error.abs() < 1e-3);

    for (fail, device) in
        [lose, exhaust, miscompile].into_iter().flat_map(|fail| [(fail, Device::Auto), (fail, Device::Gpu)])
    {
        // The name is this test's alone, and so is the device that it opens.
        let context = Context::open("(", |_| true).unwrap();
        let saboteur = move |progress: &crate::Progress| {
            if progress.iterations > 300 {
                fail(&context);
            }
            ControlFlow::Continue(())
        };
        match Svc::new().tol(1e-4).device(device).adapter("(").progress(saboteur).fit(&x, &y) {
            Ok(model) if device == Device::Auto => {
                let report = model.report();
                assert!(
                    report.converged()
                        && report.usage.dispatches > 0
                        && report.warnings[0].contains("GPU failed"),
                    "{report:?}"
                );
                assert!(is_right(model.decision_function(&x).unwrap()));
            }
            other => assert!(device == Device::Gpu && matches!(other, Err(Error::Device(_)))),
        }

        // A prediction of many dispatches, which fails once its first results are in.
        let compute =
            Compute { device, adapter: Some("(".into()), device_memory_bytes: Some(1 << 18), threads: None };
        let engine = crate::backend::Engine::new(&compute, Default::default()).unwrap();
        let context = Context::open("(", |_| true).unwrap();
        let crate::model::scorer::Scorer::Kernel(evaluator) = reference.scorer().unwrap() else {
            panic!("an RBF model has an evaluator")
        };
        let scores = std::thread::scope(|scope| {
            let pending = scope.spawn(|| {
                let batch = || {
                    evaluator.scores(
                        crate::IntoSamples::into_samples(&x)?,
                        &engine,
                        crate::backend::Need::Scores,
                        &|_, _| false,
                    )
                };
                let mut last = batch()?;
                while engine.usage().fallback.is_none() {
                    assert!(is_right(Array2::from_shape_vec((900, 3), last).unwrap()));
                    last = batch()?;
                }
                Ok(last)
            });
            while engine.usage().dispatches < 2 && !pending.is_finished() {
                std::thread::yield_now();
            }
            fail(&context);
            pending.join().unwrap()
        });
        match scores {
            Ok(scores) => {
                assert!(device == Device::Auto && is_right(Array2::from_shape_vec((900, 3), scores).unwrap()))
            }
            Err(error) => assert!(device == Device::Gpu && matches!(error, Error::Device(_))),
        }
    }
}
