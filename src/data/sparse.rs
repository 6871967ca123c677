//! Compressed sparse rows, and the renumbering that keeps memory in step with the non-zeros.

use serde::{Deserialize, Serialize};

use super::row::Row;

/// Compressed sparse rows: row `i` is `starts[i]..starts[i + 1]` of `features` and `values`. Each row's features
/// ascend, and no value is zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Csr {
    pub starts: Vec<usize>,
    pub features: Vec<u32>,
    pub values: Vec<f64>,
}

impl Csr {
    pub fn with_capacity(rows: usize, non_zeros: usize) -> Self {
        let mut starts = Vec::with_capacity(rows + 1);
        starts.push(0);
        Self { starts, features: Vec::with_capacity(non_zeros), values: Vec::with_capacity(non_zeros) }
    }

    pub fn n_rows(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn entries(&self, row: usize) -> (&[u32], &[f64]) {
        let span = self.starts[row]..self.starts[row + 1];
        (&self.features[span.clone()], &self.values[span])
    }

    #[inline(always)]
    pub fn push(&mut self, feature: usize, value: f64) {
        if value != 0.0 {
            self.features.push(feature as u32);
            self.values.push(value);
        }
    }

    #[inline(always)]
    pub fn end_row(&mut self) {
        self.starts.push(self.features.len());
    }

    /// Whether every value is 1, and a byte can count those of a row.
    pub fn is_binary(&self) -> bool {
        let is_short = |span: &[usize]| span[1] - span[0] <= usize::from(u8::MAX);
        self.values.iter().all(|&value| value == 1.0) && self.starts.windows(2).all(is_short)
    }

    pub fn push_row(&mut self, row: Row<'_>) {
        row.for_each(|feature, value| self.push(feature, value));
        self.end_row();
    }

    pub fn append(&mut self, other: &Self) {
        let offset = self.features.len();
        self.starts.extend(other.starts[1..].iter().map(|start| start + offset));
        self.features.extend(&other.features);
        self.values.extend(&other.values);
    }
}

/// Numbers the features that matter from zero, so that a table over them is no larger than the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum FeatureIndex {
    /// The first so many features, as they are.
    All(usize),
    /// These features, ascending.
    Only(Vec<u32>),
}

impl FeatureIndex {
    /// The features that any of these has. They must index samples of one width.
    pub fn union<'a>(indices: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all_features = Vec::new();
        for index in indices {
            match index {
                Self::All(_) => return index.clone(),
                Self::Only(features) => all_features.extend(features),
            }
        }
        all_features.sort_unstable();
        all_features.dedup();
        Self::Only(all_features)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::All(len) => *len,
            Self::Only(features) => features.len(),
        }
    }

    #[inline(always)]
    pub fn position(&self, feature: usize) -> Option<usize> {
        match self {
            Self::All(len) => (feature < *len).then_some(feature),
            Self::Only(features) => features.binary_search(&(feature as u32)).ok(),
        }
    }

    pub fn feature(&self, position: usize) -> usize {
        match self {
            Self::All(_) => position,
            Self::Only(features) => features[position] as usize,
        }
    }
}

/// Visits a row's non-zeros and the `always` features, zero or not, in ascending order.
#[inline(always)]
pub(crate) fn for_each_with(row: Row<'_>, always: &[u32], mut visit: impl FnMut(usize, f64)) {
    let mut always = always.iter().map(|&feature| feature as usize).peekable();
    row.for_each(
        #[inline(always)]
        |feature, value| {
            while let Some(absent) = always.next_if(|&next| next < feature) {
                visit(absent, 0.0);
            }
            always.next_if_eq(&feature);
            visit(feature, value);
        },
    );
    always.for_each(|absent| visit(absent, 0.0));
}
