//! Scores, classes and probabilities of new samples.

use std::ops::Range;

use ndarray::Array2;

use super::fitted::Model;
use crate::backend::{Engine, Need, Usage};
use crate::data::{IntoSamples, Label, Labels, Samples, Targets, first_copies};
use crate::error::{Error, Result};
use crate::formulation::Task;
use crate::kernel::Kernel;
use crate::threads;
use crate::tuning::prediction::{BRIEF_BATCHES_PER_THREAD, FEWEST_BRIEF_BATCH_ROWS};

impl Model {
    /// The scores, with a row for each sample and a column for each machine.
    ///
    /// Each is within [`score_tol`](crate::Params::score_tol) of its exact value, and none that decides a label
    /// is left to rounding.
    pub fn decision_function<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array2<f64>> {
        self.scores_and_usage(x).map(|(scores, _)| scores)
    }

    /// The same scores, and the device that computed them.
    pub fn scores_and_usage<'a>(&self, x: impl IntoSamples<'a>) -> Result<(Array2<f64>, Usage)> {
        let copy = |scores: &[f64], out: &mut Vec<f64>| out.extend_from_slice(scores);
        self.map_scores_to_matrix(&x.into_samples()?, self.machines().len(), copy)
    }

    /// Classes, values or, for novelty detection, the labels 1 (usual) and -1 (novel).
    pub fn predict<'a>(&self, x: impl IntoSamples<'a>) -> Result<Targets> {
        let samples = x.into_samples()?;
        if let Some(classes) = &self.parts().classes {
            let (codes, _) = self.map_scores(&samples, Need::Labels, |scores, out| {
                out.push(classes.decide(self.machines(), scores))
            })?;
            Labels::from_codes(classes.labels.clone(), codes).map(Targets::Labels)
        } else if self.task() == Task::OneClass {
            let (codes, _) = self.map_scores(&samples, Need::Labels, |scores, out| {
                out.push(u32::from(self.is_inlier(scores[0])))
            })?;
            Labels::from_codes(vec![Label::Integer(-1), Label::Integer(1)], codes).map(Targets::Labels)
        } else {
            let (values, _) = self.map_scores(&samples, Need::Scores, |scores, out| out.push(scores[0]))?;
            Ok(Targets::Values(values))
        }
    }

    /// A classifier's probabilities, with a row for each sample and a column for each class.
    /// They follow sample weights, but not class weights.
    pub fn predict_proba<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array2<f64>> {
        let Some(classes) = self.parts().classes.as_ref().filter(|_| self.has_probabilities()) else {
            return Err(Error::Data(
                "this model has no probabilities; fit a classifier with probability on".into(),
            ));
        };
        let convert = |scores: &[f64], out: &mut Vec<f64>| {
            out.extend(classes.probabilities(self.machines(), scores).unwrap_or_default())
        };
        let (probabilities, _) =
            self.map_scores_to_matrix(&x.into_samples()?, classes.labels.len(), convert)?;
        Ok(probabilities)
    }

    /// A classifier's ranking of the classes, with a column for each: scikit-learn's "ovr" decision function.
    pub fn class_scores<'a>(&self, x: impl IntoSamples<'a>) -> Result<Array2<f64>> {
        let Some(classes) = &self.parts().classes else {
            return Err(Error::Data(format!("a model of the task {} has no classes", self.task())));
        };
        let convert = |scores: &[f64], out: &mut Vec<f64>| out.extend(classes.class_scores(scores));
        let (class_scores, _) =
            self.map_scores_to_matrix(&x.into_samples()?, classes.labels.len(), convert)?;
        Ok(class_scores)
    }

    /// For each row, whether it equals one of the support vectors.
    pub fn is_support_vector<'a>(&self, x: impl IntoSamples<'a>) -> Result<Vec<bool>> {
        let samples = self.scaled(x.into_samples()?)?;
        let vectors = self.support_vectors();
        let n_vectors = vectors.n_rows();
        let vectors_then_samples = |row: usize| match row.checked_sub(n_vectors) {
            None => vectors.row(row),
            Some(sample) => samples.row(sample),
        };
        let non_zeros = vectors.non_zeros() + samples.non_zeros();
        let first = first_copies(n_vectors + samples.n_rows(), non_zeros, vectors_then_samples);
        Ok(first[n_vectors..].iter().map(|&row| (row as usize) < n_vectors).collect())
    }

    pub(crate) fn is_inlier(&self, score: f64) -> bool {
        if self.parts().zero_is_novel { score > 0.0 } else { score >= 0.0 }
    }

    /// The samples after the model's scaler, if it has one.
    pub(crate) fn scaled<'a>(&self, samples: Samples<'a>) -> Result<Samples<'a>> {
        match &self.parts().scaler {
            Some(scaler) => scaler.apply(&samples),
            None => Ok(samples),
        }
    }

    /// [`Self::map_scores`], where `convert` gives `width` numbers for each row.
    fn map_scores_to_matrix(
        &self,
        samples: &Samples<'_>,
        width: usize,
        convert: impl Fn(&[f64], &mut Vec<f64>) + Sync,
    ) -> Result<(Array2<f64>, Usage)> {
        let (values, usage) = self.map_scores(samples, Need::Scores, convert)?;
        let matrix = Array2::from_shape_vec((samples.n_rows(), width), values)
            .map_err(|cause| Error::Data(cause.to_string()))?;
        Ok((matrix, usage))
    }

    /// Scores the samples batch by batch, and collects what `convert` makes of each row's scores.
    fn map_scores<T: Clone + Send + Sync>(
        &self,
        samples: &Samples<'_>,
        need: Need,
        convert: impl Fn(&[f64], &mut Vec<T>) + Sync,
    ) -> Result<(Vec<T>, Usage)> {
        self.check_width(samples)?;
        self.kernel().check_samples(samples)?;
        let scorer = self.scorer()?;
        let compute = &self.params().compute;
        let work = scorer.work(samples);
        let engine = Engine::new(compute, scorer.gpu_job(samples, need)?)?;

        let n_rows = samples.n_rows();
        let n_machines = self.machines().len();
        let batching = engine.batching(n_machines);
        let n_batches = n_rows.div_ceil(batching.max_rows).max(1);
        let convert_batch = |batch: usize, n_batches: usize| {
            let rows = batch * n_rows / n_batches..(batch + 1) * n_rows / n_batches;
            let mut out = Vec::new();
            for scores in self.score_rows(samples, rows, &engine, need)?.chunks_exact(n_machines) {
                convert(scores, &mut out);
            }
            Ok(out)
        };

        let batches: Vec<Vec<T>> = if batching.one_at_a_time {
            engine.run(work, || (0..n_batches).map(|batch| convert_batch(batch, n_batches)).collect())?
        } else if threads::is_brief(work) {
            let n_threads = compute.threads.unwrap_or_else(threads::default_count);
            let for_threads = (BRIEF_BATCHES_PER_THREAD * n_threads).min(n_rows / FEWEST_BRIEF_BATCH_ROWS);
            let n_batches = n_batches.max(for_threads);
            threads::queue_briefly(n_threads, n_batches, |batch| convert_batch(batch, n_batches))?
        } else {
            engine.run(work, || threads::queue(n_batches, |batch| convert_batch(batch, n_batches)))?
        };
        Ok((batches.concat(), engine.usage()))
    }

    /// The finite scores of some of the samples, row by row. An error counts rows among all the samples.
    fn score_rows(
        &self,
        samples: &Samples<'_>,
        rows: Range<usize>,
        engine: &Engine,
        need: Need,
    ) -> Result<Vec<f64>> {
        let first_row = rows.start;
        let scorer = self.scorer()?;
        let scaled = self.scaled(samples.slice(rows));
        let scores = match scaled.and_then(|batch| scorer.scores(self.parts(), batch, engine, need)) {
            Err(Error::Overflow { row }) => return Err(Error::Overflow { row: first_row + row }),
            other => other?,
        };
        // A fold has no early exit, and so vectorises.
        if scores.iter().fold(true, |all_finite, score| all_finite & score.is_finite()) {
            return Ok(scores);
        }
        let n_finite = scores.iter().take_while(|score| score.is_finite()).count();
        Err(Error::Overflow { row: first_row + n_finite / self.machines().len() })
    }

    fn check_width(&self, samples: &Samples<'_>) -> Result<()> {
        let width = self.n_features();
        match self.kernel() {
            Kernel::Precomputed if self.takes_any_width() && samples.n_features() >= width => Ok(()),
            Kernel::Precomputed => {
                // An absent kernel value is not zero, as an absent feature is.
                let explicit = samples.view().with_implicit_width(false);
                explicit.check_width(width, "the precomputed kernel of the training rows")
            }
            _ if self.takes_any_width() => Ok(()),
            _ => samples.check_width(width, "the model"),
        }
    }
}
