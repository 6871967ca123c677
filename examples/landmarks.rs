//! A fit on landmarks beside the exact one, and the same features for use elsewhere.

use gramsvm::ndarray::Array2;
use gramsvm::{Kernel, Nystroem, Svc};

/// Points on a board of four by four squares, and their squares' colours.
fn board(rows: std::ops::Range<usize>) -> (Array2<f64>, Vec<bool>) {
    let x = Array2::from_shape_fn((rows.len(), 2), |(row, axis)| {
        4.0 * ((rows.start + row) as f64 * [0.754_877_666, 0.569_840_291][axis]).fract()
    });
    let y = x.outer_iter().map(|point| (point[0].floor() + point[1].floor()) % 2.0 == 0.0).collect();
    (x, y)
}

fn main() -> gramsvm::Result<()> {
    let (x, y) = board(0..20_000);
    let (x_test, y_test) = board(20_000..22_000);
    let kernel = Kernel::rbf(2.0);
    let exact = Svc::new().kernel(kernel.clone()).c(10.0);
    for model in [exact.fit(&x, &y)?, exact.n_landmarks(150).fit(&x, &y)?] {
        let kind = if model.is_approximate() { "approximate" } else { "exact" };
        println!(
            "{kind}: {} vectors, accuracy {:.4}",
            model.support().len(),
            model.accuracy(&x_test, &y_test)?
        );
    }

    let features = Nystroem::fit(&kernel, &x, 150, 0)?.transform(&x_test)?;
    println!(
        "a row's kernel value with itself is 1, and its features give {:.4}",
        features.row(0).dot(&features.row(0))
    );
    Ok(())
}
