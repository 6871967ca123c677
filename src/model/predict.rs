//! Scores, classes and probabilities of new samples.

use std::fmt;
use std::sync::Arc;

use ndarray::Array2;

use super::weights::Weights;
use super::{Classes, Model};
use crate::backend::{Engine, Evaluator, Part, Usage};
use crate::data::{IntoSamples, Label, Labels, Samples, Targets, first_copies};
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::threads;

pub(crate) enum Scorer {
    Linear(Weights),
    Kernel(Box<Evaluator>),
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scorer")
    }
}

impl Model {
    /// The scores, with a row for each sample and a column for each machine.
    ///
    /// Each is within `tol` of its exact value, and none that decides a label is left to rounding.
    pub fn decision_function<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array2<f64>> {
        self.scores_and_usage(x).map(|(scores, _)| scores)
    }

    /// The same scores, and the device that computed them.
    pub fn scores_and_usage<'a>(&self, x: impl IntoSamples<'a>) -> Result<(Array2<f64>, Usage)> {
        self.table(&x.into_samples()?, self.machines.len(), |scores, out| out.extend_from_slice(scores))
    }

    /// Classes, values or, for novelty detection, the labels 1 (usual) and -1 (novel).
    pub fn predict<'a>(&self, x: impl IntoSamples<'a>) -> Result<Targets> {
        let samples = x.into_samples()?;
        let (labels, codes) = match (&self.classes, self.task()) {
            (Some(classes), _) => (
                classes.labels.clone(),
                self.map(&samples, |scores, out| out.push(classes.decide(&self.machines, scores)))?,
            ),
            (None, Task::OneClass) => (
                vec![Label::Integer(-1), Label::Integer(1)],
                self.map(&samples, |scores, out| out.push(u32::from(self.is_inlier(scores[0]))))?,
            ),
            (None, _) => {
                return Ok(Targets::Values(self.map(&samples, |scores, out| out.push(scores[0]))?.0));
            }
        };
        Labels::from_codes(labels, codes.0).map(Targets::Labels)
    }

    /// A classifier's probabilities, with a row for each sample and a column for each class.
    /// They follow sample weights, but not class weights.
    pub fn predict_proba<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array2<f64>> {
        let Some(classes) = self.classes.as_ref().filter(|_| self.has_probabilities()) else {
            return Err(Error::Data(
                "this model has no probabilities; fit a classifier with probability on".into(),
            ));
        };
        let each = |scores: &[f64], out: &mut Vec<f64>| {
            out.extend(classes.probabilities(&self.machines, scores).unwrap_or_default())
        };
        Ok(self.table(&x.into_samples()?, classes.labels.len(), each)?.0)
    }

    /// A classifier's ranking of the classes, with a column for each: scikit-learn's "ovr" decision function.
    pub fn class_scores<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array2<f64>> {
        let classes = self
            .classes
            .as_ref()
            .ok_or_else(|| Error::Data(format!("a model of the task {} has no classes", self.task())))?;
        Ok(self
            .table(&x.into_samples()?, classes.labels.len(), |scores, out| out.extend(classes.rank(scores)))?
            .0)
    }

    /// For each row, whether it equals one of the support vectors.
    pub fn is_support_vector<'a>(&self, x: impl IntoSamples<'a>) -> Result<Vec<bool>> {
        let samples = self.scaled(x.into_samples()?)?;
        let n_vectors = self.vectors.n_rows();
        let vectors_then_samples = |row: usize| match row.checked_sub(n_vectors) {
            None => self.vectors.row(row),
            Some(sample) => samples.row(sample),
        };
        let non_zeros = self.vectors.non_zeros() + samples.non_zeros();
        let first = first_copies(n_vectors + samples.n_rows(), non_zeros, vectors_then_samples);
        Ok(first[n_vectors..].iter().map(|&row| (row as usize) < n_vectors).collect())
    }

    pub(crate) fn is_inlier(&self, score: f64) -> bool {
        if self.zero_is_novel { score > 0.0 } else { score >= 0.0 }
    }

    pub(crate) fn scaled<'a>(&self, samples: Samples<'a>) -> Result<Samples<'a>> {
        self.scaler
            .as_ref()
            .map_or(Ok(None), |scaler| scaler.apply(&samples).map(Some))
            .map(|scaled| scaled.unwrap_or(samples))
    }

    fn table(
        &self,
        samples: &Samples<'_>,
        width: usize,
        each: impl Fn(&[f64], &mut Vec<f64>) + Sync,
    ) -> Result<(Array2<f64>, Usage)> {
        let (values, usage) = self.map(samples, each)?;
        Ok((
            Array2::from_shape_vec((samples.n_rows(), width), values)
                .map_err(|cause| Error::Data(cause.to_string()))?,
            usage,
        ))
    }

    /// Scores the samples batch by batch, and collects what `each` makes of each row's scores.
    fn map<T: Clone + Send + Sync>(
        &self,
        samples: &Samples<'_>,
        each: impl Fn(&[f64], &mut Vec<T>) + Sync,
    ) -> Result<(Vec<T>, Usage)> {
        self.check_width(samples)?;
        let (scorer, n_rows, width) = (self.scorer()?, samples.n_rows(), self.machines.len());
        let (work, suits_gpu) = match &**scorer {
            Scorer::Linear(weights) => (weights.work(samples), false),
            Scorer::Kernel(evaluator) => (evaluator.work(n_rows), evaluator.starts_in_float32()?),
        };
        let engine = Engine::new(&self.params.compute, if suits_gpu { work } else { 0.0 })?;
        let batching = engine.batching(width);
        let count = n_rows.div_ceil(batching.max_rows).max(1);
        let batch = |index: usize, count: usize| {
            let (rows, mut out) = (index * n_rows / count..(index + 1) * n_rows / count, Vec::new());
            let scores =
                self.scores(scorer, samples.slice(rows.clone()), &engine).map_err(|error| match error {
                    Error::Overflow { row } => Error::Overflow { row: rows.start + row },
                    other => other,
                })?;
            scores.chunks_exact(width).for_each(|scores| each(scores, &mut out));
            Ok(out)
        };
        let batches: Vec<Vec<T>> = if batching.one_at_a_time {
            engine.run(work, || (0..count).map(|index| batch(index, count)).collect())?
        } else if threads::is_brief(work) {
            let threads = self.params.compute.threads.unwrap_or_else(threads::default_count);
            let count = count.max((4 * threads).min(n_rows / 100));
            threads::queue_briefly(threads, count, |index| batch(index, count))?
        } else {
            engine.run(work, || threads::queue(count, |index| batch(index, count)))?
        };
        Ok((batches.concat(), engine.usage()))
    }

    fn scores(&self, scorer: &Scorer, samples: Samples<'_>, engine: &Engine) -> Result<Vec<f64>> {
        let samples = self.scaled(samples)?;
        let scores = match scorer {
            Scorer::Linear(weights) => {
                let mut scores = weights.apply(&samples);
                scores
                    .iter_mut()
                    .zip(self.machines.iter().cycle())
                    .for_each(|(score, machine)| *score += machine.intercept);
                scores
            }
            Scorer::Kernel(evaluator) => {
                evaluator.scores(samples, engine, |scores, error| match &self.classes {
                    Some(classes) => classes.is_fragile(&self.machines, scores, error),
                    None => self.task() == Task::OneClass && scores[0].abs() <= error,
                })?
            }
        };
        if scores.iter().fold(true, |finite, score| finite & score.is_finite()) {
            return Ok(scores);
        }
        Err(Error::Overflow {
            row: scores.iter().take_while(|score| score.is_finite()).count() / self.machines.len(),
        })
    }

    fn check_width(&self, samples: &Samples<'_>) -> Result<()> {
        match self.kernel {
            Kernel::Precomputed if self.is_open_ended && samples.n_features() >= self.n_features => Ok(()),
            Kernel::Precomputed => samples
                .view()
                .with_implicit_width(false)
                .check_width(self.n_features, "the precomputed kernel of the training rows"),
            _ if self.is_open_ended => Ok(()),
            _ => samples.check_width(self.n_features, "the model"),
        }
    }

    pub(crate) fn scorer(&self) -> Result<&Arc<Scorer>> {
        if let Some(scorer) = self.scorer.get() {
            return Ok(scorer);
        }
        let scorer = match self.linear() {
            Some(weights) => Scorer::Linear(weights),
            None => {
                let make = || {
                    Evaluator::new(
                        &self.kernel,
                        self.vectors.clone(),
                        self.parts(),
                        self.intercept().to_vec(),
                        self.params.tol * self.unit(),
                    )
                };
                Scorer::Kernel(Box::new(threads::run(
                    self.params.compute.threads,
                    30.0 * self.vectors.non_zeros() as f64,
                    make,
                )?))
            }
        };
        Ok(self.scorer.get_or_init(|| Arc::new(scorer)))
    }

    /// The coefficients in dense parts: one for each class's support vectors if the machines are many and
    /// each takes two classes, and otherwise one for all.
    fn parts(&self) -> Vec<Part> {
        let column = |at: usize| {
            if matches!(self.kernel, Kernel::Precomputed) { self.support[at] as u32 } else { at as u32 }
        };
        let by_class = self
            .classes
            .as_ref()
            .filter(|classes| classes.by_pairs && self.machines.len() > 3 && !self.is_approximate());
        let (sizes, mut outputs) = match by_class {
            Some(classes) => (self.n_support.clone(), vec![Vec::new(); classes.labels.len()]),
            None => (vec![self.support.len()], vec![(0..self.machines.len()).collect()]),
        };
        for (machine, (first, second)) in by_class.into_iter().flat_map(Classes::pairs).enumerate() {
            outputs[first].push(machine);
            outputs[second].push(machine);
        }
        let mut end = 0;
        let part = |(size, outputs): (usize, Vec<usize>)| {
            let (span, mut coefficients) = (end..end + size, vec![0.0; size * outputs.len()]);
            end += size;
            for (row, machine) in coefficients
                .chunks_exact_mut(size.max(1))
                .zip(outputs.iter().map(|&output| &self.machines[output]))
            {
                let terms = machine.vectors.iter().map(|&at| at as usize).zip(&machine.coefficients);
                terms
                    .filter(|(at, _)| span.contains(at))
                    .for_each(|(at, coefficient)| row[at - span.start] += coefficient);
            }
            Part::new(span.map(column).collect(), outputs, coefficients)
        };
        sizes.into_iter().zip(outputs).map(part).collect()
    }
}
