// Turns a tile of dot products into kernel values.

const POLYNOMIAL = 0u;
const RBF = 1u;
// The sigmoid is any other number.

// Exponentials stop at 1.3e-24, far enough from the subnormals that a coefficient does not take them there.
const MIN_EXPONENT = -55.0;

// Each of half_norms is |x|^2/2 + |y|^2/2, so the RBF exponent is 2 gamma (x . y - half_norms).
fn formula(dots: vec4<f32>, half_norms: vec4<f32>) -> vec4<f32> {
    if settings.formula == RBF {
        return exp(clamp(2.0 * settings.gamma * (dots - half_norms), vec4(MIN_EXPONENT), vec4(0.0)));
    }
    var base = fma(dots, vec4(settings.gamma), vec4(settings.coef0));
    if settings.formula == POLYNOMIAL {
        // By multiplication, because pow of a negative number is NaN.
        var power = vec4(1.0);
        for (var bits = settings.degree; bits != 0u; bits >>= 1u) {
            if (bits & 1u) == 1u { power *= base; }
            base *= base;
        }
        return power;
    }
    // tanh(a) = sign(a) (1 - t) / (1 + t) for t = exp(-2 |a|). Some drivers' own tanh overflows to NaN.
    let tail = exp(max(-2.0 * abs(base), vec4(MIN_EXPONENT)));
    return sign(base) * (1.0 - tail) / (1.0 + tail);
}

// This thread's share of the tile whose columns start at `first`. The whole workgroup must call it.
fn kernel_tile(task: WorkgroupTask, first: u32, thread: vec2<u32>) -> mat4x4<f32> {
    let r = row_starts(task, thread.y);
    let c = column_starts(task, first + thread.x);
    let dots = dot_tile(task, first, thread);
    tiles_done++;
    let rows = bitcast<vec4<f32>>(vec4(row_samples[r.x].x, row_samples[r.y].x, row_samples[r.z].x, row_samples[r.w].x));
    let columns = bitcast<vec4<f32>>(vec4(
        column_samples[c.x].x, column_samples[c.y].x, column_samples[c.z].x, column_samples[c.w].x,
    ));
    return mat4x4(
        formula(dots[0], rows + columns.x), formula(dots[1], rows + columns.y),
        formula(dots[2], rows + columns.z), formula(dots[3], rows + columns.w),
    );
}
