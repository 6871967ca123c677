//! A kernel matrix on the GPU, then one that is larger than its memory budget, tile by tile.

use gramsvm::ndarray::{Array2, s};
use gramsvm::{Compute, Device, Error, Gram, Kernel};

fn main() -> gramsvm::Result<()> {
    let x = Array2::from_shape_fn((3000, 8), |(row, feature)| ((row * (feature + 1)) as f32).sin());
    let matrix = Gram::new(Kernel::rbf(0.1))
        .device(Device::Gpu)
        .compute(x.slice(s![..3, ..]), x.slice(s![..5, ..]))?;
    println!("{matrix:.4}");

    let tight = Compute { device: Device::Gpu, device_memory_bytes: Some(8 << 20), ..Compute::default() };
    let mut total = 0.0;
    let usage = Gram::new(Kernel::rbf(0.1)).device(tight).for_each_tile(&x, &x, |tile| {
        total += tile.values.iter().map(|&value| f64::from(value)).sum::<f64>();
        Ok::<_, Error>(())
    })?;
    println!("{}", usage.device);
    println!(
        "a matrix of 36 MB went through 8 MB in {} dispatches; its mean is {:.4}",
        usage.dispatches,
        total / 9e6
    );
    Ok(())
}
