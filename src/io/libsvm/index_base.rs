//! Tells whether a file counts its features from 0, as scikit-learn writes them, or from 1.

use std::collections::HashSet;
use std::path::Path;

use super::Lines;
use crate::data::{Csr, Samples, Schema};
use crate::error::{Error, Result};
use crate::io::Reader;

/// Where the indices leave a doubt, `warnings` hears of it.
pub fn is_zero_based(
    reader: &Reader<'_>,
    path: &Path,
    lines: &Lines,
    warnings: &mut Vec<String>,
) -> Result<bool> {
    let has_zero = lines.zero_line.is_some();
    let Some(earlier) = reader.earlier else {
        if has_zero && reader.zero_based == Some(false) {
            return Err(Error::format(path, lines.zero_line, "there is an index 0, but --index-base is 1"));
        }
        return Ok(reader.zero_based.unwrap_or(has_zero));
    };
    if let Some(zero_based) = reader.zero_based {
        return Ok(zero_based);
    }
    let trained_from_zero = match earlier.schema {
        Some(Schema::Libsvm { zero_based, .. }) => Some(*zero_based),
        _ => None,
    };
    let n_features = earlier.n_features;
    let last = lines.end.saturating_sub(1);
    let mut assume = |zero_based: bool, evidence: &str| {
        let base = u8::from(!zero_based);
        warnings.push(format!(
            "{evidence}, so it is read as counting features from {base}; say which with --index-base 0 or --index-base 1"
        ));
        Ok(zero_based)
    };
    match (trained_from_zero, has_zero) {
        (Some(false), false) => Ok(false),
        (Some(true) | None, true) => Ok(true),
        // To LIBSVM an index is a feature's name, and its models do not know their width.
        (Some(false), true) if earlier.is_libsvm_model => {
            assume(false, "the file has an index 0, but none of the model's support vectors has")
        }
        (Some(false), true) if last + 1 == n_features => assume(
            true,
            &format!(
                "the file's indices run from 0 to {last}, where the training file's ran from 1 to {n_features}"
            ),
        ),
        (Some(false), true) => Err(Error::format(
            path,
            lines.zero_line,
            "there is an index 0, but the model's training file counted features from 1; give --index-base 0 if \
             this file counts from 0, or --index-base 1 if both count alike",
        )),
        (Some(true), false) if last == n_features && !earlier.is_libsvm_model => assume(
            false,
            &format!(
                "the file has no index 0 and ends at {last}, where the training file ran from 0 to {}",
                last - 1
            ),
        ),
        (Some(true), false) => assume(true, "the file has no index 0, but the training file had one"),
        (None, false) if last >= n_features => Ok(false),
        (None, false) => {
            let [from_zero, from_one] = count_unseen(&lines.rows, earlier.samples);
            if is_far_fewer(from_one, from_zero) {
                Ok(false)
            } else if is_far_fewer(from_zero, from_one) {
                assume(
                    true,
                    "the file has no index 0, but its values fit the model's features only if it could have",
                )
            } else {
                assume(
                    false,
                    &format!(
                        "the file has neither an index 0 nor an index {n_features}, and the model keeps no base"
                    ),
                )
            }
        }
    }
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
    let mut rows = lines.rows;
    if zero_based {
        return (rows, lines.end);
    }
    let width = lines.end.saturating_sub(1);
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
