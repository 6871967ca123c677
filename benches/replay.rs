//! Replays the rounds of a real fit on machines that are only modelled: one with a GPU, and one with many cores.
//!
//!     cargo bench --bench replay -- [ROWS [FEATURES [DEVICE]]]
//!
//! The host's times are those that the fit measured. A fit on the CPU overlaps fewer rounds than one on a GPU, and
//! shrinks more often, so its replay understates a GPU.

use std::collections::{BTreeMap, VecDeque};
use std::error::Error;
use std::sync::Mutex;

use gramsvm::{Device, Svc};
use ndarray::{Array1, Array2};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The modelled GPU: multiply-adds a second, the seconds of a round trip, and bytes a second over the bus.
const DEVICE_RATE: f64 = 20e12;
const TRIP_SECONDS: f64 = 50e-6;
const BUS_RATE: f64 = 12e9;
/// What a round moves, and what each row adds to a product or to a collection.
const ROUND_BYTES: f64 = 300e3;
const ROW_BYTES: f64 = 24.0;

/// On the modelled cores, sharing out some work takes so long, and a core takes no less than so many multiply-adds.
const WAKE_SECONDS: f64 = 20e-6;
const LEAST_WORK_PER_CORE: f64 = 1e6;

/// One line of the solver's log, as `src/solver/timeline.rs` describes it.
struct Span {
    stage: String,
    /// The time before it that no span covers.
    serial_seconds: f64,
    /// Its own time, without that of the spans that it only waited for.
    seconds: f64,
    rows: f64,
    work: f64,
}

struct Recorder(Mutex<Vec<String>>);

impl log::Log for Recorder {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "gramsvm::timeline"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

fn parse(lines: &[String]) -> Result<Vec<Span>, Box<dyn Error>> {
    let mut spans = Vec::new();
    let mut covered_until = 0.0f64;
    for line in lines {
        let (stage, numbers) = line.split_once(' ').ok_or("a line has no numbers")?;
        let numbers: Vec<f64> = numbers.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let &[start, end, rows, work] = &numbers[..] else { return Err("a line lacks four numbers".into()) };
        let own_start = if stage == "Solve" { start } else { start.max(covered_until) };
        let serial_seconds = (start - covered_until).max(0.0);
        spans.push(Span { stage: stage.into(), serial_seconds, seconds: end - own_start, rows, work });
        covered_until = covered_until.max(end);
    }
    Ok(spans)
}

/// A host with so many cores, against the one that measured the spans.
#[derive(Clone, Copy)]
struct Cores {
    modelled: f64,
    measured: f64,
}

impl Cores {
    fn seconds(self, span: &Span) -> f64 {
        let useful = (span.work / LEAST_WORK_PER_CORE).max(1.0);
        let before = self.measured.min(useful);
        let after = self.modelled.min(useful);
        span.seconds * before / after + if after > before { WAKE_SECONDS } else { 0.0 }
    }
}

/// The fit's seconds on the CPU alone.
fn replay_on_cores(spans: &[Span], cores: Cores) -> f64 {
    let mut clock = 0.0;
    let mut n_under_way = 0;
    // The time of the update under way, which a block may be solved beside.
    let mut update_seconds = 0.0;
    for span in spans {
        clock += span.serial_seconds;
        match span.stage.as_str() {
            "Submit" => {
                n_under_way += 1;
                clock += span.seconds;
            }
            "Update" => update_seconds += cores.seconds(span),
            "Solve" if n_under_way > 0 => clock += span.seconds.max(std::mem::take(&mut update_seconds)),
            "Solve" => clock += span.seconds,
            "Wait" | "Collect" => {
                n_under_way = if span.stage == "Wait" { n_under_way - 1 } else { 0 };
                clock += std::mem::take(&mut update_seconds);
            }
            _ => clock += cores.seconds(span),
        }
    }
    clock
}

/// The modelled GPU, which takes its work in order.
#[derive(Default)]
struct Gpu {
    free_at: f64,
    busy_seconds: f64,
}

impl Gpu {
    /// Returns when the result reaches the host.
    fn submit(&mut self, now: f64, work: f64, bytes: f64) -> f64 {
        let each_way = (TRIP_SECONDS + bytes / BUS_RATE) / 2.0;
        self.free_at = self.free_at.max(now + each_way) + work / DEVICE_RATE;
        self.busy_seconds += work / DEVICE_RATE;
        self.free_at + each_way
    }
}

/// The fit's seconds with the modelled GPU, and those in which that is busy.
fn replay_on_gpu(spans: &[Span], cores: Cores) -> (f64, f64) {
    let mut clock = 0.0f64;
    let mut gpu = Gpu::default();
    let mut arrivals = VecDeque::new();
    for span in spans {
        clock += span.serial_seconds;
        match span.stage.as_str() {
            "Submit" => {
                clock += span.seconds;
                arrivals.push_back(gpu.submit(clock, span.work, ROUND_BYTES));
            }
            "Wait" => clock = clock.max(arrivals.pop_front().unwrap_or(0.0)),
            "Collect" | "Product" => {
                arrivals.clear();
                clock = gpu.submit(clock, span.work, ROW_BYTES * span.rows);
            }
            "Solve" => clock += span.seconds,
            "Block" => clock += cores.seconds(span),
            _ => {}
        }
    }
    (clock, gpu.busy_seconds)
}

/// Two classes, each of 200 overlapping clusters in a subspace of twelve dimensions.
fn clusters(n_rows: usize, n_features: usize) -> (Array2<f32>, Array1<bool>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut normal = |shape: (usize, usize)| {
        Array2::from_shape_simple_fn(shape, || (0..3).map(|_| random.random_range(-1.0f32..1.0)).sum::<f32>())
    };
    let centres = normal((400, 12)) * 1.1;
    let mut latent = normal((n_rows, 12)) * 0.75;
    for (row, mut point) in latent.rows_mut().into_iter().enumerate() {
        point += &centres.row(row % 400);
    }
    let x = latent.dot(&normal((12, n_features))) / 12f32.sqrt() + normal((n_rows, n_features)) * 0.1;
    (x, (0..n_rows).map(|row| row % 2 == 0).collect())
}

fn print_stages(spans: &[Span]) {
    let mut totals: BTreeMap<&str, (usize, f64, f64)> = BTreeMap::new();
    for span in spans {
        let (count, seconds, serial_seconds) = totals.entry(&span.stage).or_default();
        *count += 1;
        *seconds += span.seconds;
        *serial_seconds += span.serial_seconds;
    }
    for (stage, (count, seconds, serial_seconds)) in totals {
        println!("  {stage:8} {count:6} times {seconds:9.3} s, after {serial_seconds:.3} s of serial work");
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    static RECORDER: Recorder = Recorder(Mutex::new(Vec::new()));
    log::set_logger(&RECORDER).map_err(|cause| cause.to_string())?;
    log::set_max_level(log::LevelFilter::Trace);

    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let n_rows = arguments.next().map_or(Ok(1_000_000), |text| text.parse())?;
    let n_features = arguments.next().map_or(Ok(54), |text| text.parse())?;
    let device = arguments.next().map_or(Ok(Device::Cpu), |text| text.parse())?;
    let (x, y) = clusters(n_rows, n_features);
    let model = Svc::new().device(device).fit(&x, &y)?;
    let report = model.report();
    assert!(report.converged());
    let spans = parse(&RECORDER.0.lock().unwrap())?;

    let n_threads = gramsvm::hardware::cpu().threads;
    println!(
        "Measured: {n_rows} x {n_features} on {} with {n_threads} threads: {:.2} s, {:.1}% of it serial, {} rounds",
        report.usage.device,
        report.seconds,
        100.0 * report.serial_seconds / report.seconds,
        report.rounds
    );
    print_stages(&spans);
    let cores = |modelled: usize| Cores { modelled: modelled as f64, measured: n_threads as f64 };
    for n_cores in [n_threads, 16] {
        let (seconds, busy_seconds) = replay_on_gpu(&spans, cores(n_cores));
        let busy_share = 100.0 * busy_seconds / seconds;
        println!(
            "Modelled: a GPU and {n_cores} cores solve in {seconds:.2} s, and the GPU is {busy_share:.0}% busy"
        );
    }
    if device == Device::Cpu {
        let measured = replay_on_cores(&spans, cores(n_threads));
        for n_cores in [16, 64] {
            let speed_up = measured / replay_on_cores(&spans, cores(n_cores));
            println!("Modelled: {n_cores} cores solve {speed_up:.1} times as fast as {n_threads}");
        }
    }
    Ok(())
}
