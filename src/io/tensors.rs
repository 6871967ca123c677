//! Named arrays in a safetensors file, with a checksum over them all.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytemuck::Pod;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::model_file::intact;
use crate::data::{Csr, Samples, Storage};
use crate::error::{Error, Result};

pub trait Scalar: Pod {
    const DTYPE: Dtype;
}

macro_rules! scalars {
    ($($t:ty: $dtype:ident),+) => {$(
        impl Scalar for $t {
            const DTYPE: Dtype = Dtype::$dtype;
        }
    )+};
}
scalars!(u8: U8, u32: U32, u64: U64, f32: F32, f64: F64);

/// CRC-32 of the other arrays, in the order of their names.
fn checksum<'a>(arrays: impl Iterator<Item = &'a [u8]>) -> u32 {
    let mut crc = flate2::Crc::new();
    arrays.for_each(|bytes| crc.update(bytes));
    crc.sum()
}

/// Arrays on their way into a file.
#[derive(Default)]
pub struct Contents<'a>(BTreeMap<String, (Dtype, Cow<'a, [u8]>)>);

impl<'a> Contents<'a> {
    pub fn put<T: Scalar>(&mut self, name: &str, values: impl Into<Cow<'a, [T]>>) {
        let bytes = match values.into() {
            Cow::Borrowed(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
            Cow::Owned(values) => Cow::Owned(bytemuck::cast_slice(&values).to_vec()),
        };
        self.0.insert(name.to_owned(), (T::DTYPE, bytes));
    }

    pub fn put_json(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.put(name, serde_json::to_vec(value).map_err(|cause| Error::Data(cause.to_string()))?);
        Ok(())
    }

    pub fn put_samples(&mut self, name: &str, samples: &'a Samples<'_>) {
        match samples.storage() {
            Storage::Single(values) => self.put(name, &values[..]),
            Storage::Double(values) => self.put(name, &values[..]),
            Storage::Sparse(csr) => {
                self.put(name, &csr.values[..]);
                self.put(&format!("{name}.features"), &csr.features[..]);
                self.put(
                    &format!("{name}.starts"),
                    csr.starts.iter().map(|&start| start as u64).collect::<Vec<_>>(),
                );
            }
        }
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.put("checksum", vec![checksum(self.0.values().map(|(_, bytes)| &bytes[..]))]);
        let views = self.0.iter().map(|(name, (dtype, bytes))| {
            Ok((name, TensorView::new(*dtype, vec![bytes.len() * 8 / dtype.bitsize()], bytes)?))
        });
        let bytes = views
            .collect::<Result<Vec<_>, SafeTensorError>>()
            .and_then(|views| safetensors::serialize(views, None));
        bytes.map_err(|cause| Error::Data(cause.to_string()))
    }
}

/// The arrays of a file.
pub struct Tensors<'a>(SafeTensors<'a>);

impl<'a> Tensors<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, String> {
        let tensors = Self(SafeTensors::deserialize(bytes).map_err(|cause| match bytes.get(8) {
            Some(b'{') | None => format!("the model file is cut short or damaged ({cause})"),
            Some(_) => "this is not a model file".to_owned(),
        })?);
        let others: BTreeMap<&str, &[u8]> = tensors
            .0
            .iter()
            .filter(|(name, _)| *name != "checksum")
            .map(|(name, view)| (name, view.data()))
            .collect();
        intact(tensors.get::<u32>("checksum")? == [checksum(others.into_values())], "contents and checksum")
            .map(|()| tensors)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.tensor(name).is_ok()
    }

    /// Floats need not be finite, because a fit that overflows can still be saved.
    pub fn get<T: Scalar>(&self, name: &str) -> Result<Vec<T>, String> {
        let view = self.0.tensor(name).ok().filter(|view| view.dtype() == T::DTYPE);
        view.map(|view| bytemuck::pod_collect_to_vec(view.data()))
            .ok_or_else(|| format!("this is not a whole gramsvm file: it has no sound array {name:?}"))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, String> {
        serde_json::from_slice(&self.get::<u8>(name)?)
            .map_err(|cause| format!("the model file's header is damaged: {cause}"))
    }

    pub fn samples(&self, name: &str, n_features: usize) -> Result<Samples<'static>, String> {
        let samples = if self.has(&format!("{name}.starts")) {
            let starts: Vec<usize> =
                self.get::<u64>(&format!("{name}.starts"))?.into_iter().map(|start| start as usize).collect();
            let csr =
                Csr { starts, features: self.get(&format!("{name}.features"))?, values: self.get(name)? };
            let ends = (csr.starts.first(), csr.starts.last(), csr.features.len());
            intact(
                csr.starts.is_sorted() && ends == (Some(&0), Some(&csr.values.len()), csr.values.len()),
                "sparse rows",
            )?;
            let is_sound = |row| csr.entries(row).0.is_sorted_by(|a, b| a < b);
            intact(
                (0..csr.n_rows()).all(is_sound)
                    && csr.features.iter().all(|&feature| (feature as usize) < n_features),
                "sparse rows",
            )?;
            Samples::sparse(csr, n_features)
        } else {
            let (len, storage) = match self.get::<f32>(name) {
                Ok(values) => (values.len(), Storage::Single(values.into())),
                Err(_) => {
                    self.get::<f64>(name).map(|values| (values.len(), Storage::Double(values.into())))?
                }
            };
            intact(n_features > 0 && len % n_features == 0, "samples and features")?;
            Samples::new((len / n_features, n_features), storage)
        };
        samples.map_err(|cause| format!("the model file is damaged: {cause}"))
    }
}
