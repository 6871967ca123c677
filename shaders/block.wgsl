// Stores kernel values.

@compute @workgroup_size(THREADS)
fn block(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    begin(workgroup.x, thread);
    for (var tile = place.first_tile; tile < place.end_tile; tile++) {
        store_share(0u, settings.columns, tile, kernel_tile(tile));
    }
    store_proof();
}
