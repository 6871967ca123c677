//! Tests through the public API and the command, in one binary so that they link once.

mod generate;
mod referee;

mod cancellation;
mod certificate;
mod cluster;
#[cfg(feature = "cli")]
mod command;
mod degenerate;
#[cfg(feature = "cli")]
mod drop_in;
mod errors;
#[cfg(feature = "gpu")]
mod gpu_scale;
mod gram;
mod integers;
mod joint;
mod kernels;
mod layers;
mod learner;
#[cfg(feature = "cli")]
mod manual;
mod model_files;
mod numbers;
mod nystroem;
mod outliers;
mod probabilities;
mod readers;
mod references;
mod resources;
mod ridge;
mod selection;
#[cfg(all(feature = "gpu", feature = "cli"))]
mod several_gpus;
mod shards;
mod shortcuts;
#[cfg(feature = "cli")]
mod spellings;
mod tables;
mod useless;
mod vector_widths;
mod weights;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Mutex;

use gramsvm::{Device, Error, Usage};

/// The devices to test on. A missing adapter fails a test, unless `GRAMSVM_SKIP_GPU` is set.
fn devices() -> Vec<Device> {
    if !cfg!(feature = "gpu") {
        announce_skip("the lack of the feature gpu");
        return vec![Device::Cpu];
    }
    if std::env::var_os("GRAMSVM_SKIP_GPU").is_some() {
        announce_skip("GRAMSVM_SKIP_GPU");
        return vec![Device::Cpu];
    }
    vec![Device::Cpu, Device::Gpu]
}

/// The GPU, unless its tests are switched off.
fn gpu() -> Option<Device> {
    devices().into_iter().find(|&device| device == Device::Gpu)
}

/// Says once that a test, or a part of it, did not run. It writes past the harness's capture of `eprintln!`.
fn announce_skip(reason: &str) {
    static ANNOUNCED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let line = format!("{test} is switched off, wholly or in part, by {reason}\n");
    if ANNOUNCED.lock().unwrap().insert(line.clone()) {
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
}

/// Asserts that this device computed the float32 kernel values. Without this, a test of the GPU could be comparing
/// the CPU with itself.
#[track_caller]
fn assert_ran_on(device: Device, usage: &Usage) {
    let used_gpu = usage.dispatches > 0 && matches!(usage.device, gramsvm::DeviceUsed::Gpu(_));
    assert!(
        used_gpu == (device == Device::Gpu) && usage.fallback.is_none(),
        "{device} was asked for: {usage:?}"
    );
}

/// Asserts that a call failed with a message that has all these words.
#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, words: &[&str]) {
    let message = result.err().expect("the call should fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// A seeded property test of so many cases.
fn cases(count: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: count, rng_seed, failure_persistence: None, ..Default::default() }
}
