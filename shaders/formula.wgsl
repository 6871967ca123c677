// Turns a tile of dot products into kernel values.

const POLYNOMIAL = 0u;
const RBF = 1u;
const SIGMOID = 2u;

// What the dot products of a patch start from. For RBF that makes each of them -|x - y|^2 / 2.
fn first_sums(rows: vec4<Real>, columns: vec4<Real>) -> mat4x4<Real> {
    if FORMULA == RBF {
        return mat4x4(-rows - columns.x, -rows - columns.y, -rows - columns.z, -rows - columns.w);
    }
    return mat4x4<Real>();
}

fn formula(sums: vec4<Real>) -> vec4<Real> {
    if FORMULA == RBF {
        // Rounding can leave a sum just above zero. On a GPU abs is free, and min is an instruction.
        return exponential(abs(sums), -2.0 * settings.gamma);
    }
    let base = fma(sums, vec4(settings.gamma), vec4(settings.coef0));
    if FORMULA == SIGMOID {
        // tanh(a) = sign(a) (1 - t) / (1 + t) for t = exp(-2 |a|). Some drivers' own tanh overflows to NaN.
        let tail = exponential(abs(base), -2.0);
        return sign(base) * (1.0 - tail) / (1.0 + tail);
    }
    // By multiplication, because pow of a negative number is NaN.
    var power = vec4<Real>(1.0);
    var square = base;
    for (var bits = DEGREE; bits != 0u; bits >>= 1u) {
        if (bits & 1u) == 1u { power *= square; }
        square *= square;
    }
    return power;
}

// This thread's share of a tile of kernel values. The whole workgroup must call it.
fn kernel_tile(tile: u32) -> Share {
    var share: Share;
    for (var p = 0u; p < PATCHES; p++) {
        share[p] = first_sums(row_half_norms[p % ROW_QUADS], column_half_norms(column_quad(tile, p / ROW_QUADS)));
    }
    add_dot_products(tile, &share);
    for (var p = 0u; p < PATCHES; p++) {
        share[p] = mat4x4(formula(share[p][0]), formula(share[p][1]), formula(share[p][2]), formula(share[p][3]));
    }
    tiles_done++;
    return share;
}
