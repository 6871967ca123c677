//! Judges a fitted model in double-double arithmetic, from its public parts and with no slack at the bounds.
//! It shares no code with the library's certificate.

use gramsvm::{Gamma, Kernel, Machine, Model, MultiClass, Task};
use ndarray::{Array2, ArrayView1};
use twofloat::TwoFloat;

/// The training data of a model. A class is its own position among the labels.
pub struct Training<'a> {
    pub x: &'a Array2<f64>,
    pub y: &'a [f64],
    pub weights: &'a [f64],
}

/// The worst of a model's machines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ruling {
    pub kkt_gap: f64,
    /// How far a group's sum is from what it must be, as a share of its terms. Infinite if a bound is broken.
    pub infeasibility: f64,
    /// How far a gradient can move when the coefficients are rounded to float64: `2⁻⁵³ maxᵢ Σⱼ |βⱼ Kᵢⱼ|`.
    pub float64_floor: f64,
}

impl Ruling {
    fn or_worse(self, other: Self) -> Self {
        let worse = |a: f64, b: f64| if a.is_nan() || a > b { a } else { b };
        Self {
            kkt_gap: worse(self.kkt_gap, other.kkt_gap),
            infeasibility: worse(self.infeasibility, other.infeasibility),
            float64_floor: worse(self.float64_floor, other.float64_floor),
        }
    }
}

struct Variable {
    value: f64,
    can_rise: bool,
    can_fall: bool,
    is_within_bounds: bool,
    gradient: TwoFloat,
}

impl Variable {
    fn new(value: f64, one_end: f64, other_end: f64, gradient: TwoFloat) -> Self {
        let lower = one_end.min(other_end);
        let upper = one_end.max(other_end);
        let is_within_bounds = (lower..=upper).contains(&value);
        Self { value, can_rise: value < upper, can_fall: value > lower, is_within_bounds, gradient }
    }
}

/// Variables whose values must add up to `sum`.
fn judge_group<'a>(variables: impl Iterator<Item = &'a Variable> + Clone, sum: f64) -> Ruling {
    let gradients =
        |can: fn(&Variable) -> bool| variables.clone().filter(move |v| can(v)).map(|v| v.gradient);
    let lowest = gradients(|variable| variable.can_rise).reduce(TwoFloat::min);
    let highest = gradients(|variable| variable.can_fall).reduce(TwoFloat::max);
    let kkt_gap = lowest.zip(highest).map_or(0.0, |(lowest, highest)| (highest - lowest).hi());
    let excess = variables.clone().fold(TwoFloat::from(-sum), |total, variable| total + variable.value);
    let size: f64 = variables.clone().map(|variable| variable.value.abs()).sum();
    let is_within_bounds = variables.clone().all(|variable| variable.is_within_bounds);
    let infeasibility =
        if is_within_bounds { excess.hi().abs() / (size + f64::MIN_POSITIVE) } else { f64::INFINITY };
    Ruling { kkt_gap, infeasibility, float64_floor: 0.0 }
}

/// For `x ≤ 0`, by halving, a Taylor series and squaring. The crate's own has too few digits.
fn exp(x: TwoFloat) -> TwoFloat {
    if x < -600.0 {
        return TwoFloat::from(0.0);
    }
    let halvings = (64.0 * x.hi().abs()).max(1.0).log2().ceil() as i32;
    let small = x * 0.5f64.powi(halvings);
    let series = (1..=13).rev().fold(TwoFloat::from(1.0), |sum, power| sum * small / f64::from(power) + 1.0);
    (0..halvings).fold(series, |power, _| power * power)
}

fn kernel_value(kernel: &Kernel, x: ArrayView1<'_, f64>, y: ArrayView1<'_, f64>, column: usize) -> TwoFloat {
    let zero = TwoFloat::from(0.0);
    let (x, y) = (x.to_slice().unwrap(), y.to_slice().unwrap());
    let dot = || x.iter().zip(y).fold(zero, |sum, (&a, &b)| sum + TwoFloat::new_mul(a, b));
    let gamma = if let Some(Gamma::Value(gamma)) = kernel.gamma() { gamma } else { f64::NAN };
    match kernel {
        Kernel::Linear => dot(),
        Kernel::Polynomial { degree, coef0, .. } => {
            let base = dot() * gamma + *coef0;
            (0..*degree).fold(TwoFloat::from(1.0), |power, _| power * base)
        }
        Kernel::Rbf { .. } => {
            let differences = x.iter().zip(y).map(|(&a, &b)| TwoFloat::new_sub(a, b));
            exp(differences.fold(zero, |sum, difference| sum + difference * difference) * -gamma)
        }
        Kernel::Sigmoid { coef0, .. } => {
            let argument = dot() * gamma + *coef0;
            let decay = exp(argument.abs() * -2.0);
            // One Newton step gives the quotient all its digits.
            let rough = (1.0 - decay.hi()) / (1.0 + decay.hi());
            let quotient = (1.0 - decay - (decay + 1.0) * rough) / (1.0 + decay.hi()) + rough;
            quotient * argument.hi().signum()
        }
        Kernel::Precomputed => x[column].into(),
        Kernel::Custom(function) => function.value(x, y).into(),
        _ => unimplemented!("the referee lacks the kernel {kernel}"),
    }
}

/// A machine's coefficient and kernel sum at each training row.
struct Expansion {
    coefficients: Vec<f64>,
    at_bound: Vec<bool>,
    sums: Vec<TwoFloat>,
    float64_floor: f64,
}

impl Expansion {
    /// `kernel` has a column for each support vector.
    fn new(model: &Model, machine: &Machine, kernel: &Array2<TwoFloat>) -> Self {
        let mut coefficients = vec![0.0; kernel.nrows()];
        let mut at_bound = vec![false; kernel.nrows()];
        for (term, &vector) in machine.vectors.iter().enumerate() {
            coefficients[model.support()[vector as usize]] = machine.coefficients[term];
            at_bound[model.support()[vector as usize]] = machine.at_bound[term];
        }
        let mut sums = Vec::new();
        let mut largest_size = 0.0f64;
        for values in kernel.rows() {
            let terms =
                machine.vectors.iter().zip(&machine.coefficients).map(|(&at, &c)| values[at as usize] * c);
            sums.push(terms.clone().fold(TwoFloat::from(0.0), |sum, term| sum + term));
            largest_size = largest_size.max(terms.map(|term| term.hi().abs()).sum());
        }
        Self { coefficients, at_bound, sums, float64_floor: largest_size * f64::EPSILON / 2.0 }
    }
}

pub fn judge(model: &Model, training: &Training<'_>) -> Ruling {
    let x = training.x;
    let kernel = Array2::from_shape_fn((x.nrows(), model.support().len()), |(row, vector)| {
        let column = model.support()[vector];
        kernel_value(model.kernel(), x.row(row), x.row(column), column)
    });
    let expansions: Vec<Expansion> =
        model.machines().iter().map(|machine| Expansion::new(model, machine, &kernel)).collect();
    let float64_floor = expansions.iter().map(|expansion| expansion.float64_floor).fold(0.0, f64::max);
    let n_classes = model.labels().len();
    let rulings: Vec<Ruling> = match (model.task(), model.params().multi_class) {
        (Task::OneClass, _) => vec![judge_one_class(model, training, &expansions[0])],
        (Task::Svr | Task::NuSvr, _) => vec![judge_regression(model, training, &expansions[0])],
        (_, MultiClass::CrammerSinger) => judge_crammer_singer(model, training, &expansions),
        (_, MultiClass::OneVsRest) if n_classes > 2 => (0..n_classes)
            .zip(&expansions)
            .map(|(class, own)| {
                judge_two_sides(model, training, own, |y| if y == class { 1.0 } else { -1.0 })
            })
            .collect(),
        _ => (0..n_classes)
            .flat_map(|first| (first + 1..n_classes).map(move |second| (first, second)))
            .zip(&expansions)
            .map(|((first, second), own)| {
                judge_two_sides(model, training, own, |y| f64::from(y == second) - f64::from(y == first))
            })
            .collect(),
    };
    rulings.into_iter().fold(Ruling { float64_floor, ..Ruling::default() }, Ruling::or_worse)
}

/// `side` gives a class's sign in this machine, or zero if it takes no part.
fn judge_two_sides(
    model: &Model,
    training: &Training<'_>,
    own: &Expansion,
    side: impl Fn(usize) -> f64,
) -> Ruling {
    let signs: Vec<f64> = training.y.iter().map(|&y| side(y as usize)).collect();
    let rows = 0..signs.len();
    if model.task() == Task::Svc {
        let variables: Vec<Variable> = rows
            .map(|row| {
                let bound = signs[row] * model.params().c * training.weights[row];
                Variable::new(own.coefficients[row], 0.0, bound, own.sums[row] - signs[row])
            })
            .collect();
        return judge_group(variables.iter(), 0.0);
    }
    // Nu-SVC's coefficients and bounds are divided by its margin. Only the model can say which are exactly at
    // their bound, and those must be within rounding of it.
    let half_sum: f64 = own.coefficients.iter().map(|value| value.abs()).sum::<f64>() / 2.0;
    let total_weight: f64 = rows.clone().map(|row| signs[row].abs() * training.weights[row]).sum();
    let scale = half_sum / (model.params().nu * total_weight / 2.0);
    let judge_side = |sign: f64| {
        let variable = |row: usize| {
            let value = own.coefficients[row];
            let bound = sign * scale * training.weights[row];
            let is_at_bound = own.at_bound[row] && (value / bound - 1.0).abs() < 1e-11;
            Variable::new(value, 0.0, if is_at_bound { value } else { bound * (1.0 + 1e-11) }, own.sums[row])
        };
        let variables: Vec<Variable> = rows.clone().filter(|&row| signs[row] == sign).map(variable).collect();
        judge_group(variables.iter(), sign * half_sum)
    };
    judge_side(1.0).or_worse(judge_side(-1.0))
}

fn judge_one_class(model: &Model, training: &Training<'_>, own: &Expansion) -> Ruling {
    let variable =
        |row: usize| Variable::new(own.coefficients[row], 0.0, training.weights[row], own.sums[row]);
    let variables: Vec<Variable> = (0..training.weights.len()).map(variable).collect();
    judge_group(variables.iter(), model.params().nu * training.weights.iter().sum::<f64>())
}

fn judge_regression(model: &Model, training: &Training<'_>, own: &Expansion) -> Ruling {
    let params = model.params();
    let epsilon = if model.task() == Task::Svr { params.epsilon } else { 0.0 };
    let [rising, falling] = [1.0, -1.0].map(|sign: f64| {
        let variable = |row: usize| {
            let value = sign * (sign * own.coefficients[row]).max(0.0);
            let bound = sign * params.c * training.weights[row];
            Variable::new(value, 0.0, bound, own.sums[row] - training.y[row] + sign * epsilon)
        };
        (0..training.y.len()).map(variable).collect::<Vec<Variable>>()
    });
    // In nu-SVR, the coefficients' sizes add up to at most C ν W. If they fall short, the tube has no width.
    let most = params.c * params.nu * training.weights.iter().sum::<f64>() / 2.0;
    let reached: f64 = rising.iter().map(|variable| variable.value).sum();
    if model.task() == Task::Svr || reached < most * (1.0 - 1e-12) {
        return judge_group(rising.iter().chain(&falling), 0.0);
    }
    judge_group(rising.iter(), most).or_worse(judge_group(falling.iter(), -most))
}

fn judge_crammer_singer(model: &Model, training: &Training<'_>, expansions: &[Expansion]) -> Vec<Ruling> {
    // Two classes have one machine, which is the second's less the first's.
    let of_class = |class: usize| match expansions {
        [both] => (both, class as f64 - 0.5),
        _ => (&expansions[class], 1.0),
    };
    let judge_row = |row: usize| {
        let variable = |class: usize| {
            let (own, factor) = of_class(class);
            let is_own = f64::from(training.y[row] as usize == class);
            let bound = is_own * model.params().c * training.weights[row];
            Variable::new(
                factor * own.coefficients[row],
                f64::NEG_INFINITY,
                bound,
                own.sums[row] * factor - is_own,
            )
        };
        let variables: Vec<Variable> = (0..model.labels().len()).map(variable).collect();
        judge_group(variables.iter(), 0.0)
    };
    (0..training.y.len()).filter(|&row| training.weights[row] > 0.0).map(judge_row).collect()
}
