//! What an adapter can do beyond WebGPU's baseline, and so which tiles are candidates on it.

use wgpu::{CooperativeScalarType, Features};

use crate::numeric::simd::Precision;
use crate::tuning::tiles::{self, Tile};

const FOR_FLOAT64: Features = Features::SHADER_F64.union(Features::SHADER_INT64);
const FOR_MATRICES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(Features::SHADER_F16)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER);

#[derive(Clone, Copy)]
pub struct Abilities {
    has_float64: bool,
    /// The side of the matrices that `matrix.wgsl` can use.
    matrix_side: Option<usize>,
}

impl Abilities {
    pub fn of(adapter: &wgpu::Adapter) -> Self {
        let features = adapter.features();
        let info = adapter.get_info();
        let suits_shader = |matrices: &wgpu::CooperativeMatrixProperties| {
            let side = matrices.m_size;
            let subgroup_size = side * side / 8;
            (matrices.n_size, matrices.k_size) == (side, side)
                && (matrices.ab_type, matrices.cr_type)
                    == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                && (info.subgroup_min_size, info.subgroup_max_size) == (subgroup_size, subgroup_size)
        };
        let matrices = adapter.cooperative_matrix_properties().into_iter().find(suits_shader);
        Self {
            has_float64: features.contains(FOR_FLOAT64),
            matrix_side: matrices
                .filter(|_| features.contains(FOR_MATRICES))
                .map(|found| found.m_size as usize),
        }
    }

    /// Asks for the features that these abilities need.
    #[expect(unsafe_code, reason = "wgpu calls cooperative matrices experimental")]
    pub fn request(self, descriptor: &mut wgpu::DeviceDescriptor<'_>) {
        if self.has_float64 {
            descriptor.required_features |= FOR_FLOAT64;
        }
        if self.matrix_side.is_some() {
            descriptor.required_features |= FOR_MATRICES;
            // SAFETY: wgpu does not check a cooperative matrix's size, alignment or bounds, nor that a whole subgroup
            // uses it. Only `matrix.wgsl` has any. They have a size that the adapter lists, start at multiples of 16
            // bytes within their arrays, and are used where every thread of the workgroup takes the same path.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
    }

    /// The tiles for dense samples. Some may need more workgroup memory than the adapter has.
    pub fn candidates(self, precision: Precision) -> Vec<Tile> {
        match precision {
            Precision::Single => {
                let on_matrix_units =
                    tiles::MATRIX.into_iter().filter(|tile| tile.matrix_side() == self.matrix_side);
                tiles::SINGLE.into_iter().chain(on_matrix_units).collect()
            }
            Precision::Double if self.has_float64 => tiles::DOUBLE.to_vec(),
            Precision::Double => Vec::new(),
        }
    }
}
