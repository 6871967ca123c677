// Dot products of sparse samples. Each non-zero of a row looks up one line, and multiplies it.
//
// A line holds one feature's value in each column of a tile, and a tile has lines only for the features that its
// columns use. column_samples holds a line of zeros, then each tile's directory, and then the lines.

// A value and its feature. Each row ends with END.
alias Element = vec2<u32>;
// Four values of a line, or an entry of a directory. An entry covers 32 features. Its x has a bit for each that has a
// line, the highest for the first, and its y says where their lines end. A directory's last entry is empty.
alias ColumnElement = vec4<u32>;

const END = 0xffffffffu;

fn half_norm(start: u32) -> f32 {
    return bitcast<f32>(row_samples[start].x);
}

// Where a feature's line starts.
fn find_line(tile: u32, feature: u32) -> u32 {
    let last_entry = (settings.feature_quads + 7u) / 8u;
    let directory = TILE_COLUMN_QUADS + tile * (last_entry + 1u);
    let entry = column_samples[directory + min(feature / 32u, last_entry)];
    let bits_from_here = entry.x << (feature % 32u);
    let has_line = bits_from_here >= 0x80000000u;
    return select(0u, entry.y - countOneBits(bits_from_here) * TILE_COLUMN_QUADS, has_line);
}

fn line_quad(line: u32, c: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(column_samples[line + place.x + THREADS_ACROSS * c]);
}

// Four rows go in step, so that their loads overlap. One that has ended multiplies zeros.
fn add_row_quad(tile: u32, r: u32, sums: ptr<function, Share>) {
    // As [row][column].
    var dots = array<mat4x4<f32>, COLUMN_QUADS>();
    var at = tile_starts[row_quad(r)] + 1u;
    loop {
        let elements = array(row_samples[at.x], row_samples[at.y], row_samples[at.z], row_samples[at.w]);
        let features = vec4(elements[0].y, elements[1].y, elements[2].y, elements[3].y);
        let goes_on = features != vec4(END);
        if !any(goes_on) {
            break;
        }
        at += vec4<u32>(goes_on);
        let values = bitcast<vec4<f32>>(vec4(elements[0].x, elements[1].x, elements[2].x, elements[3].x));
        let lines = vec4(
            find_line(tile, features.x), find_line(tile, features.y),
            find_line(tile, features.z), find_line(tile, features.w),
        );
        for (var c = 0u; c < COLUMN_QUADS; c++) {
            dots[c] = mat4x4(
                add_term(values.xxxx, line_quad(lines.x, c), dots[c][0]),
                add_term(values.yyyy, line_quad(lines.y, c), dots[c][1]),
                add_term(values.zzzz, line_quad(lines.z, c), dots[c][2]),
                add_term(values.wwww, line_quad(lines.w, c), dots[c][3]),
            );
        }
    }
    for (var c = 0u; c < COLUMN_QUADS; c++) {
        (*sums)[c * ROW_QUADS + r] += transpose(dots[c]);
    }
}

fn add_dot_products(tile: u32, sums: ptr<function, Share>) {
    for (var r = 0u; r < ROW_QUADS; r++) {
        add_row_quad(tile, r, sums);
    }
}
