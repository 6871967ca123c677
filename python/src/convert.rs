//! Python's arrays, labels and exceptions, to and from the library's.

use gramsvm::sprs::{CsMat, CsMatViewI, SpIndex};
use gramsvm::{Error, IntoSamples, Label, Labels, Samples, Targets};
use numpy::ndarray::{Dimension, Ix1, Ix2};
use numpy::{Element, IntoPyArray, PyReadonlyArray, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pub fn raise(error: Error) -> PyErr {
    match &error {
        Error::Kernel(cause) if let Some(exception) = cause.downcast_ref::<PyErr>() => {
            Python::attach(|py| exception.clone_ref(py))
        }
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), error.to_string()).into(),
        Error::Device(_) | Error::Cluster(_) => PyRuntimeError::new_err(error.to_string()),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// A NumPy array that Rust may read. One at an odd address, as Dask's workers receive them, is copied.
pub struct Array<'py, T: Element, D: Dimension = Ix1>(PyReadonlyArray<'py, T, D>);

impl<'a, 'py, T: Element + 'a, D: Dimension + 'a> FromPyObject<'a, 'py> for Array<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArray<'py, T, D> = object.extract()?;
        Ok(Self(if array.is_aligned() { array } else { object.call_method0("copy")?.extract()? }))
    }
}

impl<'py, T: Element, D: Dimension> std::ops::Deref for Array<'py, T, D> {
    type Target = PyReadonlyArray<'py, T, D>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A SciPy CSR matrix's shape, `indptr`, `indices` and `data`.
type Csr<'py, I> = ((usize, usize), Array<'py, I>, Array<'py, I>, Array<'py, f64>);

#[derive(FromPyObject)]
pub enum Matrix<'py> {
    Single(Array<'py, f32, Ix2>),
    Double(Array<'py, f64, Ix2>),
    Sparse32(Csr<'py, i32>),
    Sparse64(Csr<'py, i64>),
}

impl Matrix<'_> {
    /// Checks the values, without the GIL.
    pub fn samples(&self, py: Python<'_>) -> PyResult<Samples<'_>> {
        fn check<'a>(py: Python<'_>, x: impl IntoSamples<'a> + Send) -> PyResult<Samples<'a>> {
            py.detach(|| x.into_samples()).map_err(raise)
        }
        fn sparse<I: SpIndex + Element>(
            py: Python<'_>,
            (shape, starts, features, values): &Csr<'_, I>,
        ) -> PyResult<Samples<'static>> {
            let matrix =
                CsMatViewI::try_new(*shape, starts.as_slice()?, features.as_slice()?, values.as_slice()?);
            let matrix = matrix.map_err(|(.., cause)| {
                PyValueError::new_err(format!("the sparse matrix is malformed: {cause}"))
            })?;
            check(py, &matrix)
        }
        match self {
            Self::Single(array) => check(py, array.as_array()),
            Self::Double(array) => check(py, array.as_array()),
            Self::Sparse32(csr) => sparse(py, csr),
            Self::Sparse64(csr) => sparse(py, csr),
        }
    }
}

/// The arguments of SciPy's `csr_matrix`.
pub fn csr_arguments(py: Python<'_>, matrix: CsMat<f64>) -> PyResult<Py<PyAny>> {
    let shape = matrix.shape();
    let (starts, features, values) = matrix.into_raw_storage();
    let signed = |numbers: Vec<usize>| {
        numbers.into_iter().map(|number| number as i64).collect::<Vec<_>>().into_pyarray(py)
    };
    ((values.into_pyarray(py), signed(features), signed(starts)), shape).into_py_any(py)
}

#[derive(Clone, FromPyObject, IntoPyObject)]
pub enum PyLabel {
    Bool(bool),
    Integer(i64),
    Unsigned(u64),
    Number(f64),
    Text(String),
}

macro_rules! same_variants {
    ($($from:ident => $to:ident),+) => {$(
        impl From<$from> for $to {
            fn from(label: $from) -> Self {
                match label {
                    $from::Bool(flag) => Self::Bool(flag),
                    $from::Integer(integer) => Self::Integer(integer),
                    $from::Unsigned(integer) => Self::Unsigned(integer),
                    $from::Number(number) => Self::Number(number),
                    $from::Text(text) => Self::Text(text),
                }
            }
        }
    )+};
}
same_variants!(PyLabel => Label, Label => PyLabel);

#[derive(FromPyObject)]
pub enum PyTargets<'py> {
    Values(Array<'py, f64>),
    /// The classes, and each row's position among them.
    Labels(Vec<PyLabel>, Array<'py, u32>),
}

/// Samples, targets and weights, from a tuple.
#[derive(FromPyObject)]
pub struct PyData<'py>(Matrix<'py>, Option<PyTargets<'py>>, Option<Array<'py, f64>>);

/// The same in the library's types. Dense samples are borrowed from NumPy.
pub struct Data<'a> {
    pub samples: Samples<'a>,
    pub targets: Targets,
    pub weights: Option<Vec<f64>>,
}

impl PyData<'_> {
    pub fn convert(&self, py: Python<'_>) -> PyResult<Data<'_>> {
        let Self(matrix, targets, weights) = self;
        let samples = matrix.samples(py)?;
        Ok(Data { samples, targets: to_targets(targets.as_ref())?, weights: to_weights(weights.as_ref()) })
    }
}

pub fn to_targets(targets: Option<&PyTargets<'_>>) -> PyResult<Targets> {
    Ok(match targets {
        None => Targets::None,
        Some(PyTargets::Values(values)) => Targets::Values(values.as_array().to_vec()),
        Some(PyTargets::Labels(classes, codes)) => {
            let classes = classes.iter().cloned().map(Label::from).collect();
            Targets::Labels(Labels::from_codes(classes, codes.as_array().to_vec()).map_err(raise)?)
        }
    })
}

pub fn to_weights(weights: Option<&Array<'_, f64>>) -> Option<Vec<f64>> {
    weights.map(|weights| weights.as_array().to_vec())
}
