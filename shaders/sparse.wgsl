// Dot products of sparse samples: each thread merges its four rows and four columns in one walk.

// A value and its feature. Features ascend, and each sample ends with END.
alias Element = vec2<u32>;
alias ColumnElement = Element;

const END = 0xffffffffu;

fn half_norm(start: u32) -> f32 {
    return bitcast<f32>(row_samples[start].x);
}

// The buffer of columns begins with an element for each of them, which says where it starts.
fn column_starts(quad: u32) -> vec4<u32> {
    let at = 4u * quad;
    return vec4(column_samples[at].x, column_samples[at + 1u].x, column_samples[at + 2u].x, column_samples[at + 3u].x);
}

fn add_dot_products(tile: u32, sums: ptr<function, Share>) {
    for (var p = 0u; p < PATCHES; p++) {
        (*sums)[p] += merge(tile_starts[row_quad(p % ROW_QUADS)], column_starts(column_quad(tile, p / ROW_QUADS)));
    }
}

fn merge(first_rows: vec4<u32>, first_columns: vec4<u32>) -> mat4x4<f32> {
    var r = first_rows + 1u;
    var c = first_columns + 1u;
    var sums = mat4x4<f32>();
    loop {
        let rows = array(row_samples[r.x], row_samples[r.y], row_samples[r.z], row_samples[r.w]);
        let columns = array(column_samples[c.x], column_samples[c.y], column_samples[c.z], column_samples[c.w]);
        let row_features = vec4(rows[0].y, rows[1].y, rows[2].y, rows[3].y);
        let column_features = vec4(columns[0].y, columns[1].y, columns[2].y, columns[3].y);
        // No feature below this one is left on both sides.
        let shared_from = max(min_lane(row_features), min_lane(column_features));
        if shared_from == END {
            break;
        }
        let row_values = bitcast<vec4<f32>>(vec4(rows[0].x, rows[1].x, rows[2].x, rows[3].x));
        let column_values = bitcast<vec4<f32>>(vec4(columns[0].x, columns[1].x, columns[2].x, columns[3].x));
        let feature = vec4(min_lane(min(row_features, column_features)));
        let a = select(vec4(0.0), row_values, row_features == feature);
        let b = select(vec4(0.0), column_values, column_features == feature);
        sums = add_outer_product(sums, a, b);
        r += vec4<u32>(row_features == feature);
        c += vec4<u32>(column_features == feature);
    }
    return sums;
}

fn min_lane(values: vec4<u32>) -> u32 {
    return min(min(values.x, values.y), min(values.z, values.w));
}
