//! One GPU's shard: active rows whose samples and gradients stay on the device from round to round.
//!
//! A round is one submission: the product, and then `add`, `watch` and `scan` of `shard.wgsl`.

mod wire;

use std::collections::VecDeque;

use wgpu::BufferUsages;
use wire::{BUCKETS, BUCKETS_PER_WORKGROUP, Expected, Record, THREADS};

use super::choice;
use super::columns::Columns;
use super::grid::{Grid, Rows, Slicing};
use super::memory::{Buffer, OUT_OF_MEMORY};
use super::residency::GpuSubset;
use super::samples::{self, Encoding};
use super::session::{Readback, Session};
use crate::backend::dot_product::DotProductKernel;
use crate::backend::prepared::RowSubset;
use crate::backend::spot_check::ProbedScan;
use crate::numeric::simd::Precision;
use crate::shards::{ActiveVariable, Update};
use crate::tuning::solver::USUAL_WORKING_SET;

/// The bindings of `shard.wgsl`.
const VARIABLES: u32 = 0;
const INCREMENTS: u32 = 1;
const TALLIES: u32 = 2;
const PRODUCT: u32 = 3;
const RESULTS: u32 = 4;
const REQUEST: u32 = 5;
const RECORDS: u32 = 6;

const STATE_USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

pub(crate) struct GpuShard<'a> {
    session: &'a Session,
    /// The rows in order, each piece within one binding.
    pieces: Vec<Rows>,
    groups: Vec<u8>,
    variables: Buffer,
    increments: Buffer,
    tallies: Buffer,
    /// For the last round that was submitted.
    expected: Expected,
    under_way: VecDeque<Round>,
}

struct Round {
    submission: wgpu::SubmissionIndex,
    readback: Readback,
    expected: Expected,
    /// These must stay out of the pool until the round has finished.
    _buffers: Vec<Buffer>,
}

/// A round's commands so far, and the buffers that they use.
struct Commands {
    encoder: wgpu::CommandEncoder,
    buffers: Vec<Buffer>,
}

impl<'a> GpuShard<'a> {
    /// It fails with no harm to the device if the rows cannot stay there.
    pub(super) fn load(
        session: &'a Session,
        kernel: &DotProductKernel,
        rows: GpuSubset<'_>,
        variables: &[ActiveVariable],
    ) -> Result<Self, String> {
        let n_sets = if variables.iter().any(|variable| variable.group == 1) { 4 } else { 2 };
        let variable_bytes = size_of::<wire::Variable>() * variables.len();
        session.context.guard(|| {
            let resident = rows.resident(session, kernel)?.ok_or(OUT_OF_MEMORY)?;
            // Uploads need as much again for staging, and two rounds may be under way.
            let bytes = 2 * (variable_bytes + round_bytes(kernel, rows.subset, n_sets));
            if variable_bytes > session.limits().binding_bytes || !session.memory.make_room(bytes as u64) {
                return Err(OUT_OF_MEMORY.into());
            }

            let max_terms = samples::max_terms(kernel, rows.subset);
            let mut pieces = Vec::new();
            for piece in resident {
                // A product leaves a partial sum or two for each row, which must fit one buffer.
                for starts in piece.starts.chunks(session.limits().buffer_words / 2) {
                    let len = starts.len();
                    let starts = session.upload(starts, BufferUsages::STORAGE)?;
                    pieces.push(Rows { samples: piece.buffer.clone(), starts, len, max_terms });
                }
            }
            let on_device: Vec<wire::Variable> = variables.iter().map(wire::Variable::new).collect();
            let shard = Self {
                session,
                pieces,
                groups: variables.iter().map(|variable| variable.group).collect(),
                variables: session.upload(&on_device, BufferUsages::STORAGE)?,
                increments: session
                    .allocate((size_of::<[f32; 2]>() * rows.subset.len()) as u64, STATE_USAGE)?,
                tallies: session.upload(&[0u32; 5], BufferUsages::STORAGE)?,
                expected: Expected { n_sets, n_variables: variables.len(), ..Expected::default() },
                under_way: VecDeque::new(),
            };
            let mut encoder = new_encoder(session);
            encoder.clear_buffer(&shard.increments, 0, Some(shard.increments.bytes()));
            session.submit(encoder)?;
            Ok(shard)
        })
    }

    /// Starts an update whose columns are these samples. Returns the bytes that the round moves, up and down.
    pub fn submit(
        &mut self,
        kernel: &DotProductKernel,
        columns: RowSubset<'_>,
        update: &Update,
        probed_row: usize,
    ) -> Result<u64, String> {
        let session = self.session;
        session.context.guard(|| {
            let mut commands = Commands { encoder: new_encoder(session), buffers: Vec::new() };
            let mut bytes = 0;
            if columns.len() > 0 {
                let choice = choice::choose(session, Encoding { kernel, precision: Precision::Single }, 1)?;
                let columns = Columns::new(session, kernel, choice, columns, &[&update.coefficients])?;
                bytes += columns.samples.bytes() + columns.terms.bytes();
                self.record_products(&mut commands, &columns, probed_row)?;
                commands.buffers.extend([columns.samples, columns.terms]);
            }
            self.expected.nonce = session.context.next_nonce();
            self.expected.n_candidates = update.n_candidates;
            let (request, records) = self.record_scan(&mut commands.encoder, update)?;
            bytes += request.bytes() + records.bytes();

            let Commands { mut encoder, mut buffers } = commands;
            let readback = session.read_back(&mut encoder, &records, records.bytes())?;
            let submission = session.submit(encoder)?;
            buffers.extend([request, records]);
            self.under_way.push_back(Round {
                submission,
                readback,
                expected: self.expected,
                _buffers: buffers,
            });
            Ok(bytes)
        })
    }

    /// Whether the oldest round has finished.
    pub fn is_ready(&self) -> bool {
        self.under_way.front().is_none_or(|round| self.session.context.has_finished(round.submission.clone()))
    }

    /// Waits for the oldest round.
    pub fn wait(&mut self) -> Result<ProbedScan, String> {
        let round = self.under_way.pop_front().expect("a round is under way");
        self.session.wait(round.submission.clone())?;
        round.read(self.session)
    }

    /// Waits for every round. Returns their scans, and each row's increment.
    pub fn collect(mut self) -> Result<(Vec<ProbedScan>, Vec<f64>), String> {
        let session = self.session;
        session.context.guard(|| {
            let mut encoder = new_encoder(session);
            let readback = session.read_back(&mut encoder, &self.increments, self.increments.bytes())?;
            let read = |words: &[u32]| words.as_chunks().0.iter().copied().map(wire::increment).collect();
            let increments = readback.wait(session, session.submit(encoder)?, read)?;
            let scans =
                self.under_way.drain(..).map(|round| round.read(session)).collect::<Result<_, _>>()?;
            Ok((scans, increments))
        })
    }

    /// Records each piece's product, and the addition of its partial sums to the increments.
    fn record_products(
        &mut self,
        commands: &mut Commands,
        columns: &Columns,
        probed_row: usize,
    ) -> Result<(), String> {
        let session = self.session;
        let mut first_row = 0;
        for rows in &self.pieces {
            let grid = Grid::new(session, rows.clone(), columns.clone(), Slicing::ToFillDevice)?;
            let results =
                session.allocate((size_of::<u32>() * grid.n_words()) as u64, BufferUsages::STORAGE)?;
            for workgroups in grid.dispatches() {
                if first_row > 0 || workgroups.start > 0 {
                    // A driver's watchdog times each submission.
                    session.submit(std::mem::replace(&mut commands.encoder, new_encoder(session)))?;
                }
                let mut pass = commands.encoder.begin_compute_pass(&Default::default());
                commands.buffers.push(grid.record(session, &mut pass, workgroups, &results)?);
            }

            let proof = grid.proof();
            let product = wire::Product {
                first_row: first_row as u32,
                rows: rows.len as u32,
                slices: grid.n_slices as u32,
                workgroups: proof.n_workgroups as u32,
                nonce: proof.nonce,
                probed_row: probed_row as u32,
                zero: [0; 2],
            };
            let settings = session.upload(&[product], BufferUsages::UNIFORM)?;
            let bindings = [
                (INCREMENTS, &self.increments),
                (TALLIES, &self.tallies),
                (PRODUCT, &settings),
                (RESULTS, &results),
            ];
            let mut pass = commands.encoder.begin_compute_pass(&Default::default());
            dispatch(session, &mut pass, "add", &bindings, rows.len.div_ceil(THREADS))?;

            commands.buffers.extend([settings, results]);
            self.expected.rows_added = self.expected.rows_added.wrapping_add(product.rows);
            self.expected.stamps = self.expected.stamps.wrapping_add(product.workgroups);
            first_row += rows.len;
        }
        Ok(())
    }

    /// Returns the buffers of the request and of the records.
    fn record_scan(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        update: &Update,
    ) -> Result<(Buffer, Buffer), String> {
        let session = self.session;
        let Expected { nonce, n_sets, .. } = self.expected;
        let n_watched = update.watched.len();
        let mut words = vec![[nonce, n_sets as u32], [n_watched as u32, 0]];
        for watched in &update.watched {
            words.push([watched.position, watched.sets.bits(self.groups[watched.position as usize]).into()]);
        }
        // A binding must hold one element of the array that ends it.
        words.push([0, 0]);
        let request = session.upload(&words, BufferUsages::STORAGE)?;
        let record_bytes = size_of::<Record>() * (1 + n_sets * BUCKETS + n_watched);
        let records =
            session.allocate(record_bytes as u64, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;

        let bindings = [
            (VARIABLES, &self.variables),
            (INCREMENTS, &self.increments),
            (REQUEST, &request),
            (RECORDS, &records),
            (TALLIES, &self.tallies),
        ];
        let mut pass = encoder.begin_compute_pass(&Default::default());
        dispatch(session, &mut pass, "watch", &bindings, n_watched.div_ceil(THREADS).max(1))?;
        dispatch(session, &mut pass, "scan", &bindings[..4], BUCKETS.div_ceil(BUCKETS_PER_WORKGROUP))?;
        Ok((request, records))
    }
}

/// A fit that fails or is cancelled leaves no work behind, which some drivers would not survive at the process's exit.
impl Drop for GpuShard<'_> {
    fn drop(&mut self) {
        if let Some(last) = self.under_way.pop_back() {
            _ = self.session.wait(last.submission);
        }
    }
}

impl Round {
    /// The round must have finished.
    fn read(self, session: &Session) -> Result<ProbedScan, String> {
        let outcome =
            session.context.guard(|| self.readback.read(session, |words| self.expected.check(words)))?;
        outcome.map_err(|cause| session.context.fail(cause))
    }
}

/// About the memory of a round's buffers: the columns, the partial sums, the records and their copy.
fn round_bytes(kernel: &DotProductKernel, rows: RowSubset<'_>, n_sets: usize) -> usize {
    let n_columns = *USUAL_WORKING_SET.end();
    let encoding = Encoding { kernel, precision: Precision::Single };
    let of_columns = n_columns * encoding.sample_bytes(rows.prepared, rows.indices[0]);
    of_columns + 2 * size_of::<f32>() * rows.len() + 2 * size_of::<Record>() * (n_sets * BUCKETS + n_columns)
}

fn new_encoder(session: &Session) -> wgpu::CommandEncoder {
    session.context.device.create_command_encoder(&Default::default())
}

fn dispatch(
    session: &Session,
    pass: &mut wgpu::ComputePass<'_>,
    entry_point: &'static str,
    bindings: &[(u32, &Buffer)],
    n_workgroups: usize,
) -> Result<(), String> {
    let context = &session.context;
    let pipeline = context.pipelines.of_shard(&context.device, entry_point)?;
    pipeline.dispatch(&context.device, pass, bindings.iter().copied(), n_workgroups);
    session.record_dispatch();
    Ok(())
}
