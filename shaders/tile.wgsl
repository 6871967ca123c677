// What every shader starts with: its bindings, and how a tile is shared among a workgroup.
//
// A workgroup takes one task: up to 64 rows, against some columns that it takes 64 at a time.
// Of each 64 by 64 tile, thread (x, y) holds rows y + 16 i and columns x + 16 j in a mat4x4, as [j][i].
// A shader is this file, then formula.wgsl, then dense.wgsl or sparse.wgsl, then one entry point.

const TILE = 64u;
// The threads along each side of a workgroup, and the offsets of a thread's four rows or columns.
const SIDE = 16u;
const STEPS = vec4(0u, SIDE, 2u * SIDE, 3u * SIDE);

struct Settings {
    formula: u32,
    degree: u32,
    // The quads in a dense sample. A quad is four neighbouring features.
    quads: u32,
    gamma: f32,
    coef0: f32,
    // Differs from one dispatch to the next, so that no earlier proof can pass for this one's.
    nonce: u32,
}

// Each "first" is a position in the buffer of that name.
struct WorkgroupTask {
    first_row: u32,
    rows: u32,
    first_column: u32,
    columns: u32,
    // The coefficients are in column_indices, output by output.
    first_coefficient: u32,
    outputs: u32,
    first_result: u32,
    // A block's results, and an output's coefficients, are this far from the next row's or output's.
    stride: u32,
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> tasks: array<WorkgroupTask>;
// Where each of the dispatch's rows starts in row_samples, and each of its columns in column_samples.
@group(0) @binding(2) var<storage, read> row_indices: array<u32>;
@group(0) @binding(3) var<storage, read> column_indices: array<u32>;
// A sample's first element starts with its half norm, and its features follow.
@group(0) @binding(4) var<storage, read> row_samples: array<Element>;
@group(0) @binding(5) var<storage, read> column_samples: array<Element>;
// The bits of the float32 results. From the end backwards, each task then has two words of proof.
@group(0) @binding(6) var<storage, read_write> results: array<u32>;

// The packed panels of a matrix product, four quads deep. Element [quad * TILE + n] is a quad of row or column n.
var<workgroup> row_panel: array<vec4<f32>, 256>;
var<workgroup> column_panel: array<vec4<f32>, 256>;

// The tiles that this thread has computed, and the wrapping sums of the words that it and its workgroup have stored.
var<private> tiles_done: u32 = 0u;
var<private> thread_checksum: u32 = 0u;
var<workgroup> task_checksum: atomic<u32>;

// Past the task's edge, the last row or column stands in, and its results are dropped.
fn row_start(task: WorkgroupTask, row: u32) -> u32 {
    return row_indices[task.first_row + min(row, task.rows - 1u)];
}

fn column_start(task: WorkgroupTask, column: u32) -> u32 {
    return column_indices[task.first_column + min(column, task.columns - 1u)];
}

fn row_starts(task: WorkgroupTask, y: u32) -> vec4<u32> {
    let rows = y + STEPS;
    return vec4(row_start(task, rows.x), row_start(task, rows.y), row_start(task, rows.z), row_start(task, rows.w));
}

fn column_starts(task: WorkgroupTask, x: u32) -> vec4<u32> {
    let columns = x + STEPS;
    return vec4(
        column_start(task, columns.x), column_start(task, columns.y),
        column_start(task, columns.z), column_start(task, columns.w),
    );
}

// One output's coefficients of columns x + 16 j, and zero past the edges.
fn coefficients(task: WorkgroupTask, output: u32, x: u32) -> vec4<f32> {
    if output >= task.outputs {
        return vec4(0.0);
    }
    let at = task.first_coefficient + output * task.stride + min(x + STEPS, vec4(task.columns - 1u));
    let bits = vec4(column_indices[at.x], column_indices[at.y], column_indices[at.z], column_indices[at.w]);
    return select(vec4(0.0), bitcast<vec4<f32>>(bits), x + STEPS < vec4(task.columns));
}

// sum + rows * column, as a chain of fused multiply-adds in a fixed order.
fn add_product(sum: vec4<f32>, rows: mat4x4<f32>, column: vec4<f32>) -> vec4<f32> {
    let half = fma(rows[1], column.yyyy, fma(rows[0], column.xxxx, sum));
    return fma(rows[3], column.wwww, fma(rows[2], column.zzzz, half));
}

// Adds one quad's terms to this thread's four by four sums.
fn add_quad(sums: mat4x4<f32>, quad: u32, thread: vec2<u32>) -> mat4x4<f32> {
    let r = quad * TILE + thread.y + STEPS;
    let c = quad * TILE + thread.x + STEPS;
    let rows = transpose(mat4x4(row_panel[r.x], row_panel[r.y], row_panel[r.z], row_panel[r.w]));
    return mat4x4(
        add_product(sums[0], rows, column_panel[c.x]), add_product(sums[1], rows, column_panel[c.y]),
        add_product(sums[2], rows, column_panel[c.z]), add_product(sums[3], rows, column_panel[c.w]),
    );
}

// Adds the product of the panels' first quads, between two barriers. It has no loop, because some
// drivers silently stop an invocation after 65,535 iterations in all.
fn multiply_panels(start: mat4x4<f32>, quads: u32, thread: vec2<u32>) -> mat4x4<f32> {
    workgroupBarrier();
    var sums = add_quad(start, 0u, thread);
    if quads > 1u { sums = add_quad(sums, 1u, thread); }
    if quads > 2u { sums = add_quad(sums, 2u, thread); }
    if quads > 3u { sums = add_quad(sums, 3u, thread); }
    workgroupBarrier();
    return sums;
}

fn store(at: u32, value: f32) {
    let word = bitcast<u32>(value);
    results[at] = word;
    thread_checksum += word;
}

// Some drivers report aborted work as finished. So each task ends by storing a stamp, which shows that it ran to
// its end, and the checksum of its results. The whole workgroup must call this.
fn store_proof(task_index: u32, thread: vec2<u32>) {
    let is_first = thread.x + thread.y == 0u;
    if is_first { atomicStore(&task_checksum, 0u); }
    workgroupBarrier();
    atomicAdd(&task_checksum, thread_checksum);
    workgroupBarrier();
    if is_first {
        let at = arrayLength(&results) - 2u * (task_index + 1u);
        results[at] = settings.nonce + task_index + tiles_done;
        results[at + 1u] = atomicLoad(&task_checksum);
    }
}

// Stores this thread's four rows of one column, with rows `stride` apart.
fn store_column(task: WorkgroupTask, first: u32, stride: u32, y: u32, values: vec4<f32>) {
    let rows = y + STEPS;
    if rows.x < task.rows { store(first + rows.x * stride, values.x); }
    if rows.y < task.rows { store(first + rows.y * stride, values.y); }
    if rows.z < task.rows { store(first + rows.z * stride, values.z); }
    if rows.w < task.rows { store(first + rows.w * stride, values.w); }
}

// Stores this thread's share of a tile whose columns start at `first` of `width`.
fn store_tile(task: WorkgroupTask, first: u32, width: u32, stride: u32, thread: vec2<u32>, values: mat4x4<f32>) {
    let columns = first + thread.x + STEPS;
    if columns.x < width { store_column(task, task.first_result + columns.x, stride, thread.y, values[0]); }
    if columns.y < width { store_column(task, task.first_result + columns.y, stride, thread.y, values[1]); }
    if columns.z < width { store_column(task, task.first_result + columns.z, stride, thread.y, values[2]); }
    if columns.w < width { store_column(task, task.first_result + columns.w, stride, thread.y, values[3]); }
}
