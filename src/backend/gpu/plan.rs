//! Cuts a block or product of any size into jobs that fit the device.

use std::ops::Range;

use super::Gpu;
use super::dispatch::{Flight, Job, Words};
use super::residency::{Placed, Placement};
use super::shader::{Settings, Shader, Stage, TILE, Task};
use crate::backend::layout::DotProductKernel;
use crate::backend::{Part, RowSubset};
use crate::cancel;

/// Some drivers silently end an invocation's loops after 65,535 iterations in all.
const MAX_ITERATIONS: usize = 65_000;
/// A task sums at most this many tiles in float32. The host adds the tasks' sums in float64.
const MAX_RUN: usize = 16;

/// Kernel values, or their products with a part's outputs.
pub struct Plan<'a> {
    pub gpu: &'a Gpu,
    pub space: &'a DotProductKernel,
    pub rows: RowSubset<'a>,
    pub columns: RowSubset<'a>,
    pub terms: Option<(&'a Part, Range<usize>)>,
}

/// Receives a job's rows and columns, and its results. A block's are row by row; a product's are
/// row by row for each run of columns in turn.
pub type Receiver<'a> = dyn FnMut(Range<usize>, Range<usize>, &[f32]) + 'a;

impl Plan<'_> {
    /// It leaves out the remaining jobs once the call is cancelled.
    pub fn run(&self, receive: &mut Receiver<'_>) -> Result<(), String> {
        let (gpu, limits, n_outputs) = (self.gpu, self.gpu.limits, self.n_outputs());
        let (rows, columns) =
            (Placement::new(gpu, self.space, self.rows), Placement::new(gpu, self.space, self.columns));
        let (run, depth) = self.run_length(rows.longest(), columns.longest())?;

        // The most columns that leave room for one task's rows, then the most rows that fit with them.
        let results_per_row =
            |n_columns: usize| if n_outputs == 0 { n_columns } else { n_columns.div_ceil(run) * n_outputs };
        let by_results = limits.job_words / TILE / results_per_row(run) * run;
        let most_columns = (limits.job_words / (1 + n_outputs))
            .min(by_results.max(TILE))
            .min((limits.work / depth) as usize / TILE)
            .min(limits.tasks * run);
        let load = |n_rows: usize, n_columns: usize| {
            let tasks = n_rows.div_ceil(TILE) * n_columns.div_ceil(run);
            let words = (n_rows * results_per_row(n_columns)).max(n_columns * (1 + n_outputs));
            (tasks as f64 / limits.tasks as f64)
                .max(words as f64 / limits.job_words as f64)
                .max(n_rows as f64 * n_columns as f64 * depth / limits.work)
        };

        let column_pieces = columns.pieces(most_columns.max(1))?;
        let mut in_flight: Option<(Flight, Range<usize>, Range<usize>)> = None;
        for piece in &column_pieces {
            let row_pieces = rows.pieces((1.0 / load(TILE, piece.len())).max(1.0) as usize * TILE)?;
            let alone = column_pieces.len() == 1 && row_pieces.len() == 1;
            let (column_samples, column_words) =
                self.column_words(&columns, piece, column_pieces.len() == 1, alone);
            for span in row_pieces {
                if cancel::is_cancelled() {
                    return Ok(());
                }
                let Placed { samples: row_samples, starts: row_words } = rows.place(span.clone());
                let job = Job {
                    shader: Shader::new(self.stage(), self.space),
                    settings: Settings::new(self.space),
                    tasks: self.tasks(span.len(), piece.len(), run),
                    row_words,
                    column_words: column_words.clone(),
                    row_samples,
                    column_samples: column_samples.clone(),
                    n_results: span.len() * results_per_row(piece.len()),
                    load: load(span.len(), piece.len()),
                };
                if alone {
                    receive(span, piece.clone(), &gpu.batcher.run(gpu, job)?);
                } else if let Some((flight, rows, columns)) =
                    in_flight.replace((job.submit(gpu), span, piece.clone()))
                {
                    // The next job is on its way while this one's results are read.
                    flight.land(gpu, |results| receive(rows, columns, results))?;
                }
            }
        }
        in_flight.map_or(Ok(()), |(flight, rows, columns)| {
            flight.land(gpu, |results| receive(rows, columns, results))
        })
    }

    fn n_outputs(&self) -> usize {
        self.terms.as_ref().map_or(0, |(_, outputs)| outputs.len())
    }

    fn stage(&self) -> Stage {
        match self.n_outputs() {
            0 => Stage::Block,
            1..=4 => Stage::Product,
            _ => Stage::WideProduct,
        }
    }

    /// The columns of a task, and the multiply-adds that a value is worth.
    fn run_length(&self, longest_row: usize, longest_column: usize) -> Result<(usize, f64), String> {
        let (iterations, depth) = if Shader::new(self.stage(), self.space).sparse {
            (4 * (longest_row + longest_column), 20 * (longest_row + longest_column))
        } else {
            (longest_row.div_ceil(4), 4 * longest_row)
        };
        // A polynomial's powers and the loops around the dot products take the rest.
        let tiles =
            (MAX_ITERATIONS / (iterations + 64)).min(if self.stage() == Stage::Block { 1 } else { MAX_RUN });
        if tiles == 0 {
            return Err("the shaders take at most 1,000,000 dense features, or 8,000 non-zeros a row".into());
        }
        Ok((tiles * TILE, (depth + self.n_outputs() + 16) as f64))
    }

    /// The columns' samples, and their starts followed by their coefficients. A model's stay on the device.
    fn column_words(
        &self,
        columns: &Placement<'_>,
        piece: &Range<usize>,
        is_all: bool,
        alone: bool,
    ) -> (wgpu::Buffer, Words) {
        let gather = |upload: bool| {
            let Placed { samples, starts: mut words } = columns.place(piece.clone());
            if let Some((part, outputs)) = &self.terms {
                let coefficients = part
                    .rows()
                    .skip(outputs.start)
                    .take(outputs.len())
                    .flat_map(|(_, row)| &row[piece.clone()]);
                words.extend(coefficients.map(|&coefficient| (coefficient as f32).to_bits()));
            }
            (
                samples,
                if upload {
                    Words::Device(self.gpu.upload(&words, wgpu::BufferUsages::STORAGE))
                } else {
                    Words::Host(words)
                },
            )
        };
        match &self.terms {
            Some((part, outputs))
                if self.keeps(part)
                    && is_all
                    && columns.is_resident()
                    && outputs.len() == part.outputs.len() =>
            {
                (*part.on_gpu.get(self.gpu, || gather(true))).clone()
            }
            _ => gather(!alone),
        }
    }

    /// Training's coefficients are new each round, and are better sent with other problems'. A model's are
    /// kept if, at this rate, all its parts' would fit.
    fn keeps(&self, part: &Part) -> bool {
        let bytes = 4 * (1 + part.outputs.len()) * self.columns.operand.samples.n_rows();
        !std::ptr::addr_eq(self.rows.operand, self.columns.operand) && bytes <= self.gpu.limits.piece_bytes
    }

    fn tasks(&self, n_rows: usize, n_columns: usize, run: usize) -> Vec<Task> {
        let outputs = self.n_outputs();
        let task = |row: usize, column: usize| Task {
            first_row: row as u32,
            rows: TILE.min(n_rows - row) as u32,
            first_column: column as u32,
            columns: run.min(n_columns - column) as u32,
            first_coefficient: (n_columns + column) as u32,
            outputs: outputs as u32,
            first_result: if outputs == 0 {
                row * n_columns + column
            } else {
                (column / run * n_rows + row) * outputs
            } as u32,
            stride: n_columns as u32,
        };
        (0..n_columns)
            .step_by(run)
            .flat_map(|column| (0..n_rows).step_by(TILE).map(move |row| task(row, column)))
            .collect()
    }
}
