//! Named arrays in a safetensors file, with a checksum over them all.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytemuck::Pod;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::damage::require_consistent;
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

/// The array "checksum" holds this CRC-32 of the other arrays, in the order of their names.
fn checksum<'a>(arrays: impl Iterator<Item = &'a [u8]>) -> u32 {
    let mut crc = flate2::Crc::new();
    arrays.for_each(|bytes| crc.update(bytes));
    crc.sum()
}

/// Arrays on their way into a file.
#[derive(Default)]
pub struct TensorWriter<'a>(BTreeMap<String, (Dtype, Cow<'a, [u8]>)>);

impl<'a> TensorWriter<'a> {
    /// Adds an array without copying it.
    pub fn put<T: Scalar>(&mut self, name: &str, values: &'a [T]) {
        self.0.insert(name.to_owned(), (T::DTYPE, Cow::Borrowed(bytemuck::cast_slice(values))));
    }

    /// Adds an array of these values.
    pub fn put_each<T: Scalar>(&mut self, name: &str, values: impl IntoIterator<Item = T>) {
        let values: Vec<T> = values.into_iter().collect();
        self.0.insert(name.to_owned(), (T::DTYPE, Cow::Owned(bytemuck::cast_slice(&values).to_vec())));
    }

    pub fn put_json(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).map_err(|cause| Error::Data(cause.to_string()))?;
        self.put_each(name, json);
        Ok(())
    }

    pub fn put_samples(&mut self, name: &str, samples: &'a Samples<'_>) {
        match samples.storage() {
            Storage::Single(values) => self.put(name, values),
            Storage::Double(values) => self.put(name, values),
            Storage::Sparse(csr) => {
                self.put(name, &csr.values);
                self.put(&format!("{name}.features"), &csr.features);
                self.put_each(&format!("{name}.starts"), csr.starts.iter().map(|&start| start as u64));
            }
        }
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let checksum = checksum(self.0.values().map(|(_, bytes)| &bytes[..]));
        self.put_each("checksum", [checksum]);
        self.serialize().map_err(|cause| Error::Data(cause.to_string()))
    }

    fn serialize(&self) -> Result<Vec<u8>, SafeTensorError> {
        let mut views = Vec::new();
        for (name, (dtype, bytes)) in &self.0 {
            let len = bytes.len() * 8 / dtype.bitsize();
            views.push((name, TensorView::new(*dtype, vec![len], bytes)?));
        }
        safetensors::serialize(views, None)
    }
}

/// The arrays of a file whose checksum is right.
pub struct TensorReader<'a>(SafeTensors<'a>);

impl<'a> TensorReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, String> {
        // A safetensors file has a length of eight bytes, and then a JSON object.
        let file = SafeTensors::deserialize(bytes).map_err(|cause| match bytes.get(8) {
            Some(b'{') | None => format!("the model file is cut short or damaged ({cause})"),
            Some(_) => "this is not a model file".to_owned(),
        })?;
        let mut by_name: BTreeMap<&str, &[u8]> =
            file.iter().map(|(name, view)| (name, view.data())).collect();
        by_name.remove("checksum");
        let expected = checksum(by_name.into_values());
        let tensors = Self(file);
        require_consistent(tensors.get::<u32>("checksum")? == [expected], "contents and checksum")?;
        Ok(tensors)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.tensor(name).is_ok()
    }

    /// Floats need not be finite, because a fit that overflows can still be saved.
    pub fn get<T: Scalar>(&self, name: &str) -> Result<Vec<T>, String> {
        match self.0.tensor(name) {
            Ok(view) if view.dtype() == T::DTYPE => Ok(bytemuck::pod_collect_to_vec(view.data())),
            _ => Err(format!("this is not a whole gramsvm file: it has no sound array {name:?}")),
        }
    }

    /// Sizes or indices, which a file holds as `u64`.
    pub fn get_usizes(&self, name: &str) -> Result<Vec<usize>, String> {
        Ok(self.get::<u64>(name)?.into_iter().map(|value| value as usize).collect())
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, String> {
        serde_json::from_slice(&self.get::<u8>(name)?)
            .map_err(|cause| format!("the model file's header is damaged: {cause}"))
    }

    pub fn samples(&self, name: &str, n_features: usize) -> Result<Samples<'static>, String> {
        let samples = if self.has(&format!("{name}.starts")) {
            Samples::sparse(self.sparse_rows(name, n_features)?, n_features)
        } else {
            let (len, storage) = self.dense_values(name)?;
            require_consistent(n_features > 0 && len % n_features == 0, "samples and features")?;
            Samples::new((len / n_features, n_features), storage)
        };
        samples.map_err(|cause| format!("the model file is damaged: {cause}"))
    }

    /// The number of values, and the values in the precision that the file has.
    fn dense_values(&self, name: &str) -> Result<(usize, Storage<'static>), String> {
        if let Ok(values) = self.get::<f32>(name) {
            return Ok((values.len(), Storage::Single(values.into())));
        }
        let values = self.get::<f64>(name)?;
        Ok((values.len(), Storage::Double(values.into())))
    }

    fn sparse_rows(&self, name: &str, n_features: usize) -> Result<Csr, String> {
        let csr = Csr {
            starts: self.get_usizes(&format!("{name}.starts"))?,
            features: self.get(&format!("{name}.features"))?,
            values: self.get(name)?,
        };
        let n_values = csr.values.len();
        let are_starts_valid =
            csr.starts.is_sorted() && csr.starts.first() == Some(&0) && csr.starts.last() == Some(&n_values);
        require_consistent(are_starts_valid && csr.features.len() == n_values, "sparse rows")?;

        let is_ascending = |row| {
            let (features, _) = csr.entries(row);
            features.is_sorted_by(|a, b| a < b)
        };
        let are_in_range = csr.features.iter().all(|&feature| (feature as usize) < n_features);
        require_consistent((0..csr.n_rows()).all(is_ascending) && are_in_range, "sparse rows")?;
        Ok(csr)
    }
}
