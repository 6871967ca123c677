// The terms that dot products add up, and the finishes that turn a tile of those into kernel values.
//
// shader.rs defines add_term and finish, each as a call of one function here. src/kernel says what they compute.

// It stands in for a divisor of zero.
const TINY = 1e-37;

fn add_product(a: vec4<Real>, b: vec4<Real>, sums: vec4<Real>) -> vec4<Real> {
    return fma(a, b, sums);
}

fn add_minimum(a: vec4<Real>, b: vec4<Real>, sums: vec4<Real>) -> vec4<Real> {
    return sums + min(a, b);
}

fn add_overlap(a: vec4<Real>, b: vec4<Real>, sums: vec4<Real>) -> vec4<Real> {
    return sums + max(max(min(a, b), -max(a, b)), vec4<Real>());
}

fn add_harmonic_mean(a: vec4<Real>, b: vec4<Real>, sums: vec4<Real>) -> vec4<Real> {
    return sums + 2.0 * (a * b) / max(a + b, vec4<Real>(TINY));
}

// Each finish takes the sums of four rows with one column, and their half norms.

fn finish_power(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    // By multiplication, because pow of a negative number is NaN.
    var power = vec4<Real>(1.0);
    var square = fma(sums, vec4(settings.gamma), vec4(settings.coef0));
    for (var bits = DEGREE; bits != 0u; bits >>= 1u) {
        if (bits & 1u) == 1u { power *= square; }
        square *= square;
    }
    return power;
}

// tanh(a) = sign(a) (1 - t) / (1 + t) for t = exp(-2 |a|). Some drivers' own tanh overflows to NaN.
fn finish_tanh(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    let base = fma(sums, vec4(settings.gamma), vec4(settings.coef0));
    let tail = exponential(abs(base), -2.0);
    return sign(base) * (1.0 - tail) / (1.0 + tail);
}

fn finish_cosine(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    return sums * (inverseSqrt(max(2.0 * rows, vec4<Real>(TINY))) * inverseSqrt(max(2.0 * column, TINY)));
}

fn finish_tanimoto(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    return sums / max(2.0 * (rows + column) - sums, vec4<Real>(TINY));
}

// In these, the sums are minus half the distance. Rounding can leave one just above zero. On a GPU abs is free, and min
// is an instruction.

fn finish_exponential(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    return exponential(abs(sums), -2.0 * settings.gamma);
}

fn finish_matern32(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    let t = sqrt(abs(sums) * (12.0 * settings.gamma));
    return (1.0 + t) * exponential(t, -1.0);
}

fn finish_matern52(sums: vec4<Real>, rows: vec4<Real>, column: Real) -> vec4<Real> {
    let t = sqrt(abs(sums) * (20.0 * settings.gamma));
    return (1.0 + t * (1.0 + t * (1.0 / 3.0))) * exponential(t, -1.0);
}

// What the sums of a patch start from.
fn first_sums(rows: vec4<Real>, columns: vec4<Real>) -> mat4x4<Real> {
    if IS_OF_DISTANCE {
        return mat4x4(-rows - columns.x, -rows - columns.y, -rows - columns.z, -rows - columns.w);
    }
    return mat4x4<Real>();
}

// This thread's share of a tile of kernel values. The whole workgroup must call it.
fn kernel_tile(tile: u32) -> Share {
    var share: Share;
    for (var p = 0u; p < PATCHES; p++) {
        share[p] = first_sums(row_half_norms[p % ROW_QUADS], column_half_norms(column_quad(tile, p / ROW_QUADS)));
    }
    add_dot_products(tile, &share);
    for (var p = 0u; p < PATCHES; p++) {
        let rows = row_half_norms[p % ROW_QUADS];
        let columns = column_half_norms(column_quad(tile, p / ROW_QUADS));
        share[p] = mat4x4(
            finish(share[p][0], rows, columns.x), finish(share[p][1], rows, columns.y),
            finish(share[p][2], rows, columns.z), finish(share[p][3], rows, columns.w),
        );
    }
    tiles_done++;
    return share;
}
