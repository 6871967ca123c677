// Sums kernel values times up to 64 coefficient vectors, as a second matrix product through the panels.

@compute @workgroup_size(16, 16)
fn wide_product(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) thread: vec3<u32>) {
    let task = tasks[group.x];
    let index = thread.y * SIDE + thread.x;
    var sums = mat4x4<f32>();
    for (var first = 0u; first < task.columns; first += TILE) {
        // A thread's four columns make one quad, so each panel comes from four threads across.
        let by_row = transpose(kernel_tile(task, first, thread.xy));
        for (var panel = 0u; panel < 4u; panel++) {
            if thread.x / 4u == panel {
                let at = thread.x % 4u * TILE + thread.y + STEPS;
                row_panel[at.x] = by_row[0];
                row_panel[at.y] = by_row[1];
                row_panel[at.z] = by_row[2];
                row_panel[at.w] = by_row[3];
            }
            column_panel[index] = coefficients(task, index % TILE, first + 4u * panel + index / TILE);
            // Short sums, added afterwards, round less than one long one.
            sums += multiply_panels(mat4x4<f32>(), 4u, thread.xy);
        }
    }
    store_tile(task, 0u, task.outputs, task.outputs, thread.xy, sums);
    store_proof(group.x, thread.xy);
}
