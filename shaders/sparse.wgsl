// Dot products of sparse samples: each thread merges its four rows and four columns in one walk.

// A value and its feature. Features ascend, and each sample ends with END.
alias Element = vec2<u32>;

const END = 0xffffffffu;

fn dot_tile(task: WorkgroupTask, first: u32, thread: vec2<u32>) -> mat4x4<f32> {
    var r = row_starts(task, thread.y) + 1u;
    var c = column_starts(task, first + thread.x) + 1u;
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
        sums = mat4x4(
            fma(a, b.xxxx, sums[0]), fma(a, b.yyyy, sums[1]), fma(a, b.zzzz, sums[2]), fma(a, b.wwww, sums[3]),
        );
        r += vec4<u32>(row_features == feature);
        c += vec4<u32>(column_features == feature);
    }
    return sums;
}

fn min_lane(values: vec4<u32>) -> u32 {
    return min(min(values.x, values.y), min(values.z, values.w));
}
