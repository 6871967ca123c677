//! An estimator's parameters, as a dict, to the library's.

use std::time::Duration;

use gramsvm::io::{Column, Role, Schema};
use gramsvm::{ClassWeight, Compute, Error, Gamma, Kernel, Params};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString};

use crate::callable::Callable;
use crate::convert::{PyLabel, raise};

/// A parameter that is absent or None keeps the library's default.
#[derive(FromPyObject)]
pub struct Settings<'py>(Bound<'py, PyDict>);

fn refuse(name: &'static str, value: impl ToString, expected: &str) -> PyErr {
    raise(Error::Parameter { name, value: value.to_string(), expected: expected.into() })
}

impl<'py> Settings<'py> {
    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str, expected: &str) -> PyResult<Option<T>> {
        let Some(value) = self.0.get_item(name)?.filter(|value| !value.is_none()) else { return Ok(None) };
        value
            .extract()
            .map(Some)
            .map_err(|_| PyTypeError::new_err(format!("{name} is {value:?}, but must be {expected}")))
    }

    fn number(&self, name: &str) -> PyResult<Option<f64>> {
        self.get(name, "a number")
    }

    pub fn count<T: TryFrom<i128>>(&self, name: &'static str) -> PyResult<Option<T>> {
        let Some(count) = self.get::<i128>(name, "a whole number")? else { return Ok(None) };
        T::try_from(count)
            .map(Some)
            .map_err(|_| refuse(name, count, "a whole number from 0 up, and not huge"))
    }

    fn choice<T: std::str::FromStr<Err = Error> + Default>(&self, name: &str) -> PyResult<T> {
        self.get::<String>(name, "a string")?.map_or(Ok(T::default()), |text| text.parse().map_err(raise))
    }

    fn bytes(&self, name: &'static str) -> PyResult<Option<u64>> {
        match self.number(name)? {
            Some(megabytes) if megabytes > 0.0 => Ok(Some((megabytes * f64::from(1 << 20)) as u64)),
            Some(megabytes) => Err(refuse(name, megabytes, "a positive number of megabytes")),
            None => Ok(None),
        }
    }

    pub fn cache_bytes(&self) -> PyResult<Option<usize>> {
        Ok(self.bytes("cache_size")?.map(|bytes| bytes as usize))
    }

    fn is_text(&self, name: &str) -> PyResult<bool> {
        Ok(self.0.get_item(name)?.is_some_and(|value| value.is_instance_of::<PyString>()))
    }

    pub fn kernel(&self) -> PyResult<Kernel> {
        if let Some(function) = self.0.get_item("kernel")?.filter(|kernel| kernel.is_callable()) {
            return Ok(Kernel::custom(Callable(function.unbind())));
        }
        let gamma = if self.is_text("gamma")? {
            self.choice("gamma")?
        } else {
            self.number("gamma")?.map_or(Gamma::Scale, Gamma::Value)
        };
        let name = self.get::<String>("kernel", "a string")?;
        let degree = self.count("degree")?.unwrap_or(3);
        let coef0 = self.number("coef0")?.unwrap_or(0.0);
        Kernel::named(name.as_deref().unwrap_or("rbf"), gamma, degree, coef0).map_err(raise)
    }

    pub fn compute(&self) -> PyResult<Compute> {
        Ok(Compute {
            device: self.choice("device")?,
            adapter: self.adapter()?,
            threads: self.count("n_threads")?,
            device_memory_bytes: self.bytes("device_memory")?,
        })
    }

    /// The library takes indices and lists as text.
    fn adapter(&self) -> PyResult<Option<String>> {
        let expected = "an index from 0 to 99, part of a name, a list of those, or \"all\"";
        let Some(value) = self.get::<Bound<'py, PyAny>>("adapter", expected)? else { return Ok(None) };
        let entries: Vec<Bound<'py, PyAny>> = value.extract().unwrap_or_else(|_| vec![value.clone()]);
        let to_text = |entry: &Bound<'py, PyAny>| match entry.extract::<u8>() {
            Ok(index) => (index < 100 && !entry.is_instance_of::<PyBool>()).then(|| index.to_string()),
            Err(_) => entry.extract::<String>().ok(),
        };
        match entries.iter().map(to_text).collect::<Option<Vec<String>>>() {
            Some(texts) if !texts.is_empty() => Ok(Some(texts.join(","))),
            _ => Err(refuse("adapter", format!("{value:?}"), expected)),
        }
    }

    /// A data frame's headings, so that the command matches a file's columns to them.
    pub fn schema(&self) -> PyResult<Option<Schema>> {
        let column = |name| Column { name: Some(name), role: Role::Number { fill: None } };
        let names = self.get::<Vec<String>>("feature_names", "strings")?;
        Ok(names.map(|names| Schema::Table(names.into_iter().map(column).collect())))
    }

    pub fn params(&self) -> PyResult<Params> {
        let mut params = Params::default();
        params.task = self.choice("task")?;
        params.solver = self.choice("solver")?;
        params.multi_class = self.choice("multi_class")?;
        params.scale = self.choice("scale")?;
        params.kernel = self.kernel()?;
        params.compute = self.compute()?;
        params.c = self.number_or("C", params.c)?;
        params.nu = self.number_or("nu", params.nu)?;
        params.epsilon = self.number_or("epsilon", params.epsilon)?;
        params.tol = self.number_or("tol", params.tol)?;
        params.max_iterations = self.count("max_iter")?;
        params.time_limit = self.duration("time_limit")?;
        params.cache_bytes = self.cache_bytes()?;
        params.probability = self.get("probability", "True or False")?.unwrap_or(false);
        params.seed = self.count("seed")?.unwrap_or(0);
        params.n_landmarks = self.count("n_landmarks")?;
        params.class_weight = self.class_weight()?;
        Ok(params)
    }

    /// The default serves a parameter that the estimator lacks. One that it has may not be None.
    fn number_or(&self, name: &str, default: f64) -> PyResult<f64> {
        if !self.0.contains(name)? {
            return Ok(default);
        }
        self.number(name)?
            .ok_or_else(|| PyTypeError::new_err(format!("{name} is None, but must be a number")))
    }

    fn duration(&self, name: &'static str) -> PyResult<Option<Duration>> {
        let Some(seconds) = self.number(name)? else { return Ok(None) };
        Duration::try_from_secs_f64(seconds)
            .map(Some)
            .map_err(|_| refuse(name, seconds, "a finite number of seconds"))
    }

    /// A dict arrives as a list of its items.
    fn class_weight(&self) -> PyResult<ClassWeight> {
        let expected = "\"balanced\", a dict or None";
        if let Ok(Some(text)) = self.get::<String>("class_weight", expected) {
            if text != "balanced" {
                return Err(refuse("class_weight", format!("{text:?}"), expected));
            }
            return Ok(ClassWeight::Balanced);
        }
        let Some(items) = self.get::<Vec<(PyLabel, f64)>>("class_weight", expected)? else {
            return Ok(ClassWeight::Uniform);
        };
        Ok(ClassWeight::Given(items.into_iter().map(|(label, weight)| (label.into(), weight)).collect()))
    }
}
