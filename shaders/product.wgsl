// Sums kernel values times up to four coefficient vectors, in registers.

// A thread has a sum for each output and row quad, at [output * ROW_QUADS + r].
const SUMS = OUTPUTS * ROW_QUADS;

// One sum of each thread, on its way to the first thread of its rows.
var<workgroup> thread_sums: array<vec4<Real>, THREADS>;

@compute @workgroup_size(THREADS)
fn product(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    begin(workgroup.x, thread);
    var sums = array<vec4<Real>, SUMS>();
    for (var tile = place.first_tile; tile < place.end_tile; tile++) {
        let values = kernel_tile(tile);
        for (var s = 0u; s < SUMS; s++) {
            // Short sums, added afterwards, round less than one long one.
            var sum = vec4<Real>();
            for (var c = 0u; c < COLUMN_QUADS; c++) {
                let weights = coefficients(column_quad(tile, c), s / ROW_QUADS);
                sum = add_weighted(sum, values[c * ROW_QUADS + s % ROW_QUADS], weights);
            }
            sums[s] += sum;
        }
    }
    for (var s = 0u; s < SUMS; s++) {
        store_total(row_quad(s % ROW_QUADS), s / ROW_QUADS, sums[s]);
    }
    store_proof();
}

// Adds up the sums of the threads that share a quad of rows. The whole workgroup must call it.
fn store_total(quad: u32, output: u32, sum: vec4<Real>) {
    thread_sums[place.thread] = sum;
    workgroupBarrier();
    if place.x == 0u {
        var total = sum;
        for (var x = 1u; x < THREADS_ACROSS; x++) {
            total += thread_sums[place.thread + x];
        }
        store_column(first_partial_sum(), settings.outputs, quad, output, total);
    }
    workgroupBarrier();
}
