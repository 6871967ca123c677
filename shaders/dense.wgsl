// Dot products of dense samples.
//
// The rows pass through workgroup memory a slab of SLAB_QUADS quads of features at a time, and stay there if one slab
// holds them. The columns come straight from their buffer, which holds each tile feature by feature.

// Four features of a row, and one feature of four columns.
alias Element = vec4<Real>;
alias ColumnElement = vec4<Real>;

// Chunks of 128 features round less than one long sum. They cost registers, so only longer rows are IN_CHUNKS.
const CHUNK_QUADS = 32u;

// Feature f of the slab's quad q, for row quad r, is at [q * SLAB_STRIDE + f * TILE_ROW_QUADS + r]. The one spare
// element puts neighbouring quads in different banks.
const SLAB_STRIDE = 4u * TILE_ROW_QUADS + 1u;
var<workgroup> slab: array<vec4<Real>, SLAB_QUADS * SLAB_STRIDE>;

fn half_norm(start: u32) -> Real {
    return row_samples[start].x;
}

// Neighbouring threads read neighbouring quads of a row, and each transposes four rows.
fn load_slab(first_quad: u32) {
    workgroupBarrier();
    let quad = place.thread % SLAB_QUADS;
    if first_quad + quad < settings.feature_quads {
        for (var r = place.thread / SLAB_QUADS; r < TILE_ROW_QUADS; r += THREADS / SLAB_QUADS) {
            let at = tile_starts[r] + 1u + first_quad + quad;
            let features = transpose(mat4x4(row_samples[at.x], row_samples[at.y], row_samples[at.z], row_samples[at.w]));
            let first = quad * SLAB_STRIDE + r;
            slab[first] = features[0];
            slab[first + TILE_ROW_QUADS] = features[1];
            slab[first + 2u * TILE_ROW_QUADS] = features[2];
            slab[first + 3u * TILE_ROW_QUADS] = features[3];
        }
    }
    workgroupBarrier();
}

// Adds the terms of one of a quad's features. This thread's first rows and columns of the quad are at these places.
fn add_feature(sums: ptr<function, Share>, in_slab: u32, in_columns: u32, feature: u32) {
    for (var p = 0u; p < PATCHES; p++) {
        let rows = slab[in_slab + feature * TILE_ROW_QUADS + p % ROW_QUADS * THREADS_DOWN];
        let columns = column_samples[in_columns + feature * TILE_COLUMN_QUADS + p / ROW_QUADS * THREADS_ACROSS];
        (*sums)[p] = add_outer_product((*sums)[p], rows, columns);
    }
}

// Adds the terms of the features from first_quad to end_quad.
fn add_features(tile: u32, first_quad: u32, end_quad: u32, sums: ptr<function, Share>) {
    var in_columns = (tile * settings.feature_quads + first_quad) * TILE_COLUMNS + place.x;
    for (var first = first_quad; first < end_quad; first += SLAB_QUADS) {
        if tile == place.first_tile || settings.feature_quads > SLAB_QUADS {
            load_slab(first);
        }
        let quads = min(SLAB_QUADS, end_quad - first);
        var in_slab = place.y;
        for (var quad = 0u; quad < quads; quad++) {
            add_feature(sums, in_slab, in_columns, 0u);
            add_feature(sums, in_slab, in_columns, 1u);
            add_feature(sums, in_slab, in_columns, 2u);
            add_feature(sums, in_slab, in_columns, 3u);
            in_slab += SLAB_STRIDE;
            in_columns += TILE_COLUMNS;
        }
    }
}

fn add_dot_products(tile: u32, sums: ptr<function, Share>) {
    if !IN_CHUNKS {
        add_features(tile, 0u, settings.feature_quads, sums);
        return;
    }
    for (var first = 0u; first < settings.feature_quads; first += CHUNK_QUADS) {
        var chunk = Share();
        add_features(tile, first, min(first + CHUNK_QUADS, settings.feature_quads), &chunk);
        for (var p = 0u; p < PATCHES; p++) {
            (*sums)[p] += chunk[p];
        }
    }
}
