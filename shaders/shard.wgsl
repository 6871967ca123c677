// A shard's part of a round. `add` takes a product's partial sums into the rows' increments, `watch` reads the
// variables that the solver names, and `scan` finds the candidates for the next working set.

const THREADS = 256u;
// Variable v is in bucket v % BUCKETS, and each bucket offers its worst violator of each set. The number is odd because
// regression's variables alternate between two kinds.
const BUCKETS = 2047u;
// A workgroup of `scan` takes this many neighbouring buckets, with LANES threads for each.
const BUCKETS_PER_WORKGROUP = 8u;
const LANES = THREADS / BUCKETS_PER_WORKGROUP;
// The key of a variable outside a set, and the position that an empty bucket offers.
const NO_KEY = 3e38;
const NO_POSITION = 0xffffffffu;

struct Variable {
    // The gradient when it was loaded, as a sum of two floats.
    gradient: vec2<f32>,
    row: u32,
    // Bit 2 g is for I_up of group g, and the next for its I_low.
    sets: u32,
}

// What `add` has seen since the load. The host knows what the first four must be.
struct Tallies {
    rows: atomic<u32>,
    stamps: atomic<u32>,
    // The wrapping sum of the partial sums' words, less that of their checksums.
    imbalance: atomic<u32>,
    not_finite: atomic<u32>,
    // The last product's sum at its probed row, for the host's spot check.
    probed_sum: f32,
}

// Five words and their seal, which is the nonce plus the words. A reading is: position, key, increment, and zero.
struct Record {
    words: array<u32, 5>,
    seal: u32,
}

// One product, whose results are laid out as in tile.wgsl.
struct Product {
    first_row: u32,
    rows: u32,
    slices: u32,
    workgroups: u32,
    nonce: u32,
    probed_row: u32,
    zero: u32,
}

struct Request {
    nonce: u32,
    sets: u32,
    n_watched: u32,
    // Each is a position and its new sets.
    watched: array<vec2<u32>>,
}

@group(0) @binding(0) var<storage, read_write> variables: array<Variable>;
// For each row, what the updates have added to its kernel sum, as a sum of two floats.
@group(0) @binding(1) var<storage, read_write> increments: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read_write> tallies: Tallies;
@group(0) @binding(3) var<uniform> product: Product;
@group(0) @binding(4) var<storage, read> results: array<u32>;
@group(0) @binding(5) var<storage, read> request: Request;
// The tallies, then the candidates set by set, then the watched variables.
@group(0) @binding(6) var<storage, read_write> records: array<Record>;

var<workgroup> workgroup_tallies: array<atomic<u32>, 4>;
var<workgroup> best_keys: array<vec4<f32>, THREADS>;
var<workgroup> best_positions: array<vec4<u32>, THREADS>;

// Compilers simplify floats as if they were real numbers, which would remove a compensation. They cannot see through this.
fn rounded(value: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) ^ product.zero);
}

// a + b, and its rounding error (Knuth's two-sum).
fn two_sum(a: f32, b: f32) -> vec2<f32> {
    let sum = rounded(a + b);
    let of_b = rounded(sum - a);
    let of_a = rounded(sum - of_b);
    return vec2(sum, rounded(a - of_a) + rounded(b - of_b));
}

@compute @workgroup_size(THREADS)
fn add(
    @builtin(global_invocation_id) id: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(num_workgroups) grid: vec3<u32>,
) {
    if thread < 4u { atomicStore(&workgroup_tallies[thread], 0u); }
    workgroupBarrier();
    var imbalance = 0u;
    if id.x < product.rows {
        let row = product.first_row + id.x;
        var increment = increments[row];
        var sum = 0.0;
        for (var slice = 0u; slice < product.slices; slice++) {
            let word = results[slice * product.rows + id.x];
            let high = two_sum(increment.x, bitcast<f32>(word));
            increment = two_sum(high.x, rounded(high.y + increment.y));
            sum += bitcast<f32>(word);
            imbalance += word;
        }
        increments[row] = increment;
        atomicAdd(&workgroup_tallies[0], 1u);
        if (bitcast<u32>(increment.x) & 0x7f800000u) == 0x7f800000u { atomicAdd(&workgroup_tallies[3], 1u); }
        if row == product.probed_row { tallies.probed_sum = sum; }
    }
    for (var workgroup = id.x; workgroup < product.workgroups; workgroup += grid.x * THREADS) {
        let proof = product.slices * product.rows + 2u * workgroup;
        if results[proof] == product.nonce + workgroup { atomicAdd(&workgroup_tallies[1], 1u); }
        imbalance -= results[proof + 1u];
    }
    atomicAdd(&workgroup_tallies[2], imbalance);
    workgroupBarrier();
    if thread == 0u {
        atomicAdd(&tallies.rows, atomicLoad(&workgroup_tallies[0]));
        atomicAdd(&tallies.stamps, atomicLoad(&workgroup_tallies[1]));
        atomicAdd(&tallies.imbalance, atomicLoad(&workgroup_tallies[2]));
        atomicAdd(&tallies.not_finite, atomicLoad(&workgroup_tallies[3]));
    }
}

fn store_record(index: u32, words: array<u32, 5>) {
    records[index] = Record(words, request.nonce + words[0] + words[1] + words[2] + words[3] + words[4]);
}

fn store_reading(index: u32, position: u32, key: f32) {
    var increment = vec2(0u);
    if position != NO_POSITION {
        increment = bitcast<vec2<u32>>(increments[variables[position].row]);
    }
    store_record(index, array(position, bitcast<u32>(key), increment.x, increment.y, 0u));
}

@compute @workgroup_size(THREADS)
fn watch(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x == 0u {
        store_record(0u, array(
            atomicLoad(&tallies.rows), atomicLoad(&tallies.stamps), atomicLoad(&tallies.imbalance),
            atomicLoad(&tallies.not_finite), bitcast<u32>(tallies.probed_sum),
        ));
    }
    if id.x < request.n_watched {
        let watched = request.watched[id.x];
        variables[watched.x].sets = watched.y;
        store_reading(1u + request.sets * BUCKETS + id.x, watched.x, NO_KEY);
    }
}

// Each vector has a lane for each set. In all four, the lowest key is the worst violator.
@compute @workgroup_size(THREADS)
fn scan(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let bucket = workgroup.x * BUCKETS_PER_WORKGROUP + thread % BUCKETS_PER_WORKGROUP;
    let lane = thread / BUCKETS_PER_WORKGROUP;
    var keys = vec4<f32>(NO_KEY);
    var positions = vec4(NO_POSITION);
    for (var position = bucket + lane * BUCKETS; position < arrayLength(&variables); position += LANES * BUCKETS) {
        let variable = variables[position];
        let parts = variable.gradient + increments[variable.row];
        let own_keys = (parts.x + parts.y) * vec4(1.0, -1.0, 1.0, -1.0);
        let is_in_set = (vec4(variable.sets) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
        let offered = select(vec4<f32>(NO_KEY), own_keys, is_in_set);
        positions = select(positions, vec4(position), offered < keys);
        keys = select(keys, offered, offered < keys);
    }
    best_keys[thread] = keys;
    best_positions[thread] = positions;
    workgroupBarrier();

    // The first lanes of a bucket each finish one set.
    if lane < request.sets && bucket < BUCKETS {
        var key: f32 = NO_KEY;
        var position = NO_POSITION;
        for (var other = thread % BUCKETS_PER_WORKGROUP; other < THREADS; other += BUCKETS_PER_WORKGROUP) {
            if best_keys[other][lane] < key {
                key = best_keys[other][lane];
                position = best_positions[other][lane];
            }
        }
        store_reading(1u + lane * BUCKETS + bucket, position, key);
    }
}
