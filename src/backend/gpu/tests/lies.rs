//! A device that goes wrong and reports no error, played by altered shaders.

use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array1, Array2};

use crate::backend::gpu::context::Context;
use crate::backend::gpu::shader::Stage;
use crate::{Compute, Device, Error, Gram, Kernel, Result, Svc, Usage};

/// The name is these tests' alone, and so is the device that it opens.
const ADAPTER: &str = ")";

/// What to replace in the WGSL, and a word of the complaint that must follow.
struct Lie {
    honest: &'static str,
    altered: &'static str,
    complaint: &'static str,
}

const BEGIN: &str = "begin(workgroup.x, thread);";
const STORE: &str = "results[at] = word;";
const VALUE: &str = "let word = bitcast<u32>(value);";

const SKIPS_A_WORKGROUP: Lie = Lie {
    honest: BEGIN,
    altered: "if workgroup.x == 1u { return; } begin(workgroup.x, thread);",
    complaint: "skipped 1 of",
};
const CUTS_LOOPS_SHORT: Lie =
    Lie { honest: "tile < place.end_tile;", altered: "tile + 1u < place.end_tile;", complaint: "skipped" };
const LOSES_ONE_RESULT: Lie =
    Lie { honest: STORE, altered: "results[at] = select(word, 0u, at == 5u);", complaint: "checksum" };
const COMPUTES_ZEROS: Lie = Lie { honest: VALUE, altered: "let word = 0u;", complaint: "the CPU gives" };
const COMPUTES_ONE_NAN: Lie = Lie {
    honest: VALUE,
    altered: "let word = select(bitcast<u32>(value), 0x7fc00000u, at == 5u);",
    complaint: "NaN",
};
const COMPUTES_WRONGLY: Lie = Lie {
    honest: VALUE,
    altered: "let word = bitcast<u32>(value * 1.05 + 0.1);",
    complaint: "the CPU gives",
};
/// A spot check may miss these rows. The certificate does not.
const SPOILS_ONE_WORKGROUP: Lie = Lie {
    honest: VALUE,
    altered: "let word = bitcast<u32>(value + select(0.0, 3.0, at / 64u == 6u));",
    complaint: "reported no error",
};
/// Far longer than the timeout that goes with it, and then it ends by itself.
const HANGS: Lie = Lie {
    honest: BEGIN,
    altered: "begin(workgroup.x, thread);
              for (var turn = 0u; turn < 9000u; turn++) { thread_checksum += turn * thread_checksum + row_starts[0]; }",
    complaint: "did not answer",
};

impl Lie {
    /// Makes a call on a device whose shaders for this stage tell this lie. Under `auto` it must be right, and
    /// under `gpu` an error.
    fn expose(&self, stage: Stage, call: impl Fn(Compute) -> Result<(Array2<f64>, Usage)>) {
        let (expected, _) = call(Device::Cpu.into()).unwrap();
        for device in [Device::Auto, Device::Gpu] {
            let context = Context::open(ADAPTER, |_| true).unwrap();
            let Self { honest, altered, .. } = *self;
            context.pipelines.alter(move |shader, source| {
                assert!(source.contains(honest));
                if shader.stage == stage { source.replace(honest, altered) } else { source }
            });
            if self.altered == HANGS.altered {
                context.timeout_millis.store(1, Relaxed);
            }
            let complaint = match call(Compute {
                device,
                adapter: Some(ADAPTER.into()),
                ..Compute::default()
            }) {
                Ok((found, usage)) if device == Device::Auto => {
                    assert!((found - &expected).iter().all(|error| error.abs() < 2e-3), "{}", self.altered);
                    assert!(usage.dispatches > 0);
                    usage.fallback.unwrap_or_default()
                }
                Err(Error::Device(cause)) if device == Device::Gpu => cause,
                other => panic!("{device} with {:?} gave {:?}", self.altered, other.map(|(_, usage)| usage)),
            };
            assert!(complaint.contains(self.complaint), "{:?} drew {complaint:?}", self.altered);
        }
    }
}

#[test]
fn a_lying_device_hands_over_to_the_cpu_or_is_an_error() {
    if super::is_switched_off() {
        return;
    }
    let x = Array2::from_shape_fn((600, 3), |(row, feature)| ((row * row + 7 * feature * row) as f32).sin());
    let y: Array1<bool> = x.rows().into_iter().map(|row| row[0] * row[1] > 0.0).collect();
    let classifier = Svc::new().tol(1e-4).device(Device::Cpu);
    let reference = classifier.fit(&x, &y).unwrap();

    let fit = |compute: Compute| {
        let mut params = crate::Params::from(classifier.clone());
        params.compute = compute;
        let mut model = params.fit(&x, &crate::Targets::Labels(crate::Labels::new(&y)?), None)?;
        let report = model.report().clone();
        assert!(report.converged());
        assert_eq!(
            report.usage.fallback.is_some(),
            report.warnings.iter().any(|text| text.contains("GPU failed"))
        );
        model.set_compute(Device::Cpu);
        Ok((model.decision_function(&x)?, report.usage))
    };
    let predict = |compute: Compute| {
        let mut model = reference.clone();
        model.set_compute(compute);
        model.scores_and_usage(&x)
    };
    let matrix = |compute: Compute| {
        let mut values = Array2::<f32>::zeros((600, 600));
        let usage = Gram::new(Kernel::rbf(1.0)).device(compute).compute_into(&x, &x, values.view_mut())?;
        Ok((values.mapv(f64::from), usage))
    };
    let wide_product = |compute: Compute| {
        let gram = Gram::new(Kernel::rbf(1.0)).device(compute);
        let (sums, usage) = gram.product_with_usage(&x, &x, &Array2::from_elem((600, 9), 0.01))?;
        Ok((sums.mapv(f64::from), usage))
    };

    // These come first, so that their shaders have ended before the process does.
    HANGS.expose(Stage::Product, predict);
    HANGS.expose(Stage::Product, fit);
    for lie in [
        SKIPS_A_WORKGROUP,
        CUTS_LOOPS_SHORT,
        LOSES_ONE_RESULT,
        COMPUTES_ZEROS,
        COMPUTES_ONE_NAN,
        COMPUTES_WRONGLY,
    ] {
        lie.expose(Stage::Product, fit);
        lie.expose(Stage::Product, predict);
        lie.expose(Stage::Block, matrix);
    }
    COMPUTES_ZEROS.expose(Stage::WideProduct, wide_product);
    SPOILS_ONE_WORKGROUP.expose(Stage::Product, fit);
}
