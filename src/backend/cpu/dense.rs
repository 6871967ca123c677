//! The dense micro-kernel: [`MR`] rows against up to four registers of columns.

use pulp::Simd;

use super::panel::Panel;
use super::strip::{Strip, micro_tile_lines};
use crate::backend::dot_product::{DOT_CHUNK, DotProductKernel};
use crate::backend::prepared::RowSubset;
use crate::kernel::Term;
use crate::numeric::simd::{Aligned, Pack, Real};
use crate::tuning::cpu::{LINE_BYTES, MR};

/// A task's rows, centred and rounded. The last one is repeated to fill its strip.
pub struct DenseRows<'a, T>(Vec<&'a [T]>);

impl<'a, T: Real> DenseRows<'a, T> {
    /// Rows that need no change are read where they are, so that fetching them overlaps the arithmetic.
    /// Others are written to `buffer`.
    #[inline(always)]
    pub fn new(subset: RowSubset<'a>, kernel: &DotProductKernel, buffer: &'a mut Aligned<f64>) -> Self {
        let samples = &subset.prepared.samples;
        let n_features = kernel.n_features();
        let mut rows = Vec::with_capacity(subset.len() + MR);
        if let Some((values, stride)) = subset.prepared.centred_values(kernel) {
            rows.extend(subset.indices.iter().map(|&row| &values[row as usize * stride..][..n_features]));
        } else {
            let copies = buffer.lend(subset.len() * n_features).chunks_exact_mut(n_features.max(1));
            for (&row, copy) in subset.indices.iter().zip(copies) {
                samples.row(row as usize).centred_into(&kernel.centre, copy);
                rows.push(&*copy);
            }
        }
        let last = rows.last().copied().unwrap_or_default();
        rows.resize(subset.len().next_multiple_of(MR), last);
        Self(rows)
    }

    /// Writes the dot products of the strip with this index, a chunk of features and a micro-tile at a time.
    #[inline(always)]
    pub fn dots<S: Simd>(
        &self,
        simd: S,
        term: Term,
        index: usize,
        panel: &Panel<T>,
        strip: &mut Strip<S, T>,
    ) {
        let packed = Pack::<S, T>::view(&panel.packed);
        let rows = &self.0.as_chunks::<MR>().0[index];
        let n_features = rows[0].len();
        let registers_per_line = LINE_BYTES / size_of::<T::Raw<S>>();
        let mut first_feature = 0;
        // A panel of zeros takes one empty chunk, which clears the strip.
        while first_feature == 0 || first_feature < panel.n_used_features {
            let len = (panel.n_used_features - first_feature).min(DOT_CHUNK);
            let mut chunk = *rows;
            for values in &mut chunk {
                *values = &values[first_feature..][..len];
            }
            let accumulates = first_feature > 0;
            let mut first_register = 0;
            while first_register < strip.len() {
                let lines_left = (strip.len() - first_register) / registers_per_line;
                let n_registers = registers_per_line * micro_tile_lines::<S>(lines_left);
                let packed = &packed[first_register * n_features + first_feature * n_registers..];
                let out = &mut strip[first_register..];
                match (term, n_registers) {
                    // Each call has a constant term, so that its loop has no branch.
                    (Term::Minimum, _) => {
                        by_register(simd, Term::Minimum, chunk, packed, &mut out[..n_registers], accumulates)
                    }
                    (Term::HarmonicMean, _) => by_register(
                        simd,
                        Term::HarmonicMean,
                        chunk,
                        packed,
                        &mut out[..n_registers],
                        accumulates,
                    ),
                    (Term::Overlap, _) => unreachable!("only sparse rows need it"),
                    (Term::Product, 1) => micro_kernel::<S, T, 1>(simd, chunk, packed, out, accumulates),
                    (Term::Product, 2) => micro_kernel::<S, T, 2>(simd, chunk, packed, out, accumulates),
                    (Term::Product, 4) => micro_kernel::<S, T, 4>(simd, chunk, packed, out, accumulates),
                    (Term::Product, 8) => micro_kernel::<S, T, 8>(simd, chunk, packed, out, accumulates),
                    (Term::Product, _) => micro_kernel::<S, T, 16>(simd, chunk, packed, out, accumulates),
                }
                first_register += n_registers;
            }
            first_feature += DOT_CHUNK;
        }
    }
}

/// One micro-tile, [`MR`] rows by `NR` registers, as a sum of one outer product for each feature. It goes into the
/// first `NR` registers of `out`, or is added to them.
#[inline(always)]
fn micro_kernel<S: Simd, T: Real, const NR: usize>(
    simd: S,
    mut rows: [&[T]; MR],
    packed: &[T::Raw<S>],
    out: &mut Strip<S, T>,
    accumulates: bool,
) {
    // Slices of one known length leave the loop with no bounds checks.
    let by_feature = &packed.as_chunks::<NR>().0[..rows[0].len()];
    for values in &mut rows {
        *values = &values[..by_feature.len()];
    }
    let mut sums = [[Pack::splat(simd, T::zero()); MR]; NR];
    for feature in 0..by_feature.len() {
        for (row, values) in rows.iter().enumerate() {
            let value = Pack::splat(simd, values[feature]);
            for (sums, &columns) in sums.iter_mut().zip(&by_feature[feature]) {
                sums[row] = value.mul_add(Pack::new(simd, columns), sums[row]);
            }
        }
    }
    let out = out[..NR].as_flattened_mut();
    if accumulates {
        for (sum, &earlier) in sums.as_flattened_mut().iter_mut().zip(&*out) {
            *sum = *sum + Pack::new(simd, earlier);
        }
    }
    for (out, sum) in out.iter_mut().zip(sums.as_flattened()) {
        *out = sum.raw;
    }
}

/// The same for another term than the product, one register of columns at a time. Its operations, and not its loads,
/// limit its speed.
#[inline(always)]
fn by_register<S: Simd, T: Real>(
    simd: S,
    term: Term,
    mut rows: [&[T]; MR],
    packed: &[T::Raw<S>],
    out: &mut Strip<S, T>,
    accumulates: bool,
) {
    let n_features = rows[0].len();
    for values in &mut rows {
        *values = &values[..n_features];
    }
    let n_registers = out.len();
    for (register, out) in out.iter_mut().enumerate() {
        let mut sums = [Pack::splat(simd, T::zero()); MR];
        for feature in 0..n_features {
            let columns = Pack::new(simd, packed[feature * n_registers + register]);
            for (sum, values) in sums.iter_mut().zip(rows) {
                *sum = term.add(*sum, Pack::splat(simd, values[feature]), columns);
            }
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = if accumulates { (sum + Pack::new(simd, *out)).raw } else { sum.raw };
        }
    }
}
