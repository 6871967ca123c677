//! Fits on a cluster whose workers are in this process, against fits on all the rows at once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gramsvm::cluster::{Cluster, Delivery, PendingReply, Turn, Worker};
use gramsvm::{
    ClassWeight, Compute, Device, Error, Gamma, IntoSamples, Kernel, Labels, Model, MultiClass, Params,
    Result, Samples, Scaling, Solver, Targets, Task,
};
use ndarray::{Array2, s};

use crate::generate::{TASKS, blobs, noise, params, sparse, targets, thinned};
use crate::{assert_fails, assert_ran_on, devices};

/// More than the coordinator would keep itself.
const N_ROWS: usize = 2600;

/// It serves each request as it is sent.
struct InProcess {
    samples: Samples<'static>,
    owners: Vec<u32>,
    compute: Compute,
    /// A lost worker is `None`.
    workers: Mutex<Vec<Option<Worker>>>,
    /// The requests, counted from 0, that find their worker dead.
    fatal_requests: Vec<usize>,
    n_requests: AtomicUsize,
    n_replacements: AtomicUsize,
}

impl InProcess {
    /// The workers take blocks of uneven size in turn.
    fn new<'a>(x: impl IntoSamples<'a>, n_workers: usize) -> Self {
        let samples = x.into_samples().unwrap().into_owned();
        let owners = (0..samples.n_rows()).map(|row| (row.isqrt() / 7 % n_workers) as u32).collect();
        let cluster = Self {
            samples,
            owners,
            compute: Device::Cpu.into(),
            workers: Mutex::default(),
            fatal_requests: Vec::new(),
            n_requests: 0.into(),
            n_replacements: 0.into(),
        };
        cluster.started(n_workers)
    }

    fn started(self, n_workers: usize) -> Self {
        let workers = (0..n_workers).map(|worker| Some(self.worker(worker))).collect();
        Self { workers: Mutex::new(workers), ..self }
    }

    fn worker(&self, worker: usize) -> Worker {
        let rows: Vec<usize> =
            (0..self.owners.len()).filter(|&row| self.owners[row] == worker as u32).collect();
        Worker::new(&[self.samples.select(&rows)], self.compute.clone()).unwrap()
    }

    /// With no cache, the coordinator keeps as few rows as it can.
    fn fit(&self, params: &Params, targets: &Targets, weights: Option<&[f64]>) -> Result<Model> {
        let mut params = params.clone();
        params.cache_bytes = Some(0);
        params.fit_on_cluster(None, self, targets, weights)
    }
}

impl Cluster for InProcess {
    fn owners(&self) -> &[u32] {
        &self.owners
    }

    fn send(&self, worker: usize, request: &[u8], _: Turn) -> Result<Box<dyn PendingReply>> {
        let mut workers = self.workers.lock().unwrap();
        if self.fatal_requests.contains(&self.n_requests.fetch_add(1, Relaxed)) {
            workers[worker] = None;
        }
        // A thread of a pool could start another fit's job while it waits inside `serve`, and then meet the lock.
        let serve = |worker: &Worker| {
            std::thread::scope(|scope| scope.spawn(|| worker.serve(request)).join().unwrap())
        };
        let reply = workers[worker].as_ref().map(serve);
        Ok(Box::new(Ready(reply)))
    }

    fn replace(&self, worker: usize) -> Result<Box<dyn PendingReply>> {
        self.n_replacements.fetch_add(1, Relaxed);
        self.workers.lock().unwrap()[worker] = Some(self.worker(worker));
        Ok(Box::new(Ready(Some(Vec::new()))))
    }
}

struct Ready(Option<Vec<u8>>);

impl PendingReply for Ready {
    fn wait(&mut self, _: Duration) -> Result<Delivery> {
        Ok(self.0.take().map_or(Delivery::Lost, Delivery::Reply))
    }
}

/// Asserts that the cluster's fit is certified, and that it scores some rows as the fit in one place does.
#[track_caller]
fn assert_same_fit(
    cluster: &InProcess,
    params: &Params,
    targets: &Targets,
    weights: Option<&[f64]>,
) -> Model {
    let mut params = params.clone();
    params.tol = 1e-6;
    let spread = cluster.fit(&params, targets, weights).unwrap();
    let local = params.fit(&cluster.samples, targets, weights).unwrap();
    assert!(spread.report().converged(), "{params:?}: {:?}", spread.report());
    assert_eq!(spread.report().warnings, local.report().warnings);

    let probes = cluster.samples.select(&Vec::from_iter((0..cluster.owners.len()).step_by(29)));
    let difference = spread.decision_function(&probes).unwrap() - local.decision_function(&probes).unwrap();
    let worst = difference.fold(0.0f64, |worst, each| worst.max(each.abs()));
    assert!(worst < 1e-3, "{params:?}: the scores differ by {worst}");
    spread
}

/// Two classes, one after the other.
fn sorted_classes(n_rows: usize, n_features: usize) -> (Array2<f64>, Targets) {
    let (x, _) = blobs(n_rows, n_features, 2, 0.7, 1);
    let x = ndarray::concatenate![ndarray::Axis(0), x.slice(s![0..;2, ..]), x.slice(s![1..;2, ..])];
    let classes: Vec<bool> = (0..n_rows).map(|row| 2 * row >= n_rows).collect();
    (x, Targets::Labels(Labels::new(&classes).unwrap()))
}

#[test]
fn every_task_gives_the_local_fit_with_weights_and_scaling() {
    let x = noise(N_ROWS, 3, 1);
    let shifted = &x * 30.0 + 1e4;
    let weights: Vec<f64> = (0..N_ROWS).map(|row| (row % 9) as f64 / 4.0).collect();
    for (task, scale) in TASKS.into_iter().zip([Scaling::Standard, Scaling::Range, Scaling::None].repeat(2)) {
        let mut params = params(task, Kernel::rbf(Gamma::Scale));
        params.scale = scale;
        params.nu = 0.3;
        assert_same_fit(&InProcess::new(&shifted, 3), &params, &targets(task, &x), Some(&weights));
    }
}

#[test]
fn every_kernel_gives_the_local_fit_when_each_worker_has_one_class() {
    let (x, classes) = sorted_classes(N_ROWS, 5);
    let single = x.mapv(|value| value as f32);
    for kernel in
        [Kernel::Linear, Kernel::polynomial(0.1, 3, 0.5), Kernel::rbf(0.1), Kernel::sigmoid(0.01, -0.3)]
    {
        let owners = (0..N_ROWS).map(|row| (4 * row / N_ROWS) as u32).collect();
        let cluster = InProcess { owners, ..InProcess::new(&single, 1) }.started(4);
        assert_same_fit(&cluster, &params(Task::Svc, kernel), &classes, None);
    }
}

#[test]
fn several_classes_give_the_local_fit() {
    let x = noise(N_ROWS, 3, 2);
    for multi_class in [MultiClass::OneVsRest, MultiClass::CrammerSinger] {
        let mut params = params(Task::Svc, Kernel::rbf(0.3));
        params.multi_class = multi_class;
        params.class_weight = ClassWeight::Balanced;
        params.probability = multi_class == MultiClass::OneVsRest;
        assert_same_fit(&InProcess::new(&x, 2), &params, &targets(Task::Svc, &x), None);
    }
}

/// The workers use different features out of very many, and one feature is far from zero in every row.
#[test]
fn wide_sparse_rows_give_the_local_fit() {
    let mut x = thinned(N_ROWS, 60, 0.05, 3);
    x.slice_mut(s![..49, 30..]).fill(0.0);
    let classes = targets(Task::Svc, &x);
    x.column_mut(7).mapv_inplace(|value| value + 50.0);
    let (starts, features, values) = sparse(&x).into_raw_storage();
    let spread_out = features.iter().map(|feature| feature * 100_000).collect();
    let wide = sprs::CsMat::new((N_ROWS, 6_000_000), starts, spread_out, values);
    for (kernel, scale) in [(Kernel::rbf(0.05), Scaling::None), (Kernel::Linear, Scaling::Standard)] {
        let mut params = params(Task::Svc, kernel);
        params.scale = scale;
        params.c = 0.1;
        params.multi_class = MultiClass::OneVsRest;
        assert_same_fit(&InProcess::new(&wide, 3), &params, &classes, None);
    }
}

#[test]
fn other_reductions_give_the_local_model() {
    let (x, classes) = sorted_classes(300, 3);
    let x = x.mapv(f64::abs);
    let gamma = gramsvm::Gamma::Scale;
    for kernel in [Kernel::Laplacian { gamma }, Kernel::Chi2 { gamma }, Kernel::Cosine] {
        assert_same_fit(&InProcess::new(&x, 3), &params(Task::Svc, kernel), &classes, None);
    }
}

#[test]
fn a_tolerance_beyond_float64_products_is_certified() {
    let (x, classes) = sorted_classes(300, 3);
    let mut params = params(Task::Svc, Kernel::rbf(0.5));
    params.tol = 1e-11;
    let spread = InProcess::new(&x, 3).fit(&params, &classes, None).unwrap();
    let local = params.fit(&x, &classes, None).unwrap();
    assert!(spread.report().converged());
    approx::assert_abs_diff_eq!(spread.intercept()[0], local.intercept()[0], epsilon = 1e-9);
}

/// Both sizes are large enough for the largest usual working set.
#[test]
fn a_rounds_traffic_does_not_grow_with_the_rows() {
    let round_bytes = |n_rows: usize| {
        let (x, classes) = sorted_classes(n_rows, 10);
        let cluster = InProcess::new(&x, 2);
        let mut params = params(Task::Svc, Kernel::rbf(0.05));
        params.max_iterations = Some(3000);
        let model = cluster.fit(&params, &classes, None).unwrap();
        assert_eq!(model.report().shards, 2);
        let usage = &model.report().usage;
        assert!(usage.round_bytes > 0 && usage.round_bytes < usage.bytes_uploaded + usage.bytes_downloaded);
        usage.round_bytes
    };
    let [few, many] = [60_000, 240_000].map(round_bytes);
    assert!(2 * many < 3 * few, "{few} and {many} bytes");
}

#[test]
fn a_worker_uses_its_own_device() {
    let (x, classes) = sorted_classes(N_ROWS, 5);
    for device in devices() {
        let cluster = InProcess { compute: device.into(), ..InProcess::new(&x, 2) }.started(2);
        let model = assert_same_fit(&cluster, &params(Task::Svc, Kernel::rbf(0.1)), &classes, None);
        assert_ran_on(device, &model.report().usage);
    }
}

#[test]
fn a_worker_may_be_lost_at_any_time() {
    let (x, classes) = sorted_classes(N_ROWS, 3);
    let mut params = params(Task::Svc, Kernel::rbf(Gamma::Scale));
    params.scale = Scaling::Standard;
    let undisturbed = InProcess::new(&x, 2);
    assert_same_fit(&undisturbed, &params, &classes, None);
    // A loss adds some five requests, so these strides fall on different kinds.
    for stride in [7, 9, 11, 14, 17] {
        let fatal_requests = (stride % 5..undisturbed.n_requests.load(Relaxed)).step_by(stride).collect();
        let cluster = InProcess { fatal_requests, ..InProcess::new(&x, 2) };
        assert_same_fit(&cluster, &params, &classes, None);
        assert!(cluster.n_replacements.load(Relaxed) > 2);
    }
}

#[test]
fn a_worker_that_cannot_be_replaced_ends_the_fit() {
    let (x, classes) = sorted_classes(200, 3);
    let params = Params::default();
    let dying = InProcess { fatal_requests: (6..1000).collect(), ..InProcess::new(&x, 2) };
    assert_fails(dying.fit(&params, &classes, None), &["lost 3 times"]);

    let samples = (&(&x + 1.0)).into_samples().unwrap().into_owned();
    let changing = InProcess { samples, fatal_requests: vec![6], ..InProcess::new(&x, 2) };
    assert_fails(changing.fit(&params, &classes, None), &["rows were different"]);
}

#[test]
fn useless_models_get_their_warnings() {
    let x = noise(N_ROWS, 20, 4);
    let rare: Vec<bool> = (0..N_ROWS).map(|row| row % 10 == 0).collect();
    let rare = Targets::Labels(Labels::new(&rare).unwrap());
    let mut params = params(Task::Svc, Kernel::rbf(50.0));
    params.c = 0.01;
    let model = InProcess::new(&x, 2).fit(&params, &rare, None).unwrap();
    let warnings = model.report().warnings.join("\n");
    assert!(
        warnings.contains("nearly the identity") && warnings.contains("all 2000 training rows"),
        "{warnings}"
    );
}

#[test]
fn errors_name_their_cause_and_the_row_among_all() {
    let (mut x, classes) = sorted_classes(200, 3);
    let fit = |x: &Array2<f64>, change: fn(&mut Params)| {
        let mut params = Params::default();
        change(&mut params);
        InProcess::new(x, 2).fit(&params, &classes, None)
    };
    assert_fails(fit(&x, |params| params.kernel = Kernel::Precomputed), &["precomputed", "cluster"]);
    assert_fails(fit(&x, |params| params.solver = Solver::Clarabel), &["clarabel", "cluster"]);
    assert_fails(fit(&x, |params| params.n_landmarks = Some(9)), &["n_landmarks", "cluster"]);
    assert_fails(fit(&noise(199, 3, 1), |_| ()), &["199 samples", "200 labels"]);
    x[[77, 1]] = 1e200;
    let overflow = fit(&x, |params| params.kernel = Kernel::Linear);
    assert!(matches!(overflow, Err(Error::Overflow { row: 77 })), "{overflow:?}");
}
