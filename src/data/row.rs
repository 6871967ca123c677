//! One sample, in whichever form it is stored.

use crate::numeric::simd::{Real, sum_over, vectorised};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Row<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
    /// Ascending features, and their values.
    Sparse(&'a [u32], &'a [f64]),
}

impl Row<'_> {
    /// Visits the non-zero features in ascending order.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, f64)) {
        #[inline(always)]
        fn dense<T: Real>(values: &[T], visit: &mut impl FnMut(usize, f64)) {
            // A mask of the non-zeros spares the branch on each value, which cannot be predicted.
            for (chunk, values) in values.chunks(64).enumerate() {
                let mut mask = 0u64;
                for (lane, &value) in values.iter().enumerate() {
                    mask |= u64::from(value != T::zero()) << lane;
                }
                while mask != 0 {
                    let lane = mask.trailing_zeros() as usize;
                    visit(chunk * 64 + lane, values[lane].wide());
                    mask &= mask - 1;
                }
            }
        }
        match self {
            Self::Single(values) => dense(values, &mut visit),
            Self::Double(values) => dense(values, &mut visit),
            Self::Sparse(features, values) => {
                features.iter().zip(values).for_each(|(&feature, &value)| visit(feature as usize, value));
            }
        }
    }

    #[inline(always)]
    pub fn get(self, feature: usize) -> f64 {
        match self {
            Self::Single(values) => values.get(feature).map_or(0.0, |value| value.wide()),
            Self::Double(values) => values.get(feature).copied().unwrap_or(0.0),
            Self::Sparse(features, values) => {
                features.binary_search(&(feature as u32)).map_or(0.0, |at| values[at])
            }
        }
    }

    /// The dot product with `vector`, which must cover every feature.
    #[inline(always)]
    pub fn dot(self, vector: &[f64]) -> f64 {
        match self {
            Self::Single(values) => sum_over(values, vector, |a, b| a.wide() * b),
            Self::Double(values) => sum_over(values, vector, |a, b| a * b),
            Self::Sparse(features, values) => sum_over(features, values, |at, b| vector[at as usize] * b),
        }
    }

    /// Adds `factor` times this row to `vector`, which must cover every feature.
    #[inline(always)]
    pub fn add_to(self, factor: f64, vector: &mut [f64]) {
        match self {
            Self::Single(values) => vector.iter_mut().zip(values).for_each(|(v, x)| *v += factor * x.wide()),
            Self::Double(values) => vector.iter_mut().zip(values).for_each(|(v, x)| *v += factor * x),
            Self::Sparse(..) => self.for_each(|feature, value| vector[feature] += factor * value),
        }
    }

    /// Writes this row minus `centre`, subtracting before it rounds. Features past `centre` are left out.
    #[inline(always)]
    pub fn centred_into<T: Real>(self, centre: &[f64], out: &mut [T]) {
        /// Returns how many values it wrote. It takes eight at a time, as the compiler's own vector loop would leave short rows to its scalar tail.
        #[inline(always)]
        fn dense<U: Real, T: Real>(values: &[U], centre: &[f64], out: &mut [T]) -> usize {
            let len = values.len().min(centre.len());
            let (values, values_rest) = values[..len].as_chunks::<8>();
            let (centre, centre_rest) = centre[..len].as_chunks::<8>();
            let (out, out_rest) = out[..len].as_chunks_mut::<8>();
            for ((out, &values), &centre) in out.iter_mut().zip(values).zip(centre) {
                for lane in 0..8 {
                    out[lane] = T::of(values[lane].wide() - centre[lane]);
                }
            }
            for ((out, value), centre) in out_rest.iter_mut().zip(values_rest).zip(centre_rest) {
                *out = T::of(value.wide() - centre);
            }
            len
        }
        let written = match self {
            Self::Single(values) => dense(values, centre, out),
            Self::Double(values) => dense(values, centre, out),
            Self::Sparse(..) => 0,
        };
        out.iter_mut().zip(centre).skip(written).for_each(|(out, centre)| *out = T::of(-centre));
        if let Self::Sparse(features, values) = self {
            for (&feature, value) in features.iter().zip(values) {
                if let Some(centre) = centre.get(feature as usize) {
                    out[feature as usize] = T::of(value - centre);
                }
            }
        }
    }

    /// Visits this row's and the other's value of each feature, leaving out some where both are zero.
    #[inline(always)]
    pub fn for_each_pair(self, other: Row<'_>, mut visit: impl FnMut(f64, f64)) {
        match (self, other) {
            (Self::Single(a), Row::Single(b)) if a.len() == b.len() => {
                a.iter().zip(b).for_each(|(a, b)| visit(a.wide(), b.wide()));
            }
            (Self::Double(a), Row::Double(b)) if a.len() == b.len() => {
                a.iter().zip(b).for_each(|(&a, &b)| visit(a, b));
            }
            _ => {
                self.for_each(|feature, value| visit(value, other.get(feature)));
                other.for_each(|feature, value| {
                    if self.get(feature) == 0.0 {
                        visit(0.0, value);
                    }
                });
            }
        }
    }

    /// The greatest absolute value. The row must be finite.
    pub fn largest_magnitude(self) -> f64 {
        // The bits of numbers without a sign are in the numbers' order, and a maximum of integers vectorises.
        vectorised(
            #[inline(always)]
            || match self {
                Self::Single(values) => {
                    f32::from_bits(values.iter().fold(0, |most, value| value.abs().to_bits().max(most)))
                        .into()
                }
                Self::Double(values) | Self::Sparse(_, values) => {
                    f64::from_bits(values.iter().fold(0, |most, value| value.abs().to_bits().max(most)))
                }
            },
        )
    }

    /// The sum of the squares of the features from `first` on.
    pub fn squared_norm_from(self, first: usize) -> f64 {
        let mut norm = 0.0;
        self.for_each(|feature, value| norm += if feature >= first { value * value } else { 0.0 });
        norm
    }

    /// ‖self - other‖², summed from the differences, so that it does not cancel as ‖a‖² + ‖b‖² - 2a·b would.
    pub fn squared_distance(self, other: Row<'_>) -> f64 {
        self.sum_pairs(other, |a, b| (a - b).powi(2))
    }

    /// The sum of `term` over the features. `term(0, 0)` must be 0.
    #[inline(always)]
    pub fn sum_pairs(self, other: Row<'_>, term: impl Fn(f64, f64) -> f64) -> f64 {
        match (self, other) {
            (Self::Single(a), Row::Single(b)) if a.len() == b.len() => {
                sum_over(a, b, |a, b| term(a.wide(), b.wide()))
            }
            (Self::Double(a), Row::Double(b)) if a.len() == b.len() => sum_over(a, b, term),
            _ => {
                let mut sum = 0.0;
                self.for_each_pair(other, |a, b| sum += term(a, b));
                sum
            }
        }
    }
}
