//! Standardise, split, fit and evaluate: setosa against the other irises, by their sepals.

use gramsvm::io::Reader;
use gramsvm::ndarray::{Array1, Axis, s};
use gramsvm::{Kernel, Label, Svc, train_test_split};

fn main() -> gramsvm::Result<()> {
    let data = Reader::new().read(concat!(env!("CARGO_MANIFEST_DIR"), "/data/iris.csv"))?;
    let sepals = data.samples.to_dense().slice_move(s![.., ..2]);
    let y: Array1<i8> = data
        .targets
        .to_labels()?
        .iter()
        .map(|label| if *label == Label::parse("setosa") { -1 } else { 1 })
        .collect();

    // The means and deviations come from the training rows alone.
    let split = train_test_split(y.len(), &data.targets, 0.3, 0)?;
    let train = sepals.select(Axis(0), &split.train);
    let means = train.sum_axis(Axis(0)) / train.nrows() as f64;
    let deviations = train.std_axis(Axis(0), 0.0);
    let x = (sepals - means) / deviations;
    let x_train = x.select(Axis(0), &split.train);
    let y_train = y.select(Axis(0), &split.train);
    let x_test = x.select(Axis(0), &split.test);
    let y_test = y.select(Axis(0), &split.test);

    for (name, c) in [("soft", 1.0), ("hard", f64::INFINITY)] {
        let model = Svc::new().kernel(Kernel::Linear).c(c).fit(&x_train, &y_train)?;
        println!(
            "{name} margin: w = {:.4}, b = {:.4}",
            model.weights().unwrap_or_default(),
            model.intercept()
        );
        println!(
            "  {} support vectors on the margin, {} at the bound",
            model.support_on_margin().len(),
            model.support_at_bound().len()
        );
        println!("  test accuracy {:.4}", model.accuracy(&x_test, &y_test)?);
    }
    Ok(())
}
