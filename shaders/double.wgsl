// Float64, for adapters that have it and 64-bit integers.

alias Real = f64;
alias Reals = vec4<f64>;

const LOG2_E = 1.4426950408889634;
// ln 2 as a sum. The first part ends in 20 zero bits, so its multiples are exact.
const LN_2_HIGH = 0.6931471803691238;
const LN_2_LOW = 1.9082149292705877e-10;
// Exponentials stop at 3e-308, the last normal numbers.
const MIN_EXPONENT = -708.0;

// exp(rate x), for rate x <= 0. WGSL has none in float64. It is 2^k exp(r), with |r| at most ln(2) / 2 (Cody and Waite).
// The terms of exp(r)'s Taylor series past the 13th power add up to less than 2^-57.
fn exponential(x: Reals, rate: f64) -> Reals {
    let exponent = max(x * rate, Reals(MIN_EXPONENT));
    let k = floor(fma(exponent, Reals(LOG2_E), Reals(0.5)));
    let r = fma(k, Reals(-LN_2_LOW), fma(k, Reals(-LN_2_HIGH), exponent));
    var series = Reals(1.0 / 6227020800.0);
    series = fma(series, r, Reals(1.0 / 479001600.0));
    series = fma(series, r, Reals(1.0 / 39916800.0));
    series = fma(series, r, Reals(1.0 / 3628800.0));
    series = fma(series, r, Reals(1.0 / 362880.0));
    series = fma(series, r, Reals(1.0 / 40320.0));
    series = fma(series, r, Reals(1.0 / 5040.0));
    series = fma(series, r, Reals(1.0 / 720.0));
    series = fma(series, r, Reals(1.0 / 120.0));
    series = fma(series, r, Reals(1.0 / 24.0));
    series = fma(series, r, Reals(1.0 / 6.0));
    series = fma(series, r, Reals(0.5));
    series = fma(series, r, Reals(1.0));
    series = fma(series, r, Reals(1.0));
    let biased_exponent = vec4<u64>(vec4<u32>(k + 1023.0));
    return series * bitcast<Reals>(biased_exponent << vec4(52u));
}

// A result takes two words, the low one first.
fn store(at: u32, value: f64) {
    let bits = bitcast<u64>(value);
    let low = u32(bits);
    let high = u32(bits >> 32u);
    results[2u * at] = low;
    results[2u * at + 1u] = high;
    thread_checksum += low + high;
}
