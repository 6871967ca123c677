//! Opens a data file, and cuts its text into runs of whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Result};

/// The longest line that a data file may have.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// Text is read this much at a time, and shared among the threads in pieces.
const BATCH_BYTES: usize = 8 << 20;
const PIECE_BYTES: usize = 128 << 10;

pub type Source = Box<dyn BufRead + Send>;

/// The file's bytes, or standard input's for `-`, unzipped if they are gzip.
pub fn open(path: &Path) -> Result<Source> {
    let mut source: Source = if path == "-" {
        Box::new(BufReader::new(io::stdin()))
    } else {
        Box::new(BufReader::new(File::open(path).map_err(Error::io(path))?))
    };
    let is_gzip = source.fill_buf().map_err(Error::io(path))?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_gzip { Box::new(BufReader::new(MultiGzDecoder::new(source))) } else { source })
}

/// UTF-8, without a byte-order mark.
pub fn text(source: Source) -> impl Read + Send {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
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
            return Err(Error::format(
                path,
                Some(line),
                format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20),
            ));
        }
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
