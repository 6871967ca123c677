//! Choosing GPUs, by option and by environment, and sharing work among several.

use gramsvm::{Compute, Device, DeviceUsed, Gram, Kernel, Svc, Usage};
use ndarray::Array2;

use crate::command::Shell;
use crate::generate::{blobs, noise};
use crate::gpu;
use crate::referee::assert_within;

fn n_gpus(usage: &Usage) -> usize {
    match &usage.device {
        DeviceUsed::Gpu(names) if usage.fallback.is_none() => names.split(" + ").count(),
        _ => 0,
    }
}

#[test]
fn two_devices_share_a_large_matrix_or_prediction() {
    let Some(device) = gpu() else { return };
    let twice = Compute { device, adapter: Some("0,0".into()), ..Compute::default() };
    let gram = Gram::new(Kernel::rbf(0.01));
    for (n_rows, expected_gpus) in [(30, 1), (1501, 2)] {
        let x = noise(n_rows, 100, 1);
        let y = noise(700, 100, 2);
        let mut values = Array2::<f64>::zeros((n_rows, 700));
        let usage = gram.clone().device(twice.clone()).compute_into(&x, &y, values.view_mut()).unwrap();
        assert_within(&values, &gram.clone().device(Device::Cpu).compute(&x, &y).unwrap(), 1e-5);
        assert_eq!(n_gpus(&usage), expected_gpus);
    }

    let (x, y) = blobs(600, 100, 3, 0.1, 3);
    let new = noise(3001, 100, 4);
    let mut model = Svc::new().device(Device::Cpu).fit(&x, &y).unwrap();
    let expected = model.decision_function(&new).unwrap();
    model.set_compute(twice);
    let (scores, usage) = model.scores_and_usage(&new).unwrap();
    assert_within(&scores, &expected, 1e-4);
    assert_eq!(n_gpus(&usage), 2);
}

#[test]
fn the_environment_sets_the_defaults() {
    if gpu().is_none() {
        return;
    }
    let shell = Shell::new();
    let train = |variable: &str, value: &str, flags: &str| {
        let mut command = shell.command(&format!("train data/iris.train -o m --json {flags}"));
        let output = command.env(variable, value).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for (variable, value, flags, expected) in [
        ("GRAMSVM_DEVICE", "gpu", "", "\"gpu: "),
        ("GRAMSVM_DEVICE", "gpu", "--device cpu", "\"cpu\""),
        ("GRAMSVM_DEVICE", "", "", "\"cpu\""),
        ("GRAMSVM_DEVICE", "cuda", "", "GRAMSVM_DEVICE is \"cuda\", but must be one of auto, cpu, gpu"),
        ("GRAMSVM_ADAPTER", "0", "", "\"gpu: "),
        ("GRAMSVM_ADAPTER", "99", "", "GRAMSVM_ADAPTER is set, but no adapter suits \"99\"; there are 0: "),
        ("GRAMSVM_ADAPTER", "99", "--adapter all", "\"gpu: "),
        ("GRAMSVM_ADAPTER", "99", "--device cpu", "\"cpu\""),
    ] {
        let printed = train(variable, value, flags);
        assert!(printed.contains(expected), "{variable}={value} {flags}: {printed}");
    }
    assert_eq!(shell.json("devices")["adapters"][0]["index"], 0);
}
