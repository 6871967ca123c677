// Sums kernel values times up to four coefficient vectors, in registers.

@compute @workgroup_size(16, 16)
fn product(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) thread: vec3<u32>) {
    let task = tasks[group.x];
    var sums = mat4x4<f32>();
    for (var first = 0u; first < task.columns; first += TILE) {
        let x = first + thread.x;
        let by_output = mat4x4(
            coefficients(task, 0u, x), coefficients(task, 1u, x), coefficients(task, 2u, x), coefficients(task, 3u, x),
        );
        sums += kernel_tile(task, first, thread.xy) * by_output;
    }

    // The sixteen threads that share some rows add their sums in a tree.
    let index = thread.y * SIDE + thread.x;
    for (var output = 0u; output < task.outputs; output++) {
        row_panel[index] = sums[output];
        for (var offset = SIDE / 2u; offset > 0u; offset /= 2u) {
            workgroupBarrier();
            if thread.x < offset {
                row_panel[index] += row_panel[index + offset];
            }
        }
        if thread.x == 0u {
            store_column(task, task.first_result + output, task.outputs, thread.y, row_panel[index]);
        }
        workgroupBarrier();
    }
    store_proof(group.x, thread.xy);
}
