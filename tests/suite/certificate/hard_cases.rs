//! Seeded fits of every kind, on data that are hard on floating point.

use std::time::Duration;

use gramsvm::{Device, Gamma, Kernel, Labels, Learner, Model, MultiClass, Params, Solver, Targets, Task};
use ndarray::{Array2, Axis, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::generate::{TASKS, noise, params, thinned};

type Random = Xoshiro256PlusPlus;

#[derive(Clone, Copy, Debug)]
pub enum Flaw {
    None,
    Offset,
    Unscaled,
    NearDuplicates,
    Binary,
    SparseUnscaled,
    Outlier,
    EmptyRows,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Cold,
    Warm,
    Batches,
    Clarabel,
}

pub struct HardCase {
    pub params: Params,
    pub x: Array2<f64>,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    flaws: [Flaw; 2],
    route: Route,
}

fn power_of_ten(random: &mut Random, least: f64, most: f64) -> f64 {
    10f64.powf(random.random_range(least..most))
}

fn spoil(x: &mut Array2<f64>, flaw: Flaw, random: &mut Random) {
    let (n_rows, n_features) = x.dim();
    match flaw {
        Flaw::None => {}
        Flaw::Offset => *x += power_of_ten(random, 0.0, 3.5),
        Flaw::Unscaled => {
            x.columns_mut().into_iter().for_each(|mut column| column *= power_of_ten(random, -2.0, 3.0))
        }
        Flaw::NearDuplicates => {
            let distance = *[0.0, 1e-12, 1e-8, 1e-4].choose(random).unwrap();
            for row in (1..n_rows).step_by(2) {
                let copy = x
                    .row(random.random_range(0..row))
                    .mapv(|v| v + distance * random.random_range(-1.0..1.0));
                x.row_mut(row).assign(&copy);
            }
        }
        Flaw::Binary => x.mapv_inplace(|value| f64::from(value > 0.3)),
        Flaw::SparseUnscaled => {
            *x *= &thinned(n_rows, n_features, 0.2, random.random());
            *x *= power_of_ten(random, 0.0, 2.0);
        }
        Flaw::Outlier => x[[random.random_range(0..n_rows), 0]] = power_of_ten(random, 2.0, 7.0),
        Flaw::EmptyRows => x.slice_mut(s![..;7, ..]).fill(0.0),
    }
}

fn choose_kernel(random: &mut Random) -> Kernel {
    let value = Gamma::Value(power_of_ten(random, -3.0, 1.0));
    let gamma = *[Gamma::Scale, Gamma::Scale, Gamma::Auto, value].choose(random).unwrap();
    let coef0 = *[0.0, 0.0, 1.0, -0.5].choose(random).unwrap();
    match random.random_range(0..14) {
        0..3 => Kernel::Linear,
        3..7 => Kernel::polynomial(gamma, random.random_range(1..=4), coef0),
        7..11 => Kernel::rbf(gamma),
        11 => Kernel::sigmoid(gamma, coef0),
        12 => Kernel::Precomputed,
        _ => Kernel::custom(|x: &[f64], y: &[f64]| {
            1.0 / (1.0 + x.iter().zip(y).map(|(x, y)| (x - y).abs()).sum::<f64>())
        }),
    }
}

impl HardCase {
    pub fn new(seed: u64, device: Device) -> Self {
        let random = &mut Random::seed_from_u64(seed);
        // Larger problems have several working sets, shrinking, and the linear kernel's own solvers.
        let n_rows = if random.random_bool(0.08) {
            random.random_range(300..1300)
        } else {
            random.random_range(8..150)
        };
        let n_features = *[1, 2, 3, 5, 5, 10, 20, 30].choose(random).unwrap();
        let mut x = noise(n_rows, n_features, random.random());

        let mut params = params(*TASKS.choose(random).unwrap(), choose_kernel(random));
        params.c = power_of_ten(random, -4.0, 6.0);
        params.epsilon = *[0.0, 0.01, 0.1, 0.1].choose(random).unwrap();
        params.time_limit = Some(Duration::from_secs(2));
        params.compute = device.into();
        if params.task.is_classification() {
            let modes = [MultiClass::OneVsOne, MultiClass::OneVsRest, MultiClass::CrammerSinger];
            params.multi_class =
                *modes[..if params.task == Task::Svc { 3 } else { 2 }].choose(random).unwrap();
        }

        let label_noise = *[0.0, 0.3, 3.0].choose(random).unwrap();
        let signal = x.column(0).mapv(f64::sin) + x.mean_axis(Axis(1)).unwrap();
        let mut y: Vec<f64> =
            signal.iter().map(|value| value + label_noise * random.random_range(-1.0..1.0)).collect();
        let n_classes = random.random_range(2..=4);
        if params.task.is_classification() {
            let values = y.clone();
            let rank = |value: &f64| values.iter().filter(|&other| other < value).count();
            y = values.iter().map(|value| (n_classes * rank(value) / n_rows) as f64).collect();
            // Every class is among the first rows, which have weight and make the first batch.
            (0..n_classes).for_each(|class| y[class] = class as f64);
        }

        let mut weights = vec![1.0; n_rows];
        if random.random_bool(0.4) {
            weights.fill_with(|| power_of_ten(random, -4.5, 4.5));
            weights[n_classes..].iter_mut().step_by(9).for_each(|weight| *weight = 0.0);
        }
        params.nu = random.random_range(0.02..1.0);
        if params.task == Task::NuSvc {
            let of_class = |class: usize| {
                (0..n_rows).filter(|&row| y[row] == class as f64).map(|row| weights[row]).sum()
            };
            let lightest = (0..n_classes).map(of_class).fold(f64::INFINITY, f64::min);
            params.nu *= 2.0 * lightest / weights.iter().sum::<f64>();
        }

        use Flaw::*;
        let all = [None, Offset, Unscaled, NearDuplicates, Binary, SparseUnscaled, Outlier, EmptyRows];
        let flaws = [
            *all.choose(random).unwrap(),
            if random.random_bool(0.3) { *all.choose(random).unwrap() } else { None },
        ];
        flaws.iter().for_each(|&flaw| spoil(&mut x, flaw, random));
        let is_precomputed = matches!(params.kernel, Kernel::Precomputed);
        if is_precomputed {
            x = x.dot(&x.t()).as_standard_layout().into_owned();
        }

        let is_joint = params.multi_class == MultiClass::CrammerSinger;
        let is_convex = matches!(params.kernel, Kernel::Linear | Kernel::Rbf { .. });
        let route = match random.random_range(0..10) {
            0..2 => Route::Warm,
            2..4 if !is_joint && !is_precomputed => Route::Batches,
            4 if !is_joint && is_convex && n_rows < 80 => Route::Clarabel,
            _ => Route::Cold,
        };
        if route == Route::Clarabel {
            params.solver = Solver::Clarabel;
        }
        Self { params, x, y, weights, flaws, route }
    }

    pub fn fit(&self) -> gramsvm::Result<Model> {
        let targets = match self.params.task {
            Task::OneClass => Targets::None,
            Task::Svr | Task::NuSvr => Targets::Values(self.y.clone()),
            _ => Targets::Labels(Labels::new(&self.y)?),
        };
        let weights = Some(&self.weights[..]);
        match self.route {
            Route::Cold | Route::Clarabel => self.params.fit(&self.x, &targets, weights),
            Route::Warm => {
                let mut other = self.params.clone();
                other.c *= 7.0;
                other.nu *= 0.9;
                other.max_iterations = Some(5000);
                let earlier = other.fit(&self.x, &targets, weights).ok();
                self.params.fit_from(earlier.as_ref(), &self.x, &targets, weights)
            }
            Route::Batches => {
                let mut learner = Learner::new(self.params.clone());
                let n_rows = self.y.len();
                let mut learn = |rows: Vec<usize>, max_iterations: Option<u64>| {
                    learner.params.max_iterations = max_iterations;
                    let weights: Vec<f64> = rows.iter().map(|&row| self.weights[row]).collect();
                    learner
                        .partial_fit(&self.x.select(Axis(0), &rows), &targets.select(&rows), Some(&weights))
                        .cloned()
                };
                learn((0..2 * n_rows / 3).collect(), Some(20_000))?;
                learn((2 * n_rows / 3..n_rows).collect(), None)
            }
        }
    }
}

impl std::fmt::Display for HardCase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Params { task, kernel, multi_class, c, nu, epsilon, .. } = &self.params;
        let weighted =
            if self.weights.iter().all(|&weight| weight == 1.0) { "unweighted" } else { "weighted" };
        write!(f, "{task} {multi_class}, {kernel}, C {c:.1e}, nu {nu:.2}, epsilon {epsilon}, ")?;
        write!(f, "{:?}, {weighted}, {:?}, {:?}", self.x.dim(), self.flaws, self.route)
    }
}
