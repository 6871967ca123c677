//! Three interleaved spirals, by each way of telling several classes apart, and by landmarks.

use gramsvm::ndarray::{Array1, Array2};
use gramsvm::{Kernel, MultiClass, Svc};

fn spirals(rows: usize) -> (Array2<f64>, Array1<&'static str>) {
    let x = Array2::from_shape_fn((rows, 2), |(row, axis)| {
        let radius = 0.2 + row as f64 / rows as f64;
        let angle = 7.0 * radius + std::f64::consts::TAU * (row % 3) as f64 / 3.0 + 0.3 * (row as f64).sin();
        radius * if axis == 0 { angle.cos() } else { angle.sin() }
    });
    (x, (0..rows).map(|row| ["red", "green", "blue"][row % 3]).collect())
}

fn main() -> gramsvm::Result<()> {
    let (x, y) = spirals(3000);
    let (x_test, y_test) = spirals(700);
    let svc = Svc::new().kernel(Kernel::rbf(10.0)).c(10.0);
    for scheme in [MultiClass::OneVsOne, MultiClass::OneVsRest, MultiClass::CrammerSinger] {
        let model = svc.clone().multi_class(scheme).fit(&x, &y)?;
        let accuracy = model.accuracy(&x_test, &y_test)?;
        let gap = model.report().kkt_gap;
        println!(
            "{scheme:14} accuracy {accuracy:.4}, {} support vectors, KKT gap {gap:.5}",
            model.support().len()
        );
    }
    println!("100 landmarks  accuracy {:.4}", svc.n_landmarks(100).fit(&x, &y)?.accuracy(&x_test, &y_test)?);
    Ok(())
}
