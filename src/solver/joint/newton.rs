//! A Newton step among a block's free variables, which ends the crawl of pair steps at large C.

use crate::simd::Precision;
use crate::solver::bent::{self, Path};

/// A variable that is below its bound, in a sample that has several such.
#[derive(Clone, Copy)]
pub struct Free {
    pub member: usize,
    pub class: usize,
    pub slope: f64,
    /// How far it can rise.
    pub room: f64,
}

/// How far each variable should rise, and the cycles spent. They come member by member, and `kernel` is the
/// members' matrix. A member's last variable takes up what the others gain, so it is no unknown of its own.
pub fn step(
    free: &[Free],
    kernel: impl Fn(usize, usize) -> f64,
    precision: Precision,
) -> (Option<Vec<f64>>, f64) {
    // For each unknown its two variables, and for each variable the unknowns that raise it, with their sign.
    let (mut pairs, mut spans) = (Vec::new(), Vec::new());
    for own in free.chunk_by(|a, b| a.member == b.member) {
        let (first, last) = (pairs.len(), own.len() - 1);
        pairs.extend(own[..last].iter().map(|variable| [variable, &own[last]]));
        spans.extend((first..pairs.len()).map(|at| (at..at + 1, 1.0)).chain([(first..pairs.len(), -1.0)]));
    }
    let curvature = |row: usize, column: usize| {
        let ([a, b], [c, d]) = (pairs[row], pairs[column]);
        let meet = |one: &Free, other: &Free| f64::from(one.class == other.class);
        kernel(a.member, c.member) * (meet(a, c) - meet(a, d) - meet(b, c) + meet(b, d))
    };
    let (size, descent) = (pairs.len(), pairs.iter().map(|[own, last]| last.slope - own.slope));
    let (path, mut spent) = Path::new(descent.clone().collect(), curvature, precision);
    let Some(mut path) = path else { return (None, spent) };
    let rise = |at: usize, unknowns: &[f64]| spans[at].1 * unknowns[spans[at].0.clone()].iter().sum::<f64>();

    let (mut moves, mut moving): (_, Vec<usize>) = (vec![0.0; size], (0..free.len()).collect());
    while spent < bent::budget(size) {
        spent += path.turn_cost();
        let reaches = moving.iter().filter(|&&at| rise(at, &path.direction) > 0.0);
        let reaches =
            reaches.map(|&at| ((free[at].room - rise(at, &moves)).max(0.0) / rise(at, &path.direction), at));
        let blocked = reaches.filter(|(reach, _)| *reach < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
        let reach = blocked.map_or(1.0, |(reach, _)| reach);
        moves.iter_mut().zip(&path.direction).for_each(|(total, component)| *total += reach * component);
        let Some((_, blocked)) = blocked else { break };
        moving.retain(|&at| at != blocked);
        path.turn(reach, (0..size).map(|at| f64::from(spans[blocked].0.contains(&at))).collect());
    }
    let gain = descent.enumerate().map(|(row, descent)| {
        moves[row]
            * (descent - (0..size).map(|column| curvature(row, column) * moves[column]).sum::<f64>() / 2.0)
    });
    let settled =
        |at: usize| if moving.binary_search(&at).is_ok() { rise(at, &moves) } else { f64::INFINITY };
    (
        (gain.sum::<f64>() > 0.0).then(|| (0..free.len()).map(|at| settled(at).min(free[at].room)).collect()),
        spent,
    )
}
