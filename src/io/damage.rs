//! What is said of a model file whose contents contradict each other.

use crate::model::Mismatch;

/// Checks that the named parts of a file agree.
pub(super) fn require_consistent(holds: bool, parts: &'static str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(describe(Mismatch(parts))) }
}

pub(super) fn describe(Mismatch(parts): Mismatch) -> String {
    format!("the model file is damaged: its {parts} do not fit together")
}

/// The sum of sizes that a file gives. Damaged ones may overflow, and then match no length.
pub(super) fn total_size(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(0, usize::saturating_add)
}
