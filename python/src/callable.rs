//! A kernel that is a Python function.

use gramsvm::{Error, KernelFunction};
use numpy::IntoPyArray;
use numpy::ndarray::{Array2, ArrayView2, ArrayViewMut2, Ix2};
use pyo3::prelude::*;

use crate::convert::Array;

/// A call costs up to a few hundred microseconds, in which NumPy computes the values of about this many rows by as many.
const ROWS_PER_CALL: usize = 128;

/// Python's samples may be any objects, so the library sees only their numbers, as one feature. The function takes two
/// arrays of those, and returns a checked float64 matrix.
pub struct Callable(pub Py<PyAny>);

impl KernelFunction for Callable {
    fn value(&self, x: &[f64], y: &[f64]) -> f64 {
        let [x, y] = [x, y].map(|sample| Array2::from_elem((1, 1), sample[0]));
        let mut value = Array2::zeros((1, 1));
        self.block(x.view(), y.view(), value.view_mut()).map_or(f64::NAN, |()| value[[0, 0]])
    }

    fn block(
        &self,
        x: ArrayView2<'_, f64>,
        y: ArrayView2<'_, f64>,
        mut out: ArrayViewMut2<'_, f64>,
    ) -> gramsvm::Result<()> {
        Python::attach(|py| {
            let [x, y] = [x.column(0), y.column(0)]
                .map(|numbers| numbers.mapv(|number| number as i64).into_pyarray(py));
            let values: Array<'_, f64, Ix2> = self.0.bind(py).call1((x, y))?.extract()?;
            out.assign(&values.as_array());
            Ok(())
        })
        .map_err(|exception: PyErr| Error::Kernel(Box::new(exception)))
    }

    fn rows_per_block(&self) -> usize {
        ROWS_PER_CALL
    }
}
