//! Opens a data file, and cuts its text into runs of whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::memory;
use crate::error::{Error, Result};

/// The longest line that a data file may have.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// Text is read this much at a time, and shared among the threads in pieces.
const BATCH_BYTES: usize = 8 << 20;
const PIECE_BYTES: usize = 128 << 10;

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
    let (mut start, mut is_all) = (Vec::new(), false);
    while !is_all && count_breaks(&start) < 3 && start.len() <= MAX_LINE_BYTES {
        let more = start.len().max(HEAD_BYTES);
        is_all = text.by_ref().take(more as u64).read_to_end(&mut start).map_err(Error::io(path))? < more;
        memory::check(PARSED_BYTES_PER_BYTE * start.len())
            .map_err(|cause| Error::format(path, None, cause))?;
    }
    let whole = if is_all { start.len() } else { start.iter().rposition(is_break).unwrap_or(0) };
    Ok((start[..whole].to_vec(), io::Cursor::new(start).chain(text)))
}

pub fn too_long() -> String {
    format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)
}

/// Hands over the text batch by batch, in pieces of whole lines, each with the number of its first line.
/// A line ends with LF, CR LF or CR.
pub fn for_each_batch(
    path: &Path,
    mut text: impl Read,
    mut take: impl FnMut(&[(u64, &str)]) -> Result<()>,
) -> Result<()> {
    let (mut buffer, mut line) = (Vec::new(), 1);
    loop {
        let is_last =
            text.by_ref().take(BATCH_BYTES as u64).read_to_end(&mut buffer).map_err(Error::io(path))? == 0;
        if line_end(&buffer, 0) > MAX_LINE_BYTES {
            return Err(Error::format(path, Some(line), too_long()));
        }
        memory::check(PARSED_BYTES_PER_BYTE * buffer.len().min(BATCH_BYTES))
            .map_err(|cause| Error::format(path, Some(line), cause))?;
        // A CR at the very end may be half of a CR LF.
        let settled = buffer.strip_suffix(b"\r").unwrap_or(&buffer);
        let whole =
            if is_last { buffer.len() } else { settled.iter().rposition(is_break).map_or(0, |at| at + 1) };
        let (mut pieces, mut rest) = (Vec::new(), &buffer[..whole]);
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(line_end(rest, PIECE_BYTES.min(rest.len() - 1)));
            let not_text = |cause: std::str::Utf8Error| {
                Error::format(
                    path,
                    Some(line + count_breaks(&piece[..cause.valid_up_to()])),
                    "this is not UTF-8 text; save the file as UTF-8",
                )
            };
            pieces.push((line, str::from_utf8(piece).map_err(not_text)?));
            (line, rest) = (line + count_breaks(piece), after);
        }
        take(&pieces)?;
        if is_last {
            return Ok(());
        }
        buffer.drain(..whole);
    }
}

/// The lines of a piece, with their numbers.
pub fn lines((first, piece): (u64, &str)) -> impl Iterator<Item = (u64, &str)> {
    (first..).zip(piece.lines().flat_map(|line| line.split('\r')))
}

fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The end of the line that holds the position `at`, with its line break.
fn line_end(text: &[u8], at: usize) -> usize {
    let end = text[at..].iter().position(is_break).map_or(text.len(), |offset| at + offset + 1);
    end + usize::from(text[..end].ends_with(b"\r") && text[end..].starts_with(b"\n"))
}

fn count_breaks(text: &[u8]) -> u64 {
    let followed = text.iter().zip(text.get(1..).unwrap_or_default());
    let inner: u32 =
        followed.map(|(&byte, &next)| u32::from((byte == b'\n') | ((byte == b'\r') & (next != b'\n')))).sum();
    u64::from(inner) + u64::from(text.last().is_some_and(is_break))
}
