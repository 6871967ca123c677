//! A fit on a cluster: the library's worker for Python to host, and Python's transport for the library to call.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use gramsvm::Error;
use gramsvm::cluster::{Cluster, Delivery, PendingReply, Turn};
use pyo3::exceptions::PyConnectionError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::convert::{Array, Matrix, PyTargets, raise, to_targets, to_weights};
use crate::fit::OnProgress;
use crate::interrupt;
use crate::model::Model;
use crate::settings::Settings;

#[pyclass(frozen, module = "gramsvm._native")]
pub struct Worker(gramsvm::cluster::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new(py: Python<'_>, blocks: Vec<Matrix<'_>>, settings: Settings<'_>) -> PyResult<Self> {
        let compute = settings.compute()?;
        let blocks: Vec<_> = blocks.iter().map(|block| block.samples(py)).collect::<PyResult<_>>()?;
        py.detach(|| gramsvm::cluster::Worker::new(&blocks, compute)).map(Self).map_err(raise)
    }

    fn serve<'py>(&self, py: Python<'py>, request: &[u8]) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| self.0.serve(request)))
    }
}

/// The rows' owners, targets and weights, from a tuple.
#[derive(FromPyObject)]
pub struct PyRows<'py>(Array<'py, u32>, Option<PyTargets<'py>>, Option<Array<'py, f64>>);

/// `actors` has a method `send` and a method `replace`, as `gramsvm._actors.Actors` does.
#[pyfunction]
pub fn fit_on_cluster(
    py: Python<'_>,
    settings: Settings<'_>,
    actors: Py<PyAny>,
    rows: PyRows<'_>,
    on_progress: OnProgress,
    earlier: Option<&Model>,
) -> PyResult<Model> {
    let mut params = settings.params()?;
    let PyRows(owners, targets, weights) = rows;
    let targets = to_targets(targets.as_ref())?;
    let weights = to_weights(weights.as_ref());
    let earlier = earlier.map(|model| model.get());
    let cluster = PyCluster { actors, owners: owners.as_array().to_vec(), raised: Raised::default() };
    let fitted = interrupt::run_reporting(py, on_progress, |observer| {
        params.progress = observer;
        params.fit_on_cluster(earlier.as_deref(), &cluster, &targets, weights.as_deref())
    });
    let mut model = fitted.map_err(|error| cluster.raised.take().unwrap_or(error))?;
    model.set_schema(settings.schema()?);
    Ok(model.into())
}

/// The first exception of a call into Python. It ends the fit, which then raises it again.
#[derive(Clone, Default)]
struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    fn keep(&self, exception: PyErr) -> Error {
        let error = Error::Cluster(exception.to_string());
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(exception);
        error
    }

    fn take(&self) -> Option<PyErr> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

struct PyCluster {
    actors: Py<PyAny>,
    owners: Vec<u32>,
    raised: Raised,
}

impl PyCluster {
    fn pending(&self, reply: PyResult<Py<PyAny>>) -> gramsvm::Result<Box<dyn PendingReply>> {
        let reply = reply.map_err(|exception| self.raised.keep(exception))?;
        Ok(Box::new(PyReply { reply, raised: self.raised.clone() }))
    }
}

impl Cluster for PyCluster {
    fn owners(&self) -> &[u32] {
        &self.owners
    }

    fn send(&self, worker: usize, request: &[u8], turn: Turn) -> gramsvm::Result<Box<dyn PendingReply>> {
        let in_order = turn == Turn::InOrder;
        Python::attach(|py| self.pending(self.actors.call_method1(py, "send", (worker, request, in_order))))
    }

    fn replace(&self, worker: usize) -> gramsvm::Result<Box<dyn PendingReply>> {
        Python::attach(|py| self.pending(self.actors.call_method1(py, "replace", (worker,))))
    }
}

/// A function of a timeout in seconds. It returns bytes or None, and raises `ConnectionError` for a lost worker.
struct PyReply {
    reply: Py<PyAny>,
    raised: Raised,
}

impl PendingReply for PyReply {
    fn wait(&mut self, timeout: Duration) -> gramsvm::Result<Delivery> {
        Python::attach(|py| {
            let waited = self.reply.call1(py, (timeout.as_secs_f64(),));
            match waited.and_then(|reply| reply.extract::<Option<Vec<u8>>>(py)) {
                Ok(Some(bytes)) => Ok(Delivery::Reply(bytes)),
                Ok(None) => Ok(Delivery::NotYet),
                Err(exception) if exception.is_instance_of::<PyConnectionError>(py) => Ok(Delivery::Lost),
                Err(exception) => Err(self.raised.keep(exception)),
            }
        })
    }
}
