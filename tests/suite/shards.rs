//! Fits whose gradient is in shards, on the CPU and on GPUs, with rounds that overlap.

use gramsvm::{Compute, Device, Kernel, Model, Svc, Task};
use ndarray::{Array2, Axis};

use crate::assert_ran_on;
use crate::generate::{TASKS, blobs, noise, params, sparse, targets, thinned};
use crate::gpu;
use crate::referee::assert_within;

fn on_two_adapters() -> Compute {
    Compute { adapter: Some("0,0".into()), ..Device::Gpu.into() }
}

/// Asserts that two certified models give the same scores on some of these rows.
#[track_caller]
fn assert_same_scores(mut found: Model, expected: &Model, x: &Array2<f64>, error: f64) {
    assert!(found.report().converged() && found.report().warnings.is_empty(), "{:?}", found.report());
    found.set_compute(Device::Cpu);
    let rows: Vec<usize> = (0..x.nrows()).step_by(x.nrows() / 200).collect();
    let x = x.select(Axis(0), &rows);
    assert_within(&found.decision_function(&x).unwrap(), &expected.decision_function(&x).unwrap(), error);
}

#[test]
fn several_shards_on_the_cpu_give_the_same_bits_on_any_threads() {
    let (x, y) = blobs(36_000, 4, 2, 1.2, 1);
    let [one, three] =
        [1, 3].map(|threads| Svc::new().device(Device::Cpu).threads(threads).fit(&x, &y).unwrap());
    assert!(one.report().converged() && one.report().shards == 3, "{:?}", one.report());
    assert_eq!(one.machines(), three.machines());
    assert!(one.report().serial_seconds > 0.0 && one.report().serial_seconds < one.report().seconds);
}

#[test]
fn every_task_on_two_adapters_gives_the_scores_of_the_cpu() {
    let Some(_) = gpu() else { return };
    let x = noise(2400, 5, 2);
    for task in TASKS {
        let targets = targets(task, &x);
        let mut params = params(task, Kernel::rbf(0.2));
        params.tol = 1e-5;
        params.compute = Device::Cpu.into();
        let expected = params.fit(&x, &targets, None).unwrap();
        params.compute = on_two_adapters();
        let found = params.fit(&x, &targets, None).unwrap();
        assert_eq!(found.report().shards, 2, "{task}");
        // Nu-SVC's scores are divided by its margin.
        assert_same_scores(found, &expected, &x, if task == Task::NuSvc { 1e-2 } else { 1e-3 });
    }
}

#[test]
fn rows_sorted_by_class_leave_each_adapter_one_class() {
    let Some(_) = gpu() else { return };
    let x = thinned(6000, 200, 0.03, 3);
    let score = |row: usize| x.row(row).iter().take(100).sum::<f64>();
    let mut order: Vec<usize> = (0..x.nrows()).collect();
    order.sort_by(|&a, &b| score(a).total_cmp(&score(b)));
    let x = x.select(Axis(0), &order);
    let y: Vec<bool> = (0..x.nrows()).map(|row| row >= 3000).collect();
    let classifier = Svc::new().kernel(Kernel::rbf(0.05)).tol(1e-4);
    let expected = classifier.clone().device(Device::Cpu).fit(&x, &y).unwrap();
    let found = classifier.device(Device::Gpu).adapter("0,0").fit(&sparse(&x), &y).unwrap();
    assert_eq!(found.report().shards, 2);
    assert_same_scores(Model::clone(&found), &expected, &x, 1e-3);
}

#[test]
fn a_round_waits_once_and_its_traffic_does_not_follow_the_rows() {
    let Some(gpu) = gpu() else { return };
    let [small, large] = [4000, 32_000].map(|rows| {
        let (x, y) = blobs(rows, 8, 2, 0.6, 4);
        let model = Svc::new().tol(1e-4).device(gpu).fit(&x, &y).unwrap();
        let report = model.report().clone();
        assert_ran_on(gpu, &report.usage);
        assert!(report.shards == 1 && report.usage.round_bytes > 0, "{report:?}");
        assert!(report.usage.waits as f64 <= 1.2 * report.rounds as f64, "{report:?}");
        let expected = Svc::new().tol(1e-4).device(Device::Cpu).fit(&x, &y).unwrap();
        assert_same_scores(Model::clone(&model), &expected, &x, 1e-3);
        report.usage.round_bytes as f64
    });
    assert!(large <= 1.5 * small, "{small} bytes became {large}");
}
