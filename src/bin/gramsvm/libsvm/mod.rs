//! Stand-ins for LIBSVM 3.37's `svm-train` and `svm-predict`: their flags, their result lines and their model files.

mod predict;
mod train;

use anyhow::Result;
use gramsvm::Targets;
pub use predict::SvmPredict;
pub use train::{SvmTrain, gather_weights};

/// A number as C's `%g` prints it, with so many significant digits.
fn general(number: f64, digits: i32) -> String {
    let scientific = format!("{number:.*e}", digits as usize - 1);
    let Some((mantissa, Ok(exponent))) =
        scientific.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>()))
    else {
        return scientific.to_lowercase();
    };
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    if (-4..digits).contains(&exponent) {
        trim(&format!("{number:.*}", (digits - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}

/// How predictions compare with the truth, in LIBSVM's three measures.
struct Agreement {
    correct: usize,
    percent: String,
    squared_error: String,
    squared_correlation: String,
}

impl Agreement {
    fn new(truth: &Targets, predicted: &[f64]) -> Result<Self> {
        let (truth, count) = (truth.to_values()?, predicted.len() as f64);
        let mean = |term: &dyn Fn(f64, f64) -> f64| {
            truth.iter().zip(predicted).map(|(&a, &b)| term(a, b)).sum::<f64>() / count
        };
        let (of_truth, of_predicted) = (mean(&|a, _| a), mean(&|_, b| b));
        let variances = mean(&|a, _| (a - of_truth).powi(2)) * mean(&|_, b| (b - of_predicted).powi(2));
        let correct = truth.iter().zip(predicted).filter(|(a, b)| a == b).count();
        Ok(Self {
            correct,
            percent: general(100.0 * correct as f64 / count, 6),
            squared_error: general(mean(&|a, b| (a - b).powi(2)), 6),
            squared_correlation: general(
                mean(&|a, b| (a - of_truth) * (b - of_predicted)).powi(2) / variances,
                6,
            ),
        })
    }
}

fn laplace_line(lead: &str, scale: f64) -> String {
    let model = "target value = predicted value + z,\nz: Laplace distribution e^(-|z|/sigma)/(2sigma)";
    format!("Prob. model for test data: {model},sigma={lead}{}\n", general(scale, 6))
}
