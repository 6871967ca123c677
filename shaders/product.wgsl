// Sums kernel values times up to four coefficient vectors, in registers.

@compute @workgroup_size(16, 16)
fn product(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) thread: vec3<u32>) {
    let task = tasks[group.x];
    var sums = mat4x4<f32>();
    for (var first = 0u; first < task.columns; first += TILE) {
        let x = first + thread.x;
        let weights = mat4x4(coefficients(task, 0u, x), coefficients(task, 1u, x), coefficients(task, 2u, x), coefficients(task, 3u, x));
        sums += kernel_tile(task, first, thread.xy) * weights;
    }

    // The sixteen threads that share some rows add their sums in a tree.
    let index = thread.y * SIDE + thread.x;
    for (var output = 0u; output < task.outputs; output++) {
        row_slab[index] = sums[output];
        for (var reach = SIDE / 2u; reach > 0u; reach /= 2u) {
            workgroupBarrier();
            if thread.x < reach {
                row_slab[index] += row_slab[index + reach];
            }
        }
        if thread.x == 0u {
            store_column(task, task.first_result + output, task.outputs, thread.y, row_slab[index]);
        }
        workgroupBarrier();
    }
    store_proof(group.x, thread.xy);
}
