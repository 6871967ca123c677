//! Reads a table's text into cells. Threads split pieces of it into records, which one thread then adds in order.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use super::cells::Cells;
use super::split::{Record, Records};
use crate::error::{Error, Result};
use crate::io::fault::{Fault, quoted};
use crate::io::memory;
use crate::io::source::{self, MAX_LINE_BYTES, Piece};
use crate::threads;
use crate::tuning::input::PARSE_WORK_PER_BYTE;

/// Adds the rows below the first `rows_to_skip` to `cells`. Returns how many had separators and nothing else.
pub fn read_rows(
    cells: &mut Cells,
    separator: u8,
    rows_to_skip: usize,
    (path, text): (&Path, impl Read),
    is_training: bool,
) -> Result<usize> {
    let mut parser = Parser {
        cells,
        separator,
        rows_to_skip,
        empty_rows: 0,
        open_text: String::new(),
        open_line: 0,
        checked_len: 0,
    };
    let in_file = |fault: Fault| fault.in_file(path);
    source::for_each_batch(path, text, |pieces| {
        // The first piece of all shows the columns' decimal marks, without which no number is plain.
        let n_alone = usize::from(parser.cells.n_rows() == 0).min(pieces.len());
        for pieces in [&pieces[..n_alone], &pieces[n_alone..]] {
            let work =
                PARSE_WORK_PER_BYTE * pieces.iter().map(|piece| piece.text.len()).sum::<usize>() as f64;
            let split = |&piece| Records::new(piece, separator, &parser.cells.columns);
            let by_piece = threads::run(None, work, || Ok(threads::map(pieces.iter(), work, split)))?;
            for (&piece, records) in pieces.iter().zip(by_piece) {
                parser.add_piece(piece, records).map_err(in_file)?;
            }
        }
        memory::check_rows(parser.cells.bytes(), parser.cells.n_rows(), is_training)
            .map_err(|cause| Error::format(path, parser.cells.lines.last().copied(), cause))
    })?;
    parser.add_open_text(true).map_err(in_file)?;
    let empty_rows = parser.empty_rows;
    cells.resolve_decimal_marks(separator).map_err(in_file)?;
    Ok(empty_rows)
}

struct Parser<'a> {
    cells: &'a mut Cells,
    separator: u8,
    /// The titles and the header that are still to come. Empty rows among them do not count.
    rows_to_skip: usize,
    empty_rows: usize,
    /// A record that a piece ended within, at a line break in quotes, and the text after it. It starts at `open_line`.
    open_text: String,
    open_line: u64,
    /// Its length when it was last found to be still open.
    checked_len: usize,
}

impl Parser<'_> {
    /// `records` are right only if the piece starts outside quotes.
    fn add_piece(&mut self, piece: Piece<'_>, records: Records<'_>) -> Result<(), Fault> {
        if self.open_text.is_empty() {
            return self.add_closed_records(piece, records);
        }
        let stays_open = self.checked_len == self.open_text.len() && !piece.text.contains('"');
        self.open_text.push_str(piece.text);
        if stays_open {
            self.checked_len = self.open_text.len();
            return self.check_open_length();
        }
        // A long record is split again only each time that it has doubled, which keeps the time linear.
        if self.open_text.len() > MAX_LINE_BYTES.min(2 * self.checked_len) {
            self.add_open_text(false)
        } else {
            Ok(())
        }
    }

    fn check_open_length(&self) -> Result<(), Fault> {
        if self.open_text.len() > MAX_LINE_BYTES {
            let cause = source::too_long() + ", or a quotation mark in it is not closed";
            return Err(Fault::at(self.open_line, cause));
        }
        Ok(())
    }

    fn add_open_text(&mut self, is_at_end: bool) -> Result<(), Fault> {
        let text = std::mem::take(&mut self.open_text);
        source::check_room_to_parse(text.len()).map_err(|cause| Fault::at(self.open_line, cause))?;
        let piece = Piece { first_line: self.open_line, text: &text };
        self.add_closed_records(piece, Records::new(piece, self.separator, &self.cells.columns))?;
        self.check_open_length()?;
        if is_at_end && !self.open_text.is_empty() {
            let cause = format!("a quotation mark in {} is not closed", quoted(&self.open_text));
            return Err(Fault::at(self.open_line, cause));
        }
        Ok(())
    }

    /// Adds all the piece's records but one that it ends within, whose text it keeps.
    fn add_closed_records(&mut self, piece: Piece<'_>, records: Records<'_>) -> Result<(), Fault> {
        let Records { mut records, values, words, ends_in_quotes } = records;
        if let Some(open) = records.pop_if(|_| ends_in_quotes) {
            self.open_line = open.line;
            self.open_text = piece.text_from(open.line).to_owned();
            self.checked_len = self.open_text.len();
        }
        let mut words = &words[..];
        let mut start = 0;
        for record in &records {
            let end = start + record.n_cells;
            let n_words = words.iter().take_while(|&&(position, _)| position < end).count();
            let (own_words, later_words) = words.split_at(n_words);
            if self.rows_to_skip > 0 {
                self.rows_to_skip -= usize::from(record.filled_width > 0);
            } else if record.filled_width == 0 {
                self.empty_rows += 1;
            } else {
                let by_column = own_words.iter().map(|(position, word)| (position - start, word));
                self.push_row(record, &values[start..end], by_column)?;
            }
            words = later_words;
            start = end;
        }
        Ok(())
    }

    fn push_row<'w>(
        &mut self,
        record: &Record,
        numbers: &[f64],
        words: impl Iterator<Item = (usize, &'w Cow<'w, str>)>,
    ) -> Result<(), Fault> {
        let Cells { columns, values, lines, .. } = &mut *self.cells;
        let width = columns.len();
        if record.n_cells < width || record.filled_width > width {
            let cause = format!("this row has {} cells, but the table has {width} columns", record.n_cells);
            return Err(Fault::at(record.line, cause));
        }
        let row_start = values.len();
        values.extend_from_slice(&numbers[..width]);
        for (column, cell) in words.take_while(|&(column, _)| column < width) {
            let holds_a_row = cell.contains('\n')
                && cell.bytes().filter(|&byte| byte == self.separator).count() + 1 >= width;
            if holds_a_row {
                return Err(Fault::at(
                    record.line,
                    format!("a quotation mark before {} is not closed", quoted(cell)),
                ));
            }
            // After a space, the CSV reader leaves the quotation marks around a cell.
            let unquoted = cell.strip_prefix(" \"").and_then(|rest| rest.trim_end().strip_suffix('"'));
            values[row_start + column] = columns[column].parse(unquoted.unwrap_or(cell).trim());
        }
        lines.push(record.line);
        Ok(())
    }
}
