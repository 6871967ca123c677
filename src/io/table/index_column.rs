//! Notices row numbers in front of a table whose columns are matched by position.
//!
//! With an index and no target, such a table has as many columns as one with a target and no index.

use std::collections::HashSet;

use super::cells::Cells;
use crate::data::{Label, Targets};
use crate::io::fault::Fault;

/// Among this many rows, a real feature of whole numbers would hardly ever avoid a repeat.
const ROWS_WITHOUT_REPEAT: usize = 10;
/// Fewer rows could count up by chance.
const ROWS_COUNTING_UP: usize = 3;

/// Returns a warning if the first column may be row numbers, and an error if it surely is. The column `target` was
/// read as `targets`, and the model has these `classes`.
pub fn check(
    cells: &Cells,
    target: usize,
    targets: &Targets,
    classes: &[Label],
) -> Result<Option<String>, Fault> {
    let mut seen = HashSet::new();
    let is_new_index =
        |number: &f64| *number >= 0.0 && number.fract() == 0.0 && seen.insert(number.to_bits());
    let numbers: Vec<f64> = cells.column(0).map_while(|cell| cell.number).take_while(is_new_index).collect();
    if numbers.len() < cells.n_rows() {
        return Ok(None);
    }
    let counts_up = numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    let is_long_count = counts_up && numbers.len() >= ROWS_COUNTING_UP;
    let are_classes = targets.to_labels().is_ok_and(|labels| {
        2 * labels.iter().filter(|label| classes.binary_search(label).is_ok()).count() > numbers.len()
    });
    let is_no_target = !classes.is_empty() && !are_classes;
    let message = format!(
        "{} looks like row numbers, but is matched with the model's first feature, and {} with its target; remove \
         the row numbers, or if they are a feature, set `Reader::target` to {}",
        cells.title(0),
        cells.title(target),
        target + 1
    );
    if is_no_target && is_long_count {
        return Err(Fault::new(message));
    }
    let is_count_from_start = counts_up && numbers[0] <= 1.0;
    let is_doubtful =
        is_no_target || is_long_count || is_count_from_start || numbers.len() >= ROWS_WITHOUT_REPEAT;
    Ok(is_doubtful.then_some(message))
}
