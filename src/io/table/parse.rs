//! Reads a table's text into cells. One thread splits the text into records while another converts them.

use std::io::{Read, Take};
use std::ops::ControlFlow;
use std::sync::mpsc;

use csv::StringRecord;

use super::cells::Cells;
use super::dialect::csv_reader;
use crate::io::fault::{Fault, quoted};
use crate::io::memory;
use crate::io::source::{self, MAX_LINE_BYTES};
use crate::tuning::input::{CSV_BATCH_BYTES, CSV_BUFFER_BYTES, CSV_QUEUED_BATCHES};

#[derive(Default)]
struct Record {
    /// The line on which the record ends.
    line: u64,
    cells: StringRecord,
}

/// Adds the rows below the first `rows_to_skip` to `cells`. Returns how many had separators and nothing else.
pub fn read_rows(
    cells: &mut Cells,
    separator: u8,
    rows_to_skip: usize,
    text: impl Read,
    is_training: bool,
) -> Result<usize, Fault> {
    let mut reader = csv_reader(separator, text.take(0));
    let mut converter = Converter { cells, separator, rows_to_skip, empty_rows: 0, is_training };
    let (send_full, full_batches) = mpsc::sync_channel::<Vec<Record>>(CSV_QUEUED_BATCHES);
    // Converted batches come back, so that their buffers are used again.
    let (send_spare, spare_batches) = mpsc::channel();
    let empty_rows = std::thread::scope(|scope| {
        let conversion = scope.spawn(move || {
            for batch in full_batches {
                converter.convert(&batch)?;
                _ = send_spare.send(batch);
            }
            Ok(converter.empty_rows)
        });
        let splitting = loop {
            let mut batch = spare_batches.try_recv().unwrap_or_default();
            let flow = fill_batch(&mut reader, &mut batch);
            let has_converter_failed = send_full.send(batch).is_err();
            match flow {
                ControlFlow::Break(outcome) => break outcome,
                ControlFlow::Continue(()) if has_converter_failed => break Ok(()),
                ControlFlow::Continue(()) => {}
            }
        };
        drop(send_full);
        // The converter lags behind, so its fault is the earlier one in the file.
        let empty_rows = conversion.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        splitting.map(|()| empty_rows)
    })?;
    cells.resolve_decimal_marks(separator)?;
    Ok(empty_rows)
}

/// Continues while there may be more text. Breaks with `Ok` at its end, or with a fault.
type Flow = ControlFlow<Result<(), Fault>>;

/// Replaces the batch's records with the next ones. After a fault it holds those that came before.
fn fill_batch(reader: &mut csv::Reader<Take<impl Read>>, batch: &mut Vec<Record>) -> Flow {
    let end = reader.position().byte() + CSV_BATCH_BYTES;
    let mut count = 0;
    let mut flow = Flow::Continue(());
    while reader.position().byte() < end {
        if count == batch.len() {
            batch.push(Record::default());
        }
        flow = read_record(reader, &mut batch[count]);
        if flow.is_break() {
            break;
        }
        count += 1;
    }
    batch.truncate(count);
    flow
}

fn read_record(reader: &mut csv::Reader<Take<impl Read>>, record: &mut Record) -> Flow {
    // The limit is on a record, since an open quotation mark makes one record of all the lines after it.
    reader.get_mut().set_limit((MAX_LINE_BYTES + CSV_BUFFER_BYTES) as u64);
    let first_line = reader.position().line();
    let outcome = reader.read_record(&mut record.cells);
    if reader.get_ref().limit() == 0 {
        let cause = source::too_long() + ", or a quotation mark in it is not closed";
        return Flow::Break(Err(Fault::at(first_line, cause)));
    }
    // The reader stands on the next line if it has passed the record's line break.
    let line_reached = reader.position().line();
    let has_passed_break = line_reached > record.cells.position().map_or(0, csv::Position::line);
    record.line = line_reached - u64::from(has_passed_break);
    match outcome {
        Ok(true) => Flow::Continue(()),
        Ok(false) => Flow::Break(Ok(())),
        Err(cause) if cause.is_io_error() => Flow::Break(Err(Fault::at(line_reached, cause))),
        Err(_) => Flow::Break(Err(Fault::at(record.line, source::NOT_UTF_8))),
    }
}

/// Turns records into rows of cells.
struct Converter<'a> {
    cells: &'a mut Cells,
    separator: u8,
    /// The titles and the header that are still to come. Empty rows among them do not count.
    rows_to_skip: usize,
    empty_rows: usize,
    is_training: bool,
}

impl Converter<'_> {
    fn convert(&mut self, batch: &[Record]) -> Result<(), Fault> {
        for record in batch {
            let empty_at_end = record.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
            let filled_width = record.cells.len() - empty_at_end;
            if self.rows_to_skip > 0 {
                self.rows_to_skip -= usize::from(filled_width > 0);
            } else if filled_width == 0 {
                self.empty_rows += 1;
            } else {
                self.push_row(record, filled_width)?;
            }
        }
        memory::check_rows(self.cells.bytes(), self.cells.n_rows(), self.is_training)
            .map_err(|cause| Fault { line: self.cells.lines.last().copied(), cause })
    }

    /// The record's cells past `filled_width` are empty.
    fn push_row(&mut self, record: &Record, filled_width: usize) -> Result<(), Fault> {
        let Cells { columns, values, lines, .. } = &mut *self.cells;
        let width = columns.len();
        if record.cells.len() < width || filled_width > width {
            let cause =
                format!("this row has {} cells, but the table has {width} columns", record.cells.len());
            return Err(Fault::at(record.line, cause));
        }
        for (cell, column) in record.cells.iter().zip(columns) {
            if let Some(number) = column.parse_plain(cell) {
                values.push(number);
                continue;
            }
            let holds_a_row = cell.contains('\n')
                && cell.bytes().filter(|&byte| byte == self.separator).count() + 1 >= width;
            if holds_a_row {
                let first_line = record.cells.position().map_or(record.line, csv::Position::line);
                return Err(Fault::at(
                    first_line,
                    format!("a quotation mark before {} is not closed", quoted(cell)),
                ));
            }
            // After a space, the CSV reader leaves the quotation marks around a cell.
            let unquoted = cell.strip_prefix(" \"").and_then(|rest| rest.trim_end().strip_suffix('"'));
            values.push(column.parse(unquoted.unwrap_or(cell).trim()));
        }
        lines.push(record.line);
        Ok(())
    }
}
