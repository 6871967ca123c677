//! Learns a curve from a stream in bounded memory, with a checkpoint on the way, then refits with another C.

use gramsvm::ndarray::Array2;
use gramsvm::{Kernel, Learner, Metric, Svr, Targets};

fn batch(number: usize) -> (Array2<f64>, Targets) {
    let x =
        Array2::from_shape_fn((500, 1), |(row, _)| 6.0 * ((500 * number + row) as f64 * 0.618_034).fract());
    let y = Targets::Values(x.iter().map(|x| x.sin() + 0.1 * (1000.0 * x).sin()).collect());
    (x, y)
}

fn main() -> gramsvm::Result<()> {
    let mut learner = Learner::new(Svr::new().kernel(Kernel::rbf(1.0)));
    let (x_test, y_test) = batch(99);
    learner.max_rows = Some(800);
    for (x, y) in (0..5).map(batch) {
        let r2 = Metric::R2.of(learner.partial_fit(&x, &y, None)?, &x_test, &y_test)?;
        println!("R^2 {r2:.4} with {} rows kept", learner.n_rows());
        learner = Learner::from_bytes(&learner.to_bytes()?)?;
    }

    let (x, y) = batch(0);
    let mut params = learner.params;
    let first = params.fit(&x, &y, None)?;
    params.c *= 1.2;
    let second = params.fit_from(Some(&first), &x, &y, None)?;
    println!(
        "{} steps from nothing, and {} more for a larger C",
        first.report().iterations,
        second.report().iterations
    );
    Ok(())
}
