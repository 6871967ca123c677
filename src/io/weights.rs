//! Files of sample weights.

use std::path::Path;

use super::fault::quoted;
use super::{memory, source};
use crate::error::{Error, Result};

/// Reads a file of sample weights, with one number on each line.
pub fn read_weights(path: impl AsRef<Path>) -> Result<Vec<f64>> {
    let path = path.as_ref();
    let bytes = source::unzip(path, source::open(path)?)?;
    let mut weights = Vec::new();
    source::for_each_batch(path, source::text(bytes), |pieces| {
        let lines = pieces.iter().flat_map(|piece| piece.lines());
        for (line_number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
            weights.push(parse(line).map_err(|cause| Error::format(path, Some(line_number), cause))?);
        }
        memory::check(size_of_val(&weights[..])).map_err(|cause| Error::format(path, None, cause))
    })?;
    Ok(weights)
}

fn parse(line: &str) -> Result<f64, String> {
    match line.trim().parse() {
        Ok(weight) if (0.0..f64::INFINITY).contains(&weight) => Ok(weight),
        _ => {
            Err(format!("{} is no weight: write one finite number, not negative, on each line", quoted(line)))
        }
    }
}
