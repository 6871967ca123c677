// Dot products of dense samples, sixteen features at a time through workgroup memory.

// Four features. The last element of a sample is padded with zeros.
alias Element = vec4<u32>;

fn dot_tile(task: WorkgroupTask, first: u32, thread: vec2<u32>) -> mat4x4<f32> {
    // Four neighbouring threads fetch 64 neighbouring bytes of one sample.
    let index = thread.y * SIDE + thread.x;
    let sample = index / 4u;
    let quad = index % 4u;
    let row = row_start(task, sample);
    let column = column_start(task, first + sample);
    var total = mat4x4<f32>();
    var sums = mat4x4<f32>();
    for (var done = 0u; done < settings.quads; done += 4u) {
        let element = min(1u + done + quad, settings.quads);
        row_panel[quad * TILE + sample] = bitcast<vec4<f32>>(row_samples[row + element]);
        column_panel[quad * TILE + sample] = bitcast<vec4<f32>>(column_samples[column + element]);
        sums = multiply_panels(sums, settings.quads - done, thread);
        // Chunks of 128 features, which are 32 quads, round less than one long sum.
        if done % 32u == 28u {
            total += sums;
            sums = mat4x4<f32>();
        }
    }
    return total + sums;
}
