//! NumPy's array files.

use std::fmt::Display;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use ndarray::{Array2, ShapeBuilder};
use ndarray_npy::npy::header::Header;
use ndarray_npy::{WritableElement, WriteNpyExt};

use super::atomic::write_atomically;
use super::memory;
use crate::backend::Usage;
use crate::data::{Element, IntoSamples};
use crate::error::{Error, Result};
use crate::gram::{Gram, Tile};
use crate::tuning::input::READ_BYTES;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) fn read(path: &Path, mut file: impl Read) -> Result<Array2<f64>> {
    let header = Header::from_reader(&mut file).map_err(|cause| unsound(path, cause))?;
    let [n_rows, n_columns] = header.shape[..] else {
        return Err(unsound(path, format!("it has {} dimensions, and not 2", header.shape.len())));
    };
    let count = n_rows.saturating_mul(n_columns);
    let values = match header.type_descriptor.as_string().map_or("", String::as_str) {
        "<f8" => read_values(path, file, count, f64::from_le_bytes),
        "<f4" => read_values(path, file, count, |bytes| f32::from_le_bytes(bytes).into()),
        "<i8" => read_values(path, file, count, |bytes| i64::from_le_bytes(bytes) as f64),
        "<i4" => read_values(path, file, count, |bytes| i32::from_le_bytes(bytes).into()),
        "<i2" => read_values(path, file, count, |bytes| i16::from_le_bytes(bytes).into()),
        "|u1" | "u1" | "B" => read_values(path, file, count, |[byte]| byte.into()),
        "|b1" => read_values(path, file, count, |[byte]| (byte != 0).into()),
        _ => {
            let cause = "the array's type is none of float64, float32, int64, int32, int16, uint8 and bool, in \
                         little-endian order";
            Err(Error::format(path, None, cause))
        }
    }?;
    let shape = (n_rows, n_columns).set_f(header.layout.is_fortran());
    Array2::from_shape_vec(shape, values).map_err(|cause| unsound(path, cause))
}

/// Reads the `count` elements of `N` bytes that make up the rest of the file. Memory grows with the bytes that are
/// there, and not with the count, which a damaged header may overstate.
fn read_values<const N: usize>(
    path: &Path,
    mut file: impl Read,
    count: usize,
    widen: impl Fn([u8; N]) -> f64,
) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    let mut chunk = Vec::new();
    while file.by_ref().take(READ_BYTES as u64).read_to_end(&mut chunk).map_err(Error::io(path))? > 0 {
        if chunk.len().div_ceil(N) > count - values.len() {
            return Err(unsound(path, "it has more data than its header says"));
        }
        let (elements, _) = chunk.as_chunks::<N>();
        // A growing buffer doubles.
        memory::check(2 * size_of::<f64>() * (values.len() + elements.len()))
            .map_err(|cause| Error::format(path, None, cause))?;
        values.extend(elements.iter().map(|&bytes| widen(bytes)));
        chunk.clear();
    }
    if values.len() < count {
        return Err(unsound(path, format!("it ends after {} of its {count} values", values.len())));
    }
    Ok(values)
}

fn unsound(path: &Path, cause: impl Display) -> Error {
    Error::format(path, None, format_args!("this is no sound .npy matrix: {cause}"))
}

/// Writes a matrix as a .npy file, whole or not at all.
pub fn write_npy<T: Element + WritableElement>(path: impl AsRef<Path>, matrix: &Array2<T>) -> Result<()> {
    let path = path.as_ref();
    write_atomically(path, |file| {
        matrix.write_npy(BufWriter::new(file)).map_err(|cause| Error::io(path)(std::io::Error::other(cause)))
    })
}

/// Streams the kernel matrix of `x` and `y`, as `T`, into a .npy file, so that it need not fit in memory.
/// `progress` hears how many values are written.
pub fn write_gram_npy<'a, 'b, T: Element + WritableElement>(
    path: impl AsRef<Path>,
    gram: &Gram,
    x: impl IntoSamples<'a>,
    y: impl IntoSamples<'b>,
    mut progress: impl FnMut(usize),
) -> Result<Usage> {
    let path = path.as_ref();
    let io_error = Error::io(path);
    let x = x.into_samples()?;
    let y = y.into_samples()?;
    let n_rows = x.n_rows();
    let n_columns = y.n_rows();
    let offset = |row: usize, column: usize| (size_of::<T>() * (row * n_columns + column)) as u64;
    let mut usage = Usage::default();
    write_atomically(path, |file| {
        ndarray_npy::write_zeroed_npy::<T, _>(file, (n_rows, n_columns))
            .map_err(|cause| io_error(std::io::Error::other(cause)))?;
        let header_bytes = file.metadata().map_err(&io_error)?.len().saturating_sub(offset(n_rows, 0));
        let mut written = 0;
        usage = gram.tiles(x, y, |Tile::<T> { first_row, first_column, values }| {
            for (row, values) in (first_row..).zip(values.rows()) {
                file.seek(SeekFrom::Start(header_bytes + offset(row, first_column))).map_err(&io_error)?;
                file.write_all(bytemuck::cast_slice(&values.to_vec())).map_err(&io_error)?;
            }
            written += values.len();
            progress(written);
            Ok::<_, Error>(())
        })?;
        Ok::<_, Error>(())
    })?;
    Ok(usage)
}
