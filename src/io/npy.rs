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

/// An array, in float32 if that holds every value of its type.
pub(super) enum Matrix {
    Single(Array2<f32>),
    Double(Array2<f64>),
}

/// A vector is read as one column, if it is allowed.
pub(super) fn read(path: &Path, mut file: impl Read, allows_vector: bool) -> Result<Matrix> {
    let header = Header::from_reader(&mut file).map_err(|cause| unsound(path, cause))?;
    let shape = match header.shape[..] {
        [n_rows, n_columns] => (n_rows, n_columns),
        [n_rows] if allows_vector => (n_rows, 1),
        _ => return Err(unsound(path, format!("it has {} dimensions, and not 2", header.shape.len()))),
    };
    let shape = (shape, header.layout.is_fortran());
    match header.type_descriptor.as_string().map_or("", String::as_str) {
        "<f8" => read_values(path, file, shape, f64::from_le_bytes).map(Matrix::Double),
        "<i8" => read_values(path, file, shape, |bytes| i64::from_le_bytes(bytes) as f64).map(Matrix::Double),
        "<i4" => read_values(path, file, shape, |bytes| i32::from_le_bytes(bytes).into()).map(Matrix::Double),
        "<f4" => read_values(path, file, shape, f32::from_le_bytes).map(Matrix::Single),
        "<i2" => read_values(path, file, shape, |bytes| i16::from_le_bytes(bytes).into()).map(Matrix::Single),
        "|u1" | "u1" | "B" => read_values(path, file, shape, |[byte]| byte.into()).map(Matrix::Single),
        "|b1" => read_values(path, file, shape, |[byte]| (byte != 0).into()).map(Matrix::Single),
        _ => {
            let cause = "the array's type is none of float64, float32, int64, int32, int16, uint8 and bool, in \
                         little-endian order";
            Err(Error::format(path, None, cause))
        }
    }
}

/// Reads the elements of `N` bytes that make up the rest of the file. Memory grows with the bytes that are
/// there, and not with the shape, which a damaged header may overstate.
fn read_values<T, const N: usize>(
    path: &Path,
    mut file: impl Read,
    (shape, is_by_columns): ((usize, usize), bool),
    widen: impl Fn([u8; N]) -> T,
) -> Result<Array2<T>> {
    let count = shape.0.saturating_mul(shape.1);
    let mut values = Vec::new();
    let mut chunk = Vec::new();
    while file.by_ref().take(READ_BYTES as u64).read_to_end(&mut chunk).map_err(Error::io(path))? > 0 {
        if chunk.len().div_ceil(N) > count - values.len() {
            return Err(unsound(path, "it has more data than its header says"));
        }
        let (elements, _) = chunk.as_chunks::<N>();
        // A growing buffer doubles.
        memory::check(2 * size_of::<T>() * (values.len() + elements.len()))
            .map_err(|cause| Error::format(path, None, cause))?;
        values.extend(elements.iter().map(|&bytes| widen(bytes)));
        chunk.clear();
    }
    if values.len() < count {
        return Err(unsound(path, format!("it ends after {} of its {count} values", values.len())));
    }
    Array2::from_shape_vec(shape.set_f(is_by_columns), values).map_err(|cause| unsound(path, cause))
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
