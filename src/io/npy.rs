//! NumPy's array files.

use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use ndarray::{Array2, ArrayView2};
use ndarray_npy::{ViewElement, ViewNpyError, ViewNpyExt, WritableElement, WriteNpyExt};

use super::atomic::write_atomically;
use super::memory;
use crate::backend::Usage;
use crate::data::{Element, IntoSamples};
use crate::error::{Error, Result};
use crate::gram::{Gram, Tile};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The file is read this much at a time, between checks of memory.
const CHUNK_BYTES: u64 = 8 << 20;

pub(super) fn read(path: &Path, mut file: impl Read) -> Result<Array2<f64>> {
    let fault = |cause| Error::format(path, None, cause);
    // Views need aligned memory, so the bytes are gathered in words.
    let mut words = Vec::<u64>::new();
    let mut chunk = Vec::new();
    let mut len = 0;
    while file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(Error::io(path))? > 0 {
        len += chunk.len();
        memory::check(2 * len).map_err(fault)?;
        words.extend(bytemuck::pod_collect_to_vec::<u8, u64>(&chunk));
        chunk.clear();
    }
    decode(&bytemuck::cast_slice(&words)[..len]).map_err(fault)
}

/// A view checks the header's shape against the bytes that are there, before anything is allocated for it.
fn decode(bytes: &[u8]) -> Result<Array2<f64>, String> {
    /// `None` if the file has another element type.
    fn view<T: ViewElement + Copy>(
        bytes: &[u8],
        widen: impl Fn(T) -> f64,
    ) -> Option<Result<Array2<f64>, String>> {
        match ArrayView2::<T>::view_npy(bytes) {
            Err(ViewNpyError::WrongDescriptor(_)) => None,
            Err(cause) => Some(Err(format!("this is no sound .npy matrix: {cause}"))),
            Ok(array) => Some(memory::check(size_of::<f64>() * array.len()).map(|()| array.mapv(widen))),
        }
    }
    view(bytes, |value: f64| value)
        .or_else(|| view::<f32>(bytes, f64::from))
        .or_else(|| view(bytes, |value: i64| value as f64))
        .or_else(|| view::<i32>(bytes, f64::from))
        .or_else(|| view::<i16>(bytes, f64::from))
        .or_else(|| view::<u8>(bytes, f64::from))
        .or_else(|| view::<bool>(bytes, f64::from))
        .unwrap_or_else(|| {
            Err("the array's type is none of float64, float32, int64, int32, int16, uint8 and bool".into())
        })
}

/// Writes a matrix as a .npy file, whole or not at all.
pub fn write_npy<T: Element + WritableElement>(path: impl AsRef<Path>, matrix: &Array2<T>) -> Result<()> {
    let path = path.as_ref();
    write_atomically(path, |file| {
        matrix.write_npy(BufWriter::new(file)).map_err(|cause| Error::io(path)(std::io::Error::other(cause)))
    })
}

impl Gram {
    /// Streams the matrix, as `T`, into a .npy file, so that it need not fit in memory.
    /// `progress` hears how many values are written.
    pub fn write_npy<'a, 'b, T: Element + WritableElement>(
        &self,
        x: impl IntoSamples<'a>,
        y: impl IntoSamples<'b>,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(usize),
    ) -> Result<Usage> {
        let (x, y, path) = (x.into_samples()?, y.into_samples()?, path.as_ref());
        let (shape, fault, mut usage) = ((x.n_rows(), y.n_rows()), Error::io(path), Usage::default());
        write_atomically(path, |file| {
            ndarray_npy::write_zeroed_npy::<T, _>(file, shape)
                .map_err(|cause| fault(std::io::Error::other(cause)))?;
            let offset = |row: usize, column: usize| (size_of::<T>() * (row * shape.1 + column)) as u64;
            let (header, mut written) =
                (file.metadata().map_err(&fault)?.len().saturating_sub(offset(shape.0, 0)), 0);
            usage = self.tiles(x, y, |Tile::<T> { first_row, first_column, values }| {
                for (row, values) in (first_row..).zip(values.rows()) {
                    file.seek(SeekFrom::Start(header + offset(row, first_column))).map_err(&fault)?;
                    file.write_all(bytemuck::cast_slice(&values.to_vec())).map_err(&fault)?;
                }
                written += values.len();
                progress(written);
                Ok::<_, Error>(())
            })?;
            Ok::<_, Error>(())
        })?;
        Ok(usage)
    }
}
