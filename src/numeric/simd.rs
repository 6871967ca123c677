//! Arithmetic that is generic over precision and SIMD width.
//!
//! Every function that takes a [`Pack`] must be `#[inline(always)]`: only code inlined into pulp's
//! dispatch is compiled with the processor's vector instructions.

use std::marker::PhantomData;
use std::ops::{Add, Deref, DerefMut, Div, Mul, Sub};
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use ndarray::NdFloat;
use pulp::{Arch, Simd};
use serde::{Deserialize, Serialize};

/// The arithmetic that kernel values are computed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    /// The size of one number.
    #[cfg(feature = "gpu")]
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Single => size_of::<f32>(),
            Self::Double => size_of::<f64>(),
        }
    }

    /// The largest relative error of one rounding.
    pub fn roundoff(self) -> f64 {
        match self {
            Self::Single => f64::from(f32::EPSILON) / 2.0,
            Self::Double => f64::EPSILON / 2.0,
        }
    }
}

/// An output buffer, whose type says which precision to compute in.
pub enum Values<'a> {
    Single(&'a mut [f32]),
    Double(&'a mut [f64]),
}

impl Values<'_> {
    pub fn precision(&self) -> Precision {
        if matches!(self, Self::Single(_)) { Precision::Single } else { Precision::Double }
    }
}

/// `f32` or `f64`.
pub trait Real: NdFloat + Pod {
    /// pulp's register of this type.
    type Raw<S: Simd>: Pod;
    const PRECISION: Precision;
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: u32;

    /// The nearest value of this type.
    fn of(value: f64) -> Self;
    /// The same value in float64.
    fn wide(self) -> f64;
    fn values(slice: &mut [Self]) -> Values<'_>;
    /// Moves the low bits of the mantissa into the exponent field.
    fn shift_into_exponent(self) -> Self;
    /// Between `1 / self` and an eighth more, for a positive number. It negates the exponent by subtracting the bits.
    fn rough_reciprocal(self) -> Self;

    // pulp names each operation once for each type. These give them one name, for `Pack` to call.
    fn raw_splat<S: Simd>(simd: S, value: Self) -> Self::Raw<S>;
    fn raw_binary<S: Simd>(simd: S, op: BinaryOp, a: Self::Raw<S>, b: Self::Raw<S>) -> Self::Raw<S>;
    fn raw_mul_add<S: Simd>(simd: S, operands: [Self::Raw<S>; 3]) -> Self::Raw<S>;
    fn raw_if_less<S: Simd>(simd: S, operands: [Self::Raw<S>; 4]) -> Self::Raw<S>;
    fn raw_largest<S: Simd>(simd: S, a: Self::Raw<S>) -> Self;
    fn raw_sqrt<S: Simd>(simd: S, a: Self::Raw<S>) -> Self::Raw<S>;
}

/// An operation on two registers, lane by lane. It is always a constant, so its `match` is compiled away.
#[derive(Clone, Copy)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

macro_rules! real {
    ($t:ident, $precision:ident, $raw:ident, $splat:ident, $mul_add:ident, $less:ident, $select:ident,
     $largest:ident, $sqrt:ident, $($op:ident: $method:ident),+) => {
        impl Real for $t {
            type Raw<S: Simd> = S::$raw;
            const PRECISION: Precision = Precision::$precision;
            const MANTISSA_BITS: u32 = $t::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = $t::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $t
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            fn values(slice: &mut [Self]) -> Values<'_> {
                Values::$precision(slice)
            }
            #[inline(always)]
            fn shift_into_exponent(self) -> Self {
                $t::from_bits(self.to_bits() << Self::MANTISSA_BITS)
            }
            #[inline(always)]
            fn rough_reciprocal(self) -> Self {
                $t::from_bits((2 * $t::to_bits(1.0)).wrapping_sub(self.to_bits()))
            }
            #[inline(always)]
            fn raw_splat<S: Simd>(simd: S, value: Self) -> S::$raw {
                simd.$splat(value)
            }
            #[inline(always)]
            fn raw_binary<S: Simd>(simd: S, op: BinaryOp, a: S::$raw, b: S::$raw) -> S::$raw {
                match op {
                    $(BinaryOp::$op => simd.$method(a, b),)+
                }
            }
            #[inline(always)]
            fn raw_mul_add<S: Simd>(simd: S, [a, b, c]: [S::$raw; 3]) -> S::$raw {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn raw_if_less<S: Simd>(simd: S, [a, b, then, otherwise]: [S::$raw; 4]) -> S::$raw {
                simd.$select(simd.$less(a, b), then, otherwise)
            }
            #[inline(always)]
            fn raw_largest<S: Simd>(simd: S, a: S::$raw) -> Self {
                simd.$largest(a)
            }
            #[inline(always)]
            fn raw_sqrt<S: Simd>(simd: S, a: S::$raw) -> S::$raw {
                simd.$sqrt(a)
            }
        }
    };
}

real!(f32, Single, f32s, splat_f32s, mul_add_e_f32s, less_than_f32s, select_f32s, reduce_max_f32s, sqrt_f32s,
    Add: add_f32s, Sub: sub_f32s, Mul: mul_f32s, Div: div_f32s, Min: min_f32s, Max: max_f32s);
real!(f64, Double, f64s, splat_f64s, mul_add_e_f64s, less_than_f64s, select_f64s, reduce_max_f64s, sqrt_f64s,
    Add: add_f64s, Sub: sub_f64s, Mul: mul_f64s, Div: div_f64s, Min: min_f64s, Max: max_f64s);

/// One SIMD register of `T`.
#[derive(Clone, Copy)]
pub struct Pack<S: Simd, T: Real> {
    pub simd: S,
    pub raw: T::Raw<S>,
}

impl<S: Simd, T: Real> Pack<S, T> {
    pub const LANES: usize = size_of::<T::Raw<S>>() / size_of::<T>();

    #[inline(always)]
    pub fn new(simd: S, raw: T::Raw<S>) -> Self {
        Self { simd, raw }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self::new(simd, T::raw_splat(simd, value))
    }

    /// Views an [`Aligned`] slice as registers.
    #[inline(always)]
    pub fn view(slice: &[T]) -> &[T::Raw<S>] {
        bytemuck::cast_slice(slice)
    }

    #[inline(always)]
    pub fn view_mut(slice: &mut [T]) -> &mut [T::Raw<S>] {
        bytemuck::cast_slice_mut(slice)
    }

    /// Another register, full of `value`.
    #[inline(always)]
    pub fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, T::of(value))
    }

    #[inline(always)]
    pub fn lanes(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.raw))
    }

    /// `self × factor + addend`, with one rounding where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self::new(self.simd, T::raw_mul_add(self.simd, [self.raw, factor.raw, addend.raw]))
    }

    /// Lane by lane, `then` where `self < other`, and `otherwise` elsewhere.
    #[inline(always)]
    pub fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        Self::new(self.simd, T::raw_if_less(self.simd, [self.raw, other.raw, then.raw, otherwise.raw]))
    }

    /// The greatest of the lanes.
    #[inline(always)]
    pub fn largest(self) -> T {
        T::raw_largest(self.simd, self.raw)
    }

    /// The sum of the lanes, in float64.
    #[inline(always)]
    pub fn total(mut self) -> f64 {
        let simd = self.simd;
        let mut wide = simd.splat_f64s(0.0);
        for lanes in self.lanes().chunks(S::F64_LANES) {
            let mut part = Pack::<S, f64>::splat(simd, 0.0);
            for (to, from) in part.lanes().iter_mut().zip(lanes) {
                *to = from.wide();
            }
            wide = simd.add_f64s(wide, part.raw);
        }
        simd.reduce_sum_f64s(wide)
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.binary(BinaryOp::Min, other)
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.binary(BinaryOp::Max, other)
    }

    #[inline(always)]
    fn binary(self, op: BinaryOp, other: Self) -> Self {
        Self::new(self.simd, T::raw_binary(self.simd, op, self.raw, other.raw))
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),+) => {$(
        impl<S: Simd, T: Real> $op for Pack<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

/// The processor's widest vectors, unless the environment variable `GRAMSVM_VECTOR_BITS` allows only narrower ones.
#[inline(always)]
pub fn arch() -> Arch {
    static ARCH: LazyLock<Arch> = LazyLock::new(|| {
        let max_bits = std::env::var("GRAMSVM_VECTOR_BITS").ok().and_then(|bits| bits.parse().ok());
        match Arch::new() {
            widest if max_bits.is_none_or(|max_bits| vector_bits(widest) <= max_bits) => widest,
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) if max_bits >= Some(256) => Arch::V3(*simd),
            _ => Arch::Scalar,
        }
    });
    *ARCH
}

pub fn vector_bits(arch: Arch) -> usize {
    struct Width;
    impl pulp::WithSimd for Width {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            32 * S::F32_LANES
        }
    }
    arch.dispatch(Width)
}

/// Compiles plain loops for the processor's widest vectors. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    arch().dispatch(body)
}

/// The sum of `term` over two slices, in an order that vectorises and does not depend on the processor.
#[inline(always)]
pub fn sum_over<A: Copy, B: Copy>(a: &[A], b: &[B], term: impl Fn(A, B) -> f64) -> f64 {
    let (a_chunks, a_rest) = a.as_chunks::<8>();
    let (b_chunks, b_rest) = b[..a.len()].as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..8 {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let mut total = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total += term(a, b);
    }
    total
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A buffer of whole cache lines, so that no register straddles two and no loop has a tail.
#[derive(Clone, Default)]
pub struct Aligned<T>(Vec<CacheLine>, PhantomData<T>);

impl<T: Real> Aligned<T> {
    const LINE: usize = size_of::<CacheLine>() / size_of::<T>();

    pub fn zeros(len: usize) -> Self {
        Self(vec![CacheLine::zeroed(); len.div_ceil(Self::LINE)], PhantomData)
    }

    /// `values`, then `padding` up to a whole cache line.
    pub fn collect(values: impl ExactSizeIterator<Item = T>, padding: T) -> Self {
        let mut buffer = Self::zeros(values.len());
        buffer.iter_mut().zip(values.chain(std::iter::repeat(padding))).for_each(|(to, from)| *to = from);
        buffer
    }
}

impl Aligned<f64> {
    /// Lends the buffer as `len` values of any plain type. It grows if it must, and the values are whatever was there.
    pub fn lend<T: Pod>(&mut self, len: usize) -> &mut [T] {
        let n_lines = (len * size_of::<T>()).div_ceil(size_of::<CacheLine>());
        self.0.resize(self.0.len().max(n_lines), CacheLine::zeroed());
        &mut bytemuck::cast_slice_mut(&mut self.0)[..len]
    }
}

impl<T: Real> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Real> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
