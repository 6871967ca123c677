// Stores kernel values.

@compute @workgroup_size(16, 16)
fn block(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) thread: vec3<u32>) {
    let task = tasks[group.x];
    for (var first = 0u; first < task.columns; first += TILE) {
        store_tile(task, first, task.columns, task.stride, thread.xy, kernel_tile(task, first, thread.xy));
    }
    store_proof(group.x, thread.xy);
}
