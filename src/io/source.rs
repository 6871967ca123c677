//! Opens a data file, and cuts its text into pieces of whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::memory;
use crate::error::{Error, Result};
use crate::tuning::input::{PIECE_BYTES, READ_BYTES};

/// The longest line that a data file may have.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The most memory that parsing takes for a byte of text, which is for lines or cells of one character.
const PARSED_BYTES_PER_BYTE: usize = 32;

/// A file's kind and dialect are told from this much text, and at least three lines.
const HEAD_BYTES: usize = 64 << 10;

/// The file's bytes, or standard input's for `-`.
pub fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    Ok(if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(File::open(path).map_err(Error::io(path))?))
    })
}

/// The bytes, unzipped if they are gzip.
pub fn unzip<'a>(path: &Path, mut bytes: impl BufRead + 'a) -> Result<Box<dyn BufRead + 'a>> {
    let is_gzip = bytes.fill_buf().map_err(Error::io(path))?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_gzip { Box::new(BufReader::new(MultiGzDecoder::new(bytes))) } else { Box::new(bytes) })
}

/// UTF-8, without a byte-order mark.
pub fn text(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The first whole lines, and then all the text from its start.
pub fn peek(path: &Path, mut text: impl Read) -> Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    let mut is_at_end = false;
    while !is_at_end && count_breaks(&start) < 3 && start.len() <= MAX_LINE_BYTES {
        let wanted = start.len().max(HEAD_BYTES);
        let n_read = text.by_ref().take(wanted as u64).read_to_end(&mut start).map_err(Error::io(path))?;
        is_at_end = n_read < wanted;
        check_room_to_parse(start.len()).map_err(|cause| Error::format(path, None, cause))?;
    }
    let head_len = if is_at_end { start.len() } else { start.iter().rposition(is_break).unwrap_or(0) };
    Ok((start[..head_len].to_vec(), io::Cursor::new(start).chain(text)))
}

pub fn check_room_to_parse(text_bytes: usize) -> Result<(), String> {
    memory::check(PARSED_BYTES_PER_BYTE * text_bytes)
}

pub fn too_long() -> String {
    format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)
}

pub const NOT_UTF_8: &str = "this is not UTF-8 text; save the file as UTF-8";

/// Some whole lines of a file. A line ends with LF, CR LF or CR.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The number of the first line, counted from 1.
    pub first_line: u64,
    pub text: &'a str,
}

impl<'a> Piece<'a> {
    /// The lines, with their numbers.
    pub fn lines(self) -> impl Iterator<Item = (u64, &'a str)> {
        (self.first_line..).zip(self.text.lines().flat_map(|line| line.split('\r')))
    }

    /// The text from the start of this line.
    pub fn text_from(self, line: u64) -> &'a str {
        let start = (self.first_line..line).fold(0, |start, _| line_end(self.text.as_bytes(), start));
        &self.text[start..]
    }
}

/// Hands over the text batch by batch. Threads can share a batch's pieces.
pub fn for_each_batch(
    path: &Path,
    mut text: impl Read,
    mut visit: impl FnMut(&[Piece<'_>]) -> Result<()>,
) -> Result<()> {
    let mut buffer = Vec::new();
    let mut line = 1;
    loop {
        let n_read =
            text.by_ref().take(READ_BYTES as u64).read_to_end(&mut buffer).map_err(Error::io(path))?;
        let is_last = n_read == 0;
        if line_end(&buffer, 0) > MAX_LINE_BYTES {
            return Err(Error::format(path, Some(line), too_long()));
        }
        check_room_to_parse(buffer.len().min(READ_BYTES))
            .map_err(|cause| Error::format(path, Some(line), cause))?;
        let batch_len = if is_last { buffer.len() } else { whole_lines_len(&buffer) };
        visit(&cut_into_pieces(path, &buffer[..batch_len], &mut line)?)?;
        if is_last {
            return Ok(());
        }
        buffer.drain(..batch_len);
    }
}

/// The length of the lines that are sure to be complete. A CR at the very end may be half of a CR LF.
fn whole_lines_len(text: &[u8]) -> usize {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    text.iter().rposition(is_break).map_or(0, |last| last + 1)
}

/// `line` is the number of the first line, and is left at that of the line after the last.
fn cut_into_pieces<'a>(path: &Path, mut rest: &'a [u8], line: &mut u64) -> Result<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (bytes, after) = rest.split_at(line_end(rest, PIECE_BYTES.min(rest.len() - 1)));
        let text = str::from_utf8(bytes).map_err(|cause| {
            let bad_line = *line + count_breaks(&bytes[..cause.valid_up_to()]);
            Error::format(path, Some(bad_line), NOT_UTF_8)
        })?;
        pieces.push(Piece { first_line: *line, text });
        *line += count_breaks(bytes);
        rest = after;
    }
    Ok(pieces)
}

fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The end of the line that holds the position `at`, with its line break.
fn line_end(text: &[u8], at: usize) -> usize {
    let end = text[at..].iter().position(is_break).map_or(text.len(), |offset| at + offset + 1);
    end + usize::from(text[..end].ends_with(b"\r") && text[end..].starts_with(b"\n"))
}

/// A CR LF counts once. The loop has no branch, so that it vectorises.
pub fn count_breaks(text: &[u8]) -> u64 {
    let ends_line = |(&byte, &next): (&u8, &u8)| (byte == b'\n') | ((byte == b'\r') & (next != b'\n'));
    let with_next = text.iter().zip(text.get(1..).unwrap_or_default());
    let before_last: u32 = with_next.map(|pair| u32::from(ends_line(pair))).sum();
    u64::from(before_last) + u64::from(text.last().is_some_and(is_break))
}
