//! Every tile at its own edges with every index checked, and every shader's translation for other backends.

use std::sync::Arc;

use naga::valid::{Capabilities, ValidationFlags, Validator};
use ndarray::Array2;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{own_gpu, rank};
use crate::backend::dot_product::{DotProductKernel, Purpose};
use crate::backend::gpu::pipelines::{Pipelines, SHARD_SOURCE};
use crate::backend::gpu::samples::Encoding;
use crate::backend::gpu::shader::Shader;
use crate::backend::gpu::{Gpu, adapters, choice};
use crate::backend::{KernelLayout, Part, ResidentSamples, precise, rounding};
use crate::numeric::simd::Precision;
use crate::tuning::tiles::{self, Tile};
use crate::{IntoSamples, Kernel};

/// Samples that serve as rows and, from their start, as columns.
struct Case {
    layout: KernelLayout,
    samples: ResidentSamples<'static>,
    n_columns: usize,
}

/// Each formula in turn.
fn kernel(turn: usize, n_features: usize) -> Kernel {
    let gamma = 1.0 / n_features as f64;
    [Kernel::rbf(gamma), Kernel::polynomial(gamma, 3, 0.5), Kernel::sigmoid(gamma, -0.2)][turn % 3].clone()
}

impl Case {
    /// The samples differ in length by up to 2¹², and one is zero.
    fn new(kernel: &Kernel, [n_rows, n_columns, n_features]: [usize; 3], density: f64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(n_features as u64);
        let x = Array2::from_shape_fn((n_rows.max(n_columns), n_features), |(row, _)| {
            let is_filled = row != 2 && random.random_bool(density);
            f64::from(is_filled) * random.random_range(-2.0..2.0) / f64::from(1 << (row % 5 * 3))
        });
        let samples = Arc::new((&x).into_samples().unwrap().into_owned());
        let (layout, prepared) = KernelLayout::new(kernel, samples, Purpose::Evaluation).unwrap();
        let case = Self { layout, samples: prepared.into(), n_columns };
        assert_eq!(case.kernel().is_dense(), density == 1.0);
        case
    }

    fn kernel(&self) -> &DotProductKernel {
        let KernelLayout::DotProduct(kernel) = &self.layout else { panic!("a formula takes dot products") };
        kernel
    }

    fn shader(&self, precision: Precision, n_outputs: usize, tile: Tile) -> Shader {
        Shader::new(Encoding { kernel: self.kernel(), precision }, n_outputs, tile)
    }

    /// The rows are in reverse order.
    fn rows_and_columns(&self) -> (Vec<u32>, Vec<u32>) {
        (self.samples.all_indices().into_iter().rev().collect(), (0..self.n_columns as u32).collect())
    }

    /// A kernel value, and how far float32 may be from it.
    fn expected(&self, row: u32, column: u32) -> (f64, f64) {
        let [row, column] = [row as usize, column as usize];
        let formula = self.kernel().formula;
        let value = formula.value(self.samples.samples.row(row), self.samples.samples.row(column));
        let [of_row, of_column] = [row, column].map(|sample| self.samples.rounding[sample]);
        (value, rounding::value_allowance(formula, value, of_row, of_column, 0))
    }

    fn check_block(&self, gpu: &Gpu) -> Result<(), String> {
        let (rows, columns) = self.rows_and_columns();
        let mut values = vec![f32::NAN; rows.len() * columns.len()];
        let on_gpu = self.samples.on_gpu.with(self.samples.subset(&rows));
        gpu.block(self.kernel(), on_gpu, self.samples.subset(&columns), &mut values, columns.len())?;
        for (&row, values) in rows.iter().zip(values.chunks(columns.len())) {
            for (&column, &found) in columns.iter().zip(values) {
                let (value, allowance) = self.expected(row, column);
                compare(found.into(), value, allowance)?;
            }
        }
        Ok(())
    }

    fn check_product(&self, gpu: &Gpu, n_outputs: usize) -> Result<(), String> {
        let (rows, columns) = self.rows_and_columns();
        let part =
            Part::new(columns.clone(), (0..n_outputs).collect(), coefficients(columns.len() * n_outputs));
        let mut sums = vec![0.0; rows.len() * n_outputs];
        let on_gpu = self.samples.on_gpu.with(self.samples.subset(&rows));
        gpu.product(self.kernel(), on_gpu, self.samples.subset(&columns), &part, None, &mut sums)?;
        for (&row, sums) in rows.iter().zip(sums.chunks(n_outputs)) {
            let values: Vec<_> = columns.iter().map(|&column| self.expected(row, column)).collect();
            for ((_, coefficients), &found) in part.by_output().zip(sums) {
                let terms = || coefficients.iter().zip(&values);
                let sum = terms().map(|(coefficient, (value, _))| coefficient * value).sum();
                let allowance =
                    terms().map(|(coefficient, (_, allowance))| coefficient.abs() * allowance).sum();
                compare(found, sum, allowance)?;
            }
        }
        Ok(())
    }

    /// The allowance is the solver's bound for a sum of only 64 terms.
    fn check_float64_product(&self, gpu: &Gpu) -> Result<(), String> {
        let (rows, columns) = self.rows_and_columns();
        let coefficients = coefficients(columns.len());
        let mut sums = vec![f64::NAN; rows.len()];
        let on_gpu = self.samples.on_gpu.with(self.samples.subset(&rows));
        gpu.float64_product(self.kernel(), on_gpu, self.samples.subset(&columns), &coefficients, &mut sums)?;
        let expected =
            precise::product(&self.layout, &self.samples.samples, &rows, &columns, &coefficients).unwrap();
        let rounding = &self.samples.rounding;
        let mass: f64 =
            coefficients.iter().zip(rounding).map(|(c, of_column)| c.abs() * of_column.scale).sum();
        for ((&row, found), sum) in rows.iter().zip(sums).zip(expected) {
            let of_row = rounding[row as usize];
            compare(
                found,
                sum,
                Precision::Double.roundoff() * (of_row.worst_error + 64.0 * of_row.scale) * mass,
            )?;
        }
        Ok(())
    }

    fn check(&self, gpu: &Gpu, shader: Shader, n_outputs: usize) -> Result<(), String> {
        let encoding = Encoding { kernel: self.kernel(), precision: shader.precision };
        assert_eq!(choice::choose(&gpu.session, encoding, n_outputs)?.shader, shader);
        match (shader.precision, n_outputs) {
            (Precision::Double, _) => self.check_float64_product(gpu),
            (Precision::Single, 0) => self.check_block(gpu),
            (Precision::Single, _) => self.check_product(gpu, n_outputs),
        }
    }
}

fn coefficients(len: usize) -> Vec<f64> {
    (0..len).map(|position| ((position * position) as f64 + 1.0).sin()).collect()
}

fn compare(found: f64, expected: f64, allowance: f64) -> Result<(), String> {
    if (found - expected).abs() <= allowance {
        return Ok(());
    }
    Err(format!("{found} is not within {allowance:e} of {expected}"))
}

/// Makes each index into a buffer or a workgroup's array spoil the checksum if it is past the end.
fn with_checked_indices(mut source: String) -> String {
    let declared_array = |line: &str| {
        let (before, element_and_len) = line.split_once("var<")?.1.split_once(": array<")?;
        let name = before.rsplit(' ').next()?.to_owned();
        let len = match element_and_len.trim_end_matches(">;").split_once(", ") {
            Some((_, len)) => len.to_owned(),
            None => format!("arrayLength(&{name})"),
        };
        Some((name, len))
    };
    let arrays: Vec<(String, String)> = source.lines().filter_map(declared_array).collect();
    for (name, len) in arrays {
        let opening = format!("{name}[");
        let starts: Vec<usize> = source.match_indices(&opening).map(|(at, _)| at + opening.len()).collect();
        for start in starts.into_iter().rev() {
            let end = start + source[start..].find(']').unwrap();
            assert!(!source[start..end].contains('['));
            source.insert_str(end, &format!(", {len})"));
            source.insert_str(start, "checked(");
        }
    }
    source
        + "fn checked(index: u32, len: u32) -> u32 {
               thread_checksum += u32(index >= len);
               return min(index, len - 1u);
           }"
}

fn checking_gpu(name: &str, budget_bytes: Option<u64>) -> Gpu {
    let gpu = own_gpu(name, budget_bytes);
    gpu.session.context.pipelines.alter(|_, source| with_checked_indices(source));
    gpu
}

/// Rows, columns and features: the least, exactly a tile and a slab, and just past them. The last has two slices.
fn edges(tile: Tile) -> [[usize; 3]; 4] {
    let [rows, columns, features] = [tile.rows(), tile.columns(), 4 * tile.slab_quads];
    [[4, 1, 1], [rows, columns, features], [rows + 1, 2 * columns - 1, features + 1], [1025, 1025, 3]]
}

#[test]
fn every_dense_tile_is_right_at_its_edges_and_stays_within_its_arrays() {
    if super::is_switched_off() {
        return;
    }
    let gpu = checking_gpu("dense tiles", None);
    let abilities = gpu.session.context.abilities;
    let single = abilities.candidates(Precision::Single).into_iter().chain([tiles::FOUR_COLUMNS]);
    let double = abilities.candidates(Precision::Double).into_iter();
    let tiles =
        single.map(|tile| (Precision::Single, tile)).chain(double.map(|tile| (Precision::Double, tile)));
    for (turn, (precision, tile)) in tiles.enumerate() {
        rank(&gpu, precision, tile, 1e9);
        let mut outputs = vec![1];
        if precision == Precision::Single {
            outputs[0] += turn % 3;
            outputs.extend(tile.matrix_side().is_none().then_some(0));
            let has_wide_product = tile.row_quads * tile.column_quads <= tiles::MAX_WIDE_PRODUCT_PATCHES;
            outputs.extend(has_wide_product.then_some(tile.columns() + 1));
        }
        for (stage, &n_outputs) in outputs.iter().enumerate() {
            let mut sizes = edges(tile).to_vec();
            if stage == 0 {
                // Past a chunk of features, on either kind of unit.
                sizes.push([5, tile.columns() + 1, 513]);
            } else {
                sizes.pop();
            }
            for size in sizes {
                let case = Case::new(&kernel(turn + stage, size[2]), size, 1.0);
                let shader = case.shader(precision, n_outputs, tile);
                case.check(&gpu, shader, n_outputs)
                    .unwrap_or_else(|cause| panic!("{shader}, {size:?}: {cause}"));
            }
        }
    }
}

#[test]
fn every_sparse_tile_is_right_at_its_edges_and_stays_within_its_arrays() {
    if super::is_switched_off() {
        return;
    }
    for (tile, budget_bytes) in [(tiles::SPARSE, None), (tiles::FOUR_COLUMNS, Some(1 << 18))] {
        let gpu = checking_gpu("sparse tiles", budget_bytes);
        for (turn, n_outputs) in [1, 0, tile.columns() + 1].into_iter().enumerate() {
            for [n_rows, n_columns, _] in &edges(tile)[..3] {
                let case = Case::new(&kernel(turn, 20), [n_rows + 60, *n_columns, 257], 0.05);
                let shader = case.shader(Precision::Single, n_outputs, tile);
                case.check(&gpu, shader, n_outputs).unwrap_or_else(|cause| panic!("{shader}: {cause}"));
            }
        }
    }
}

#[test]
fn the_checked_indices_notice_a_read_past_the_end() {
    if super::is_switched_off() {
        return;
    }
    let gpu = own_gpu("unclamped rows", None);
    let without_clamp = |source: String| source.replace("vec4(settings.rows - 1u)", "vec4(settings.rows)");
    gpu.session.context.pipelines.alter(move |_, source| with_checked_indices(without_clamp(source)));
    let complaint = Case::new(&kernel(0, 3), [5, 5, 3], 1.0).check_product(&gpu, 1).unwrap_err();
    assert!(complaint.contains("checksum"), "{complaint}");
}

#[test]
fn a_device_with_only_baseline_limits_has_a_shader_for_every_job() {
    if super::is_switched_off() {
        return;
    }
    let adapter = &adapters::found().unwrap()[0].handle;
    let (device, _queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let [dense, sparse] = [1.0, 0.05].map(|density| Case::new(&kernel(0, 200), [9, 9, 200], density));
    let compile = |case: &Case, n_outputs: usize, tile: Tile| {
        Pipelines::default().get(&device, case.shader(Precision::Single, n_outputs, tile)).map(drop)
    };
    for (case, tile) in [(&dense, tiles::BASELINE), (&dense, tiles::FOUR_COLUMNS), (&sparse, tiles::SPARSE)] {
        [0, 4, 64].into_iter().for_each(|n_outputs| compile(case, n_outputs, tile).unwrap());
    }
    assert!(compile(&dense, 1, tiles::SINGLE[0]).unwrap_err().contains("did not compile"));
}

fn validate(source: &str, capabilities: Capabilities) -> (naga::Module, naga::valid::ModuleInfo) {
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
    (module, info)
}

fn assert_translates(source: &str, entry_point: &str) {
    let (module, info) = validate(source, Capabilities::empty());
    let options = naga::back::msl::Options { lang_version: (2, 1), ..Default::default() };
    let (msl, _) = naga::back::msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    let mut hlsl = String::new();
    naga::back::hlsl::Writer::new(&mut hlsl, &Default::default(), &Default::default())
        .write(&module, &info, None)
        .unwrap();
    assert!(msl.contains(entry_point) && hlsl.contains(entry_point));
}

#[test]
fn every_float32_shader_translates_for_metal_and_directx_and_the_others_are_valid() {
    let dense = tiles::SINGLE.into_iter().chain([tiles::FOUR_COLUMNS]).map(|tile| (tile, 1.0));
    for (turn, (tile, density)) in dense.chain([(tiles::SPARSE, 0.05)]).enumerate() {
        for (stage, n_outputs) in [0, 1, 64].into_iter().enumerate() {
            let case = Case::new(&kernel(turn + stage, 1), [9, 9, [100, 200][turn % 2]], density);
            let shader = case.shader(Precision::Single, n_outputs, tile);
            assert_translates(&shader.source(), shader.stage.name());
        }
    }
    assert_translates(SHARD_SOURCE, "scan");

    // Only Vulkan adapters are found to suit these.
    let case = Case::new(&kernel(0, 1), [9, 9, 200], 1.0);
    for (precision, tiles) in
        [(Precision::Single, &tiles::MATRIX[..]), (Precision::Double, &tiles::DOUBLE[..])]
    {
        for &tile in tiles {
            validate(&case.shader(precision, 1, tile).source(), Capabilities::all());
        }
    }
}
