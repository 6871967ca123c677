//! Gram, product, fit and predict, on the CPU and on the best adapter. The adapter's name is in each
//! benchmark's, because a software adapter's times say nothing about a GPU.

use criterion::{Criterion, Throughput};
use gramsvm::ndarray::{Array1, Array2};
use gramsvm::{Device, Gram, Kernel, Svc};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const ROWS: usize = 2000;

fn main() -> gramsvm::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut devices = vec![(Device::Cpu, "cpu".to_owned())];
    if let Some(adapter) = gramsvm::hardware::adapters().first() {
        devices.push((Device::Gpu, format!("{} {}", adapter.kind, adapter.name)));
    }
    for features in [16, 128] {
        let [x, other] = [(); 2]
            .map(|()| Array2::from_shape_simple_fn((ROWS, features), || random.random_range(-1.0..1.0f32)));
        let y: Array1<bool> = x.rows().into_iter().map(|row| row[0] + row[1] * row[2] > 0.0).collect();
        let kernel = Kernel::rbf(1.0 / features as f64);
        let coefficients = x.column(0);
        let expected =
            Svc::new().kernel(kernel.clone()).device(Device::Cpu).fit(&x, &y)?.decision_function(&other)?;
        for (device, name) in devices.iter().cloned() {
            let gram = Gram::new(kernel.clone()).device(device);
            let svc = Svc::new().kernel(kernel.clone()).device(device);
            let model = svc.fit(&x, &y)?;
            assert!(model.report().converged());
            let errors = model.decision_function(&other)? - &expected;
            assert!(errors.iter().all(|error| error.abs() < 0.01));

            let mut group = criterion.benchmark_group(format!("{name}/{features} features"));
            group.bench_function("fit", |bench| bench.iter(|| svc.fit(&x, &y)));
            group.bench_function("predict", |bench| bench.iter(|| model.predict(&other)));
            group.throughput(Throughput::Elements((ROWS * ROWS) as u64));
            group.bench_function("gram", |bench| bench.iter(|| gram.compute(&other, &x)));
            group.bench_function("product", |bench| bench.iter(|| gram.product(&other, &x, &coefficients)));
        }
    }
    criterion.final_summary();
    Ok(())
}
