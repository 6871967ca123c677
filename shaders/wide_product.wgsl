// Sums kernel values times up to TILE_COLUMNS coefficient vectors, as a second matrix product. Its result is a tile
// whose columns are the outputs.

// One patch of each thread's kernel values, for the other threads of its rows.
var<workgroup> thread_values: array<mat4x4<Real>, THREADS>;

@compute @workgroup_size(THREADS)
fn wide_product(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    begin(workgroup.x, thread);
    var sums = Share();
    for (var tile = place.first_tile; tile < place.end_tile; tile++) {
        let values = kernel_tile(tile);
        for (var p = 0u; p < PATCHES; p++) {
            thread_values[thread] = values[p];
            workgroupBarrier();
            let first_quad = column_quad(tile, p / ROW_QUADS) - place.x;
            for (var c = 0u; c < COLUMN_QUADS; c++) {
                sums[c * ROW_QUADS + p % ROW_QUADS] += weighted_sums(first_quad, 4u * column_quad(0u, c));
            }
            workgroupBarrier();
        }
    }
    store_share(first_partial_sum(), settings.outputs, 0u, sums);
    store_proof();
}

// Four outputs of this thread's rows in thread_values, whose columns start at first_quad.
fn weighted_sums(first_quad: u32, output: u32) -> mat4x4<Real> {
    var sums = mat4x4<Real>();
    for (var x = 0u; x < THREADS_ACROSS; x++) {
        let values = thread_values[place.y * THREADS_ACROSS + x];
        let quad = first_quad + x;
        sums = mat4x4(
            add_weighted(sums[0], values, coefficients(quad, output)),
            add_weighted(sums[1], values, coefficients(quad, output + 1u)),
            add_weighted(sums[2], values, coefficients(quad, output + 2u)),
            add_weighted(sums[3], values, coefficients(quad, output + 3u)),
        );
    }
    return sums;
}
