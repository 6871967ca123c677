// What every shader starts with: its bindings, and how the work is shared among workgroups and threads.
//
// A workgroup takes TILE_ROWS rows against one slice of the columns, TILE_COLUMNS columns at a time. Rows, columns and
// features are counted in quads, which are four neighbours. Of each tile, thread (x, y) holds the row quads
// y + THREADS_DOWN r and the column quads x + THREADS_ACROSS c. Where two of them meet is a mat4x4, as [column][row].
//
// shader.rs puts a shader together from its constants, this file, formula.wgsl, and one file of each of these kinds:
//   the precision      single.wgsl or double.wgsl
//   the dot products   dense.wgsl, matrix.wgsl or sparse.wgsl
//   the entry point    block.wgsl, product.wgsl or wide_product.wgsl

const THREADS = THREADS_ACROSS * THREADS_DOWN;
const TILE_ROW_QUADS = THREADS_DOWN * ROW_QUADS;
const TILE_COLUMN_QUADS = THREADS_ACROSS * COLUMN_QUADS;
const TILE_ROWS = 4u * TILE_ROW_QUADS;
const TILE_COLUMNS = 4u * TILE_COLUMN_QUADS;

// A thread's share of a tile. Quads r and c meet at [c * ROW_QUADS + r].
const PATCHES = ROW_QUADS * COLUMN_QUADS;
alias Share = array<mat4x4<Real>, PATCHES>;

struct Settings {
    rows: u32,
    columns: u32,
    // The quads in a dense sample.
    feature_quads: u32,
    outputs: u32,
    slices: u32,
    // The tiles in every slice but the last.
    slice_tiles: u32,
    // A grid may take several dispatches. This one starts at this workgroup.
    first_workgroup: u32,
    // Where the proofs start in the results.
    first_proof: u32,
    // Differs from one grid to the next, so that no earlier proof can pass for this one's.
    nonce: u32,
    @align(16) gamma: Real,
    coef0: Real,
}

@group(0) @binding(0) var<uniform> settings: Settings;
// A sample's first element starts with its half norm, and its features follow.
@group(0) @binding(1) var<storage, read> row_samples: array<Element>;
// Where each row starts in row_samples.
@group(0) @binding(2) var<storage, read> row_starts: array<u32>;
// The columns are padded to whole tiles.
@group(0) @binding(3) var<storage, read> column_samples: array<ColumnElement>;
// For each quad of columns, their half norms and then their coefficients in each of OUTPUTS outputs.
@group(0) @binding(4) var<storage, read> column_terms: array<vec4<Real>>;
// The bits of the results, and then two words of proof for each workgroup.
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

// A thread's place in the grid.
struct Place {
    workgroup: u32,
    thread: u32,
    x: u32,
    y: u32,
    first_row: u32,
    slice: u32,
    // The slice's tiles.
    first_tile: u32,
    end_tile: u32,
}

var<private> place: Place;
// The starts of the workgroup's rows.
var<workgroup> tile_starts: array<vec4<u32>, TILE_ROW_QUADS>;
var<private> row_half_norms: array<vec4<Real>, ROW_QUADS>;

// The tiles that this thread has computed, and the wrapping sums of the words that it and its workgroup have stored.
var<private> tiles_done: u32 = 0u;
var<private> thread_checksum: u32 = 0u;
var<workgroup> workgroup_checksum: atomic<u32>;

// Every entry point starts with this.
fn begin(workgroup_in_dispatch: u32, thread: u32) {
    place.workgroup = settings.first_workgroup + workgroup_in_dispatch;
    place.thread = thread;
    place.x = thread % THREADS_ACROSS;
    place.y = thread / THREADS_ACROSS;
    // Neighbouring workgroups share their rows, which they then find in the cache.
    place.first_row = place.workgroup / settings.slices * TILE_ROWS;
    place.slice = place.workgroup % settings.slices;
    place.first_tile = place.slice * settings.slice_tiles;
    let tiles = (settings.columns + TILE_COLUMNS - 1u) / TILE_COLUMNS;
    place.end_tile = min(place.first_tile + settings.slice_tiles, tiles);

    if thread == 0u {
        atomicStore(&workgroup_checksum, 0u);
    }
    if thread < TILE_ROW_QUADS {
        // Past the edge the last row stands in, and its results are dropped.
        let rows = min(rows_of(thread), vec4(settings.rows - 1u));
        tile_starts[thread] = vec4(row_starts[rows.x], row_starts[rows.y], row_starts[rows.z], row_starts[rows.w]);
    }
    workgroupBarrier();
    for (var r = 0u; r < ROW_QUADS; r++) {
        let at = tile_starts[row_quad(r)];
        row_half_norms[r] = vec4(half_norm(at.x), half_norm(at.y), half_norm(at.z), half_norm(at.w));
    }
}

// This thread's row quad r, counted from the workgroup's first.
fn row_quad(r: u32) -> u32 {
    return place.y + THREADS_DOWN * r;
}

fn rows_of(quad: u32) -> vec4<u32> {
    return place.first_row + 4u * quad + vec4(0u, 1u, 2u, 3u);
}

// This thread's column quad c in a tile, counted from the first of all.
fn column_quad(tile: u32, c: u32) -> u32 {
    return tile * TILE_COLUMN_QUADS + place.x + THREADS_ACROSS * c;
}

fn column_half_norms(quad: u32) -> vec4<Real> {
    return column_terms[quad * (1u + OUTPUTS)];
}

fn coefficients(quad: u32, output: u32) -> vec4<Real> {
    return column_terms[quad * (1u + OUTPUTS) + 1u + output];
}

// sums + rows columnsᵀ, with the kernel's term for the product.
fn add_outer_product(sums: mat4x4<Real>, rows: vec4<Real>, columns: vec4<Real>) -> mat4x4<Real> {
    return mat4x4(
        add_term(rows, columns.xxxx, sums[0]), add_term(rows, columns.yyyy, sums[1]),
        add_term(rows, columns.zzzz, sums[2]), add_term(rows, columns.wwww, sums[3]),
    );
}

// sums + values weights, as a chain of fused multiply-adds in a fixed order.
fn add_weighted(sums: vec4<Real>, values: mat4x4<Real>, weights: vec4<Real>) -> vec4<Real> {
    let half = fma(values[1], weights.yyyy, fma(values[0], weights.xxxx, sums));
    return fma(values[3], weights.wwww, fma(values[2], weights.zzzz, half));
}

// Stores a quad's rows of one column, in a matrix that starts at `first` and has `width` columns.
fn store_column(first: u32, width: u32, quad: u32, column: u32, values: vec4<Real>) {
    let is_inside = rows_of(quad) < vec4(select(0u, settings.rows, column < width));
    let at = first + rows_of(quad) * width + column;
    if is_inside.x { store(at.x, values.x); }
    if is_inside.y { store(at.y, values.y); }
    if is_inside.z { store(at.z, values.z); }
    if is_inside.w { store(at.w, values.w); }
}

// Stores this thread's share of one tile of such a matrix.
fn store_share(first: u32, width: u32, tile: u32, values: Share) {
    for (var p = 0u; p < PATCHES; p++) {
        let quad = row_quad(p % ROW_QUADS);
        let column = 4u * column_quad(tile, p / ROW_QUADS);
        store_column(first, width, quad, column, values[p][0]);
        store_column(first, width, quad, column + 1u, values[p][1]);
        store_column(first, width, quad, column + 2u, values[p][2]);
        store_column(first, width, quad, column + 3u, values[p][3]);
    }
}

// Where the partial sums of this workgroup's slice start. They are a matrix of rows by outputs.
fn first_partial_sum() -> u32 {
    return place.slice * settings.rows * settings.outputs;
}

// Some drivers report aborted work as finished. So every entry point ends by storing a stamp, which shows that the
// workgroup ran to its end, and the checksum of its results.
fn store_proof() {
    atomicAdd(&workgroup_checksum, thread_checksum);
    workgroupBarrier();
    if place.thread == 0u {
        let tiles_left = place.end_tile - place.first_tile - tiles_done;
        let at = settings.first_proof + 2u * place.workgroup;
        results[at] = settings.nonce + place.workgroup + tiles_left;
        results[at + 1u] = atomicLoad(&workgroup_checksum);
    }
}
