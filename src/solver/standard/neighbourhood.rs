//! Working sets of samples that lie near one another.
//!
//! Among many free variables, the directions that converge slowly trade coefficient between close neighbours, whose
//! kernel columns nearly cancel. The worst violators are scattered, and so rarely hold all of such a direction. A
//! neighbourhood does, as a subdomain does in Schwarz's alternating method.

use super::active_variables::ActiveSet;
use super::variables::Variables;
use crate::shards::lowest_keys;
use crate::solver::status::Stop;

/// One member in so many is left for the worst violators from anywhere. They carry coefficient between neighbourhoods.
const MEMBERS_PER_DISTANT_VIOLATOR: usize = 16;
/// Neighbours are near if their mean squared distance is at most this share of all rows'. That holds for noise in up to
/// some 30 dimensions.
const NEAR_SHARE: f64 = 0.7;
/// Where samples have no near neighbours, it looks again only after so many rounds.
const ROUNDS_BETWEEN_TRIES: usize = 32;

#[derive(Default)]
pub struct Neighbourhoods {
    rounds_to_skip: usize,
}

impl Neighbourhoods {
    /// Most of a working set of this size: the variables nearest the worst violator, among those that could move.
    /// There are none while few variables are free, or where distances hardly differ, as in many dimensions.
    pub fn find(
        &mut self,
        variables: &mut Variables<'_>,
        active: &ActiveSet,
        last_working_set: &[u32],
        size: usize,
    ) -> Result<Option<Vec<u32>>, Stop> {
        let n_free = last_working_set.iter().filter(|&&at| variables.is_free(at)).count();
        let is_hard = 4 * n_free > last_working_set.len() && active.len() > size;
        if !is_hard || !variables.sums.matrix.falls_with_distance() {
            return Ok(None);
        }
        if self.rounds_to_skip > 0 {
            self.rounds_to_skip -= 1;
            return Ok(None);
        }
        let Some(unsettled) = active.unsettled() else { return Ok(None) };
        let n_wanted = size - size / MEMBERS_PER_DISTANT_VIOLATOR;
        if unsettled.positions.len() <= n_wanted {
            return Ok(None);
        }

        let row_at = |position: u32| variables.row(active.members[position as usize]);
        let rows: Vec<u32> = unsettled.positions.iter().map(|&position| row_at(position)).collect();
        let centre = row_at(unsettled.worst);
        let kernel_values = variables.sums.small_product(&rows, &[(centre, 1.0)])?;
        let distances: Vec<f64> = kernel_values.into_iter().map(rough_negative_log).collect();
        let mut nearest: Vec<usize> = lowest_keys(&distances, n_wanted, f64::INFINITY).collect();

        let mean_distance = distances.iter().sum::<f64>() / distances.len() as f64;
        let near_distance = nearest.iter().map(|&index| distances[index]).sum::<f64>() / n_wanted as f64;
        if near_distance > NEAR_SHARE * mean_distance {
            self.rounds_to_skip = ROUNDS_BETWEEN_TRIES;
            return Ok(None);
        }
        nearest.sort_unstable();
        let positions = nearest.into_iter().map(|index| unsettled.positions[index]);
        Ok(Some(active.with_fresh_gradients(variables, positions)))
    }
}

/// A number that grows with `-log(value)` and is nearly proportional to it, from the bits of a value up to 1.
fn rough_negative_log(value: f64) -> f64 {
    (1.0f64.to_bits() as i64 - value.to_bits() as i64) as f64
}
