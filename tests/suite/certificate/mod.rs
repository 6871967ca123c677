//! `converged` means optimal, and `stalled` that float64 allows no better.

mod exact;
mod hard_cases;
mod known_cases;

use std::ops::Range;

use exact::{Ruling, Training};
use gramsvm::{Device, Error, Model, Status, Task};
use hard_cases::HardCase;

use crate::devices;

/// A stall is excused if rounding the coefficients could move a gradient by this share of `tol`. The gap is a
/// difference of two gradients, and the worst of many.
const EXCUSING_FLOOR: f64 = 0.1;

#[track_caller]
fn assert_truthful(model: &Model, ruling: Ruling, case: impl std::fmt::Display) {
    let (report, tol) = (model.report(), model.params().tol);
    let is_optimal = ruling.kkt_gap <= tol && ruling.infeasibility <= 1e-12;
    assert!(is_optimal || !report.converged(), "{case} is falsely converged: {ruling:?}");
    // Nu-SVC reports its gap before the division by the margin.
    let is_reported = (ruling.kkt_gap - report.kkt_gap).abs() <= 0.1 * tol || model.task() == Task::NuSvc;
    assert!(is_reported || !report.converged(), "{case} reports a gap of {}: {ruling:?}", report.kkt_gap);
}

#[derive(Debug, Default)]
struct Tally {
    converged: usize,
    /// Where float64 allows no answer.
    excused: usize,
    /// Nu-SVC with no margin, or with a nu that the first batch cannot meet.
    nu_svc_unfinished: usize,
    /// These two are outside nu-SVC.
    stalled_without_excuse: usize,
    out_of_time: usize,
    /// Of all the above, those whose float32 work a GPU did.
    on_gpu: usize,
}

fn run(seeds: Range<u64>, device: Device) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let case = HardCase::new(seed, device);
        let is_nu_svc = case.params.task == Task::NuSvc;
        let model = match case.fit() {
            Ok(model) => model,
            Err(Error::Unsolvable(_)) if is_nu_svc => {
                tally.nu_svc_unfinished += 1;
                continue;
            }
            Err(error) => panic!("case {seed} ({case}) failed: {error}"),
        };
        let ruling = exact::judge(&model, &Training { x: &case.x, y: &case.y, weights: &case.weights });
        assert_truthful(&model, ruling, format!("case {seed} ({case})"));
        let report = model.report();
        assert_eq!(report.usage.fallback, None, "case {seed} ({case})");
        tally.on_gpu += usize::from(report.usage.dispatches > 0);
        match report.status {
            Status::Converged => tally.converged += 1,
            _ if is_nu_svc => tally.nu_svc_unfinished += 1,
            Status::Stalled if ruling.float64_floor >= EXCUSING_FLOOR * case.params.tol => tally.excused += 1,
            Status::Stalled => tally.stalled_without_excuse += 1,
            _ => tally.out_of_time += 1,
        }
        assert!(
            !report.warnings.iter().any(|warning| warning.contains("error bound")),
            "case {seed} ({case})"
        );
        if !report.converged() {
            let Ruling { kkt_gap, float64_floor, .. } = ruling;
            let (status, seconds) = (report.status, report.seconds);
            println!(
                "{seed}: {status} in {seconds:.2} s, gap {kkt_gap:.1e}, floor {float64_floor:.1e}: {case}"
            );
        }
    }
    println!("{tally:?}");
    tally
}

/// `GRAMSVM_HARD_CASES=0..10000 cargo test --release hard_cases_on_the_cpu -- --nocapture` runs more of them.
#[test]
fn hard_cases_on_the_cpu() {
    let seeds = std::env::var("GRAMSVM_HARD_CASES").map_or(0..400, |range| {
        let (first, end) = range.split_once("..").expect("a range such as 0..10000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let count = (seeds.end - seeds.start) as usize;
    let tally = run(seeds, Device::Cpu);
    assert!(tally.converged >= count * 4 / 5 && tally.stalled_without_excuse <= count / 1000, "{tally:?}");
}

#[test]
fn hard_cases_on_the_gpu() {
    if !devices().contains(&Device::Gpu) {
        return crate::announce_skip("GRAMSVM_SKIP_GPU");
    }
    let tally = run(20_000..20_100, Device::Gpu);
    assert!(tally.converged >= 70 && tally.on_gpu >= 60 && tally.stalled_without_excuse == 0, "{tally:?}");
}
