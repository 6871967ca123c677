//! Divides a model's machines into the jobs that threads take.

use std::cmp::Reverse;

use super::subproblems::Subproblems;
use crate::tuning::solver::{LEAST_SMALL_CLASSES, MOST_ROWS_IN_SMALL_CLASS, ROWS_PER_SIDE};

pub(super) enum Job {
    Machine(usize),
    /// Each pair of a class of one side with a later class of the other. The sides are positions in
    /// [`Schedule::sides`].
    Pairs(usize, usize),
}

pub(super) struct Schedule {
    /// The largest come first.
    pub jobs: Vec<Job>,
    /// The small classes, ascending, in groups.
    pub sides: Vec<Vec<usize>>,
}

impl Schedule {
    /// `first_copies` has, for each row, the first row equal to it. Without it, each machine is a job.
    pub fn new(subproblems: &Subproblems, first_copies: Option<&[u32]>) -> Self {
        let is_small = small_classes(subproblems, first_copies);
        let is_alone = |&machine: &usize| {
            subproblems.pair(machine).is_none_or(|(first, second)| !is_small[first] || !is_small[second])
        };
        let mut machines: Vec<usize> = (0..subproblems.n_machines()).filter(is_alone).collect();
        machines.sort_by_cached_key(|&machine| Reverse(subproblems.n_examples(machine)));

        let mut sides: Vec<Vec<usize>> = Vec::new();
        let mut n_rows_in_side = 0;
        for class in (0..is_small.len()).filter(|&class| is_small[class]) {
            match sides.last_mut() {
                Some(side) if n_rows_in_side < ROWS_PER_SIDE => side.push(class),
                _ => {
                    sides.push(vec![class]);
                    n_rows_in_side = 0;
                }
            }
            n_rows_in_side += subproblems.targets.rows_by_class[class].len();
        }
        let pairs =
            (0..sides.len()).flat_map(|second| (0..=second).map(move |first| Job::Pairs(first, second)));
        Self { jobs: machines.into_iter().map(Job::Machine).chain(pairs).collect(), sides }
    }
}

/// For each class, whether it is small, and shares no sample with another. Unless there are many such, none is.
fn small_classes(subproblems: &Subproblems, first_copies: Option<&[u32]>) -> Vec<bool> {
    let targets = &subproblems.targets;
    let n_classes = targets.rows_by_class.len();
    let Some(first_copies) = first_copies.filter(|_| subproblems.pair(0).is_some()) else {
        return vec![false; n_classes];
    };
    let is_own =
        |&row: &u32| targets.values[first_copies[row as usize] as usize] == targets.values[row as usize];
    let is_small =
        |rows: &Vec<u32>| (1..=MOST_ROWS_IN_SMALL_CLASS).contains(&rows.len()) && rows.iter().all(is_own);
    let small: Vec<bool> = targets.rows_by_class.iter().map(is_small).collect();
    if small.iter().filter(|&&is_small| is_small).count() < LEAST_SMALL_CLASSES {
        vec![false; n_classes]
    } else {
        small
    }
}
