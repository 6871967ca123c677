//! Tells whether a file counts its features from 0, as scikit-learn writes them, or from 1.

use std::collections::HashSet;

use super::lines::Lines;
use crate::data::{Csr, Samples, Schema};
use crate::io::fault::Fault;
use crate::io::options::{Reader, Reference};

pub struct IndexBase {
    pub zero_based: bool,
    /// Says why the base was assumed, where the indices leave a doubt.
    pub warning: Option<String>,
}

impl IndexBase {
    fn certain(zero_based: bool) -> Self {
        Self { zero_based, warning: None }
    }

    fn assumed(zero_based: bool, evidence: &str) -> Self {
        let base = u8::from(!zero_based);
        let warning = format!(
            "{evidence}, so it is read as counting features from {base}; state its base with `Reader::zero_based`"
        );
        Self { zero_based, warning: Some(warning) }
    }
}

/// Follows the table in `docs/formats.md`, which has a row for each base that the reference may have.
pub fn find(reader: &Reader<'_>, lines: &Lines) -> Result<IndexBase, Fault> {
    let Some(reference) = reader.reference else {
        if let (Some(line), Some(false)) = (lines.zero_line, reader.zero_based) {
            return Err(Fault::at(
                line,
                "there is an index 0, but `Reader::zero_based` says that features count from 1",
            ));
        }
        return Ok(IndexBase::certain(reader.zero_based.unwrap_or(lines.zero_line.is_some())));
    };
    if let Some(zero_based) = reader.zero_based {
        return Ok(IndexBase::certain(zero_based));
    }
    match reference.schema {
        Some(Schema::Libsvm { zero_based: false, .. }) => for_one_based(reference, lines),
        Some(Schema::Libsvm { zero_based: true, .. }) => Ok(for_zero_based(reference, lines)),
        _ => Ok(for_unknown_base(reference, lines)),
    }
}

fn for_one_based(reference: Reference<'_>, lines: &Lines) -> Result<IndexBase, Fault> {
    let Some(zero_line) = lines.zero_line else { return Ok(IndexBase::certain(false)) };
    // To LIBSVM an index is a feature's name, and its models do not know their width.
    if reference.is_libsvm_model {
        let evidence = "the file has an index 0, but none of the model's support vectors has";
        return Ok(IndexBase::assumed(false, evidence));
    }
    let last = lines.last_index();
    let n_features = reference.n_features;
    if last + 1 == n_features {
        let evidence = format!(
            "the file's indices run from 0 to {last}, where the training file's ran from 1 to {n_features}"
        );
        return Ok(IndexBase::assumed(true, &evidence));
    }
    Err(Fault::at(
        zero_line,
        "there is an index 0, but the model's training file counted features from 1; say with \
         `Reader::zero_based` whether this file counts from 0, or from 1 as that one did",
    ))
}

fn for_zero_based(reference: Reference<'_>, lines: &Lines) -> IndexBase {
    if lines.zero_line.is_some() {
        return IndexBase::certain(true);
    }
    let last = lines.last_index();
    if last == reference.n_features && !reference.is_libsvm_model {
        let evidence = format!(
            "the file has no index 0 and ends at {last}, where the training file ran from 0 to {}",
            last - 1
        );
        return IndexBase::assumed(false, &evidence);
    }
    IndexBase::assumed(true, "the file has no index 0, but the training file had one")
}

fn for_unknown_base(reference: Reference<'_>, lines: &Lines) -> IndexBase {
    let n_features = reference.n_features;
    if lines.zero_line.is_some() {
        return IndexBase::certain(true);
    }
    if lines.last_index() >= n_features {
        return IndexBase::certain(false);
    }
    let [unseen_from_zero, unseen_from_one] = count_unseen(&lines.rows, reference.samples);
    if is_far_fewer(unseen_from_one, unseen_from_zero) {
        return IndexBase::certain(false);
    }
    if is_far_fewer(unseen_from_zero, unseen_from_one) {
        let evidence =
            "the file has no index 0, but its values fit the model's features only if it could have";
        return IndexBase::assumed(true, evidence);
    }
    let evidence =
        format!("the file has neither an index 0 nor an index {n_features}, and the model keeps no base");
    IndexBase::assumed(false, &evidence)
}

/// The values that fall on features which are zero in all the `known` samples, if indices start at 0 and if at 1.
fn count_unseen(rows: &Csr, known: &Samples<'_>) -> [usize; 2] {
    let mut seen = HashSet::new();
    for row in 0..known.n_rows() {
        known.row(row).for_each(|feature, _| _ = seen.insert(feature as u32));
    }
    [0, 1].map(|base| rows.features.iter().filter(|&&index| !seen.contains(&(index - base))).count())
}

/// Sparse test data have some unseen features under either base, so a small difference proves nothing.
fn is_far_fewer(count: usize, other: usize) -> bool {
    2 * count + 5 < other
}

/// Turns indices into features, and returns the rows and their width. In a file that counts from 1, index 0
/// becomes a feature past all others, which a model of `n_features` never saw.
pub fn to_features(lines: Lines, zero_based: bool, n_features: usize) -> (Csr, usize) {
    if zero_based {
        return (lines.rows, lines.end);
    }
    let width = lines.last_index();
    let mut rows = lines.rows;
    let unseen = width.max(n_features);
    for span in rows.starts.windows(2) {
        let features = &mut rows.features[span[0]..span[1]];
        if features.first() == Some(&0) {
            features[0] = unseen as u32 + 1;
            features.rotate_left(1);
            rows.values[span[0]..span[1]].rotate_left(1);
        }
        features.iter_mut().for_each(|feature| *feature -= 1);
    }
    (rows, if lines.zero_line.is_some() { unseen + 1 } else { width })
}
