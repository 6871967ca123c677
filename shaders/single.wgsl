// Float32.

alias Real = f32;

const LOG2_E = 1.4426950408889634;

// exp(rate x)
fn exponential(x: vec4<f32>, rate: f32) -> vec4<f32> {
    return exp2(x * (rate * LOG2_E));
}

fn store(at: u32, value: f32) {
    let word = bitcast<u32>(value);
    results[at] = word;
    thread_checksum += word;
}
