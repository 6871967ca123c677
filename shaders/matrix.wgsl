// Dot products of dense samples on matrix units, which multiply float16 matrices and add in float32.
//
// Each sample is scaled by a power of two that suits float16, and split into a high part and a low one. Three products
// of the parts then give a dot product to float32's precision. Matrix units round towards zero, so they add only SIDE
// features at a time, and ordinary additions do the rest (Ootomo and Yokota, 2022).
//
// A subgroup has SIDE^2 / 8 threads, SIDE / 2 across. So its part of a patch is two matrices side by side.

alias Element = vec4<f32>;
// A tile of columns is, for each SIDE features and each SIDE columns, a matrix of high parts and one of low parts.
alias ColumnElement = vec4<f16>;

const SIDE_QUADS = SIDE / 4u;
const MATRIX_QUADS = SIDE * SIDE_QUADS;
const MATRICES_ACROSS = 2u * COLUMN_QUADS;
// A subgroup's sums for row quad r and its matrix of columns m are at [m * ROW_QUADS + r].
const MATRICES = MATRICES_ACROSS * ROW_QUADS;

// Chunks of 512 features round less than one long sum.
const CHUNK_QUADS = 128u;

// A row's high parts, its low parts, and two spare elements that put neighbouring rows in different banks.
const SLAB_STRIDE = 2u * SLAB_QUADS + 2u;
var<workgroup> slab: array<vec4<f16>, TILE_ROWS * SLAB_STRIDE>;

// One patch of each thread, column by column, on its way from the matrices.
const EXCHANGE_STRIDE = THREADS_DOWN + 1u;
var<workgroup> exchange: array<vec4<f32>, 2u * SIDE * EXCHANGE_STRIDE>;

fn half_norm(start: u32) -> f32 {
    return row_samples[start].x;
}

// A sample is divided by this power of two, which leaves its norm below 2^15. panels.rs does the same.
fn unit(half_norms: vec4<f32>) -> vec4<f32> {
    let exponent = bitcast<vec4<u32>>(half_norms) >> vec4(24u);
    return bitcast<vec4<f32>>((exponent + 50u) << vec4(23u));
}

fn store_parts(at: u32, values: vec4<f32>) {
    // This rounds to float16's 11 bits. Some compilers would drop a conversion to float16 and back.
    let high = bitcast<vec4<f32>>((bitcast<vec4<u32>>(values) + 0x1000u) & vec4(0xffffe000u));
    slab[at] = vec4<f16>(high);
    slab[at + SLAB_QUADS] = vec4<f16>(values - high);
}

fn load_slab(first_quad: u32) {
    workgroupBarrier();
    let quad = place.thread % SLAB_QUADS;
    let is_inside = first_quad + quad < settings.feature_quads;
    for (var r = place.thread / SLAB_QUADS; r < TILE_ROW_QUADS; r += THREADS / SLAB_QUADS) {
        let starts = tile_starts[r];
        let units = unit(vec4(half_norm(starts.x), half_norm(starts.y), half_norm(starts.z), half_norm(starts.w)));
        let scales = select(vec4(0.0), reciprocal(units), is_inside);
        let at = starts + min(1u + first_quad + quad, settings.feature_quads);
        let first = 4u * r * SLAB_STRIDE + quad;
        store_parts(first, row_samples[at.x] * scales.x);
        store_parts(first + SLAB_STRIDE, row_samples[at.y] * scales.y);
        store_parts(first + 2u * SLAB_STRIDE, row_samples[at.z] * scales.z);
        store_parts(first + 3u * SLAB_STRIDE, row_samples[at.w] * scales.w);
    }
    workgroupBarrier();
}

// Exact, as a division need not be.
fn reciprocal(powers_of_two: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>((254u << 23u) - bitcast<vec4<u32>>(powers_of_two));
}

// Adds the terms of the features from first_quad to end_quad.
fn add_features(tile: u32, first_quad: u32, end_quad: u32, sums: ptr<function, Share>) {
    let first_y = place.y / SIDE_QUADS * SIDE_QUADS;
    let steps = (settings.feature_quads + SIDE_QUADS - 1u) / SIDE_QUADS;
    var in_columns = (tile * steps + first_quad / SIDE_QUADS) * MATRICES_ACROSS * 2u * MATRIX_QUADS;
    var dots: array<Sums, MATRICES>;
    var zero: Sums;
    for (var first = first_quad; first < end_quad; first += SLAB_QUADS) {
        if tile == place.first_tile || settings.feature_quads > SLAB_QUADS {
            load_slab(first);
        }
        let quads = min(SLAB_QUADS, end_quad - first);
        for (var quad = 0u; quad < quads; quad += SIDE_QUADS) {
            var rows_high: array<RowParts, ROW_QUADS>;
            var rows_low: array<RowParts, ROW_QUADS>;
            for (var r = 0u; r < ROW_QUADS; r++) {
                let at = 4u * (first_y + THREADS_DOWN * r) * SLAB_STRIDE + quad;
                rows_high[r] = coopLoadT<RowParts>(&slab[at], SLAB_STRIDE);
                rows_low[r] = coopLoadT<RowParts>(&slab[at + SLAB_QUADS], SLAB_STRIDE);
            }
            for (var m = 0u; m < MATRICES_ACROSS; m++) {
                let high = coopLoad<ColumnParts>(&column_samples[in_columns], SIDE_QUADS);
                let low = coopLoad<ColumnParts>(&column_samples[in_columns + MATRIX_QUADS], SIDE_QUADS);
                in_columns += 2u * MATRIX_QUADS;
                for (var r = 0u; r < ROW_QUADS; r++) {
                    let small = coopMultiplyAdd(rows_high[r], low, coopMultiplyAdd(rows_low[r], high, zero));
                    dots[m * ROW_QUADS + r] += coopMultiplyAdd(rows_high[r], high, small);
                }
            }
        }
    }

    for (var p = 0u; p < PATCHES; p++) {
        let r = p % ROW_QUADS;
        let c = p / ROW_QUADS;
        coopStore(dots[2u * c * ROW_QUADS + r], &exchange[first_y], EXCHANGE_STRIDE);
        coopStore(dots[(2u * c + 1u) * ROW_QUADS + r], &exchange[first_y + SIDE * EXCHANGE_STRIDE], EXCHANGE_STRIDE);
        subgroupBarrier();
        let at = 4u * place.x * EXCHANGE_STRIDE + place.y;
        let rows = unit(row_half_norms[r]);
        let columns = unit(column_half_norms(column_quad(tile, c)));
        (*sums)[p] = mat4x4(
            fma(exchange[at] * rows, columns.xxxx, (*sums)[p][0]),
            fma(exchange[at + EXCHANGE_STRIDE] * rows, columns.yyyy, (*sums)[p][1]),
            fma(exchange[at + 2u * EXCHANGE_STRIDE] * rows, columns.zzzz, (*sums)[p][2]),
            fma(exchange[at + 3u * EXCHANGE_STRIDE] * rows, columns.wwww, (*sums)[p][3]),
        );
        subgroupBarrier();
    }
}

fn add_dot_products(tile: u32, sums: ptr<function, Share>) {
    if !IN_CHUNKS {
        add_features(tile, 0u, settings.feature_quads, sums);
        return;
    }
    for (var first = 0u; first < settings.feature_quads; first += CHUNK_QUADS) {
        add_features(tile, first, min(first + CHUNK_QUADS, settings.feature_quads), sums);
    }
}
