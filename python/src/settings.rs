//! An estimator's parameters, as a dict, to the library's.

use std::time::Duration;

use gramsvm::io::{Column, Role, Schema};
use gramsvm::{ClassWeight, Compute, Error, Gamma, Kernel, Params};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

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
        let count = self.get::<i128>(name, "a whole number")?;
        count
            .map(|count| {
                T::try_from(count).map_err(|_| refuse(name, count, "a whole number from 0 up, and not huge"))
            })
            .transpose()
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

    fn is_text(&self, name: &str) -> PyResult<bool> {
        Ok(self.0.get_item(name)?.is_some_and(|value| value.is_instance_of::<PyString>()))
    }

    pub fn kernel(&self) -> PyResult<Kernel> {
        let gamma = if self.is_text("gamma")? {
            self.choice("gamma")?
        } else {
            self.number("gamma")?.map_or(Gamma::Scale, Gamma::Value)
        };
        let name = self.get::<String>("kernel", "a string")?;
        let (degree, coef0) = (self.count("degree")?.unwrap_or(3), self.number("coef0")?.unwrap_or(0.0));
        Kernel::named(name.as_deref().unwrap_or("rbf"), gamma, degree, coef0).map_err(raise)
    }

    pub fn compute(&self) -> PyResult<Compute> {
        Ok(Compute {
            device: self.choice("device")?,
            adapter: self.get("adapter", "a string")?,
            threads: self.count("n_threads")?,
            device_memory_bytes: self.bytes("device_memory")?,
        })
    }

    /// A data frame's headings, so that the command matches a file's columns to them.
    pub fn schema(&self) -> PyResult<Option<Schema>> {
        let column = |name| Column { name: Some(name), role: Role::Number { fill: None } };
        Ok(self
            .get::<Vec<String>>("feature_names", "strings")?
            .map(|names| Schema::Table(names.into_iter().map(column).collect())))
    }

    pub fn params(&self) -> PyResult<Params> {
        let mut params = Params::default();
        (params.task, params.solver, params.multi_class) =
            (self.choice("task")?, self.choice("solver")?, self.choice("multi_class")?);
        params.scale = self.choice("scale")?;
        (params.kernel, params.compute) = (self.kernel()?, self.compute()?);
        for (name, field) in [
            ("C", &mut params.c),
            ("nu", &mut params.nu),
            ("epsilon", &mut params.epsilon),
            ("tol", &mut params.tol),
        ] {
            if self.0.get_item(name)?.is_some_and(|value| value.is_none()) {
                return Err(PyTypeError::new_err(format!("{name} is None, but must be a number")));
            }
            *field = self.number(name)?.unwrap_or(*field);
        }
        params.max_iterations = self.count("max_iter")?;
        let duration = |seconds| {
            Duration::try_from_secs_f64(seconds)
                .map_err(|_| refuse("time_limit", seconds, "a finite number of seconds"))
        };
        params.time_limit = self.number("time_limit")?.map(duration).transpose()?;
        params.cache_bytes = self.bytes("cache_size")?.map_or(params.cache_bytes, |bytes| bytes as usize);
        params.probability = self.get("probability", "True or False")?.unwrap_or(false);
        (params.seed, params.n_landmarks) = (self.count("seed")?.unwrap_or(0), self.count("n_landmarks")?);
        params.class_weight = match self.get::<String>("class_weight", "") {
            Ok(Some(text)) if text == "balanced" => ClassWeight::Balanced,
            Ok(Some(text)) => {
                return Err(refuse("class_weight", format!("{text:?}"), "\"balanced\", a dict or None"));
            }
            _ => match self.get::<Vec<(PyLabel, f64)>>("class_weight", "\"balanced\", a dict or None")? {
                Some(given) => ClassWeight::Given(
                    given.into_iter().map(|(label, weight)| (label.into(), weight)).collect(),
                ),
                None => ClassWeight::Uniform,
            },
        };
        Ok(params)
    }
}
