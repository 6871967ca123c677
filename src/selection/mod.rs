//! Cross-validation and grid search.

mod cross_validation;
mod grid;
mod metric;
mod search;

pub use cross_validation::{cross_val_predict, cross_val_predict_with, cross_validate};
pub use grid::Grid;
pub use metric::Metric;
pub use search::{Outcome, Search, Trial};
