//! The numbers that both of LIBSVM's tools print.

use anyhow::Result;
use gramsvm::Targets;

/// A number as C's `%g` prints it, with so many significant digits.
pub fn printf_g(number: f64, digits: i32) -> String {
    let scientific = format!("{number:.*e}", digits as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    // Infinity and NaN have no exponent.
    let Ok(exponent) = exponent.parse::<i32>() else { return scientific.to_lowercase() };
    if (-4..digits).contains(&exponent) {
        let decimals = (digits - 1 - exponent) as usize;
        without_trailing_zeros(&format!("{number:.decimals$}")).to_owned()
    } else {
        format!("{}e{exponent:+03}", without_trailing_zeros(mantissa))
    }
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// How predictions compare with the truth, in LIBSVM's three measures.
pub struct Agreement {
    pub correct: usize,
    pub percent: String,
    pub squared_error: String,
    pub squared_correlation: String,
}

impl Agreement {
    pub fn new(truth: &Targets, predicted: &[f64]) -> Result<Self> {
        let truth = truth.to_values()?;
        let count = predicted.len() as f64;
        let mean = |term: &dyn Fn(f64, f64) -> f64| {
            truth.iter().zip(predicted).map(|(&a, &b)| term(a, b)).sum::<f64>() / count
        };
        let true_mean = mean(&|a, _| a);
        let predicted_mean = mean(&|_, b| b);
        let true_variance = mean(&|a, _| (a - true_mean).powi(2));
        let predicted_variance = mean(&|_, b| (b - predicted_mean).powi(2));
        let covariance = mean(&|a, b| (a - true_mean) * (b - predicted_mean));
        let correct = truth.iter().zip(predicted).filter(|(a, b)| a == b).count();
        Ok(Self {
            correct,
            percent: printf_g(100.0 * correct as f64 / count, 6),
            squared_error: printf_g(mean(&|a, b| (a - b).powi(2)), 6),
            squared_correlation: printf_g(covariance.powi(2) / (true_variance * predicted_variance), 6),
        })
    }
}

/// Describes a regression's errors. `svm-train` puts a `space` before the scale, and `svm-predict` none.
pub fn laplace_line(space: &str, scale: f64) -> String {
    let model = "target value = predicted value + z,\nz: Laplace distribution e^(-|z|/sigma)/(2sigma)";
    format!("Prob. model for test data: {model},sigma={space}{}\n", printf_g(scale, 6))
}
