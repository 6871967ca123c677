//! The dual QP as plain data.

use crate::shards::Sets;

/// Minimise `½ Σᵢⱼ βᵢ βⱼ K(sampleᵢ, sampleⱼ) + Σᵢ linearᵢ βᵢ`, with each `β` within its bounds and the
/// sum of each group fixed.
///
/// This is LIBSVM's general form (Chang and Lin, 2011, section 4.1) with `βᵢ = yᵢ αᵢ`. A label's sign is part of its
/// variable, so the quadratic term is the bare kernel.
#[derive(Clone, Debug)]
pub struct Problem {
    pub variables: Vec<Variable>,
    /// What the variables of each group must add up to. Only the nu formulations use the second group.
    pub group_sums: [f64; 2],
    pub unit: Unit,
    /// Whether the variables come in pairs, as in regression. The first of a pair is never negative, the second is
    /// never positive, and the model holds only their sum.
    pub is_paired: bool,
    /// Whether the model holds each coefficient times a factor, which rounds it once more.
    pub is_rescaled: bool,
}

/// One unknown of the QP. Its bounds satisfy `lower ≤ 0 ≤ upper`. With both at zero it takes no part in the
/// problem, but its kernel sum is still computed, which scores a held-out row.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub sample: u32,
    /// 0 or 1.
    pub group: u8,
    pub linear: f64,
    pub lower: f64,
    pub upper: f64,
}

/// The size that a user's score of 1 has in this problem. The tolerance is `tol × min(unit, 1)`.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Fixed(f64),
    /// Half the distance between the two groups' thresholds, as in nu-SVC.
    Margin,
}

impl Problem {
    pub fn has_infinite_bounds(&self) -> bool {
        self.variables.iter().any(|variable| variable.upper.is_infinite())
    }

    /// Whether the groups' sums only state an upper limit on `Σ|coefficient|`, as in nu-SVR.
    pub fn limits_its_pairs(&self) -> bool {
        self.is_paired && self.group_sums[0] != 0.0
    }
}

/// The multi-class problem of Crammer and Singer (2001), with a variable `βᵢᵐ` for each row and class:
///
/// ```text
/// minimise ½ Σₘ βᵐᵀ K βᵐ - Σᵢ βᵢ^yᵢ    with  Σₘ βᵢᵐ = 0,  βᵢ^yᵢ ≤ boundᵢ,  and βᵢᵐ ≤ 0 for the other classes
/// ```
///
/// So each row is a group with a KKT gap of its own. Each vector has an entry for each row.
pub struct CrammerSingerProblem {
    /// These are distinct, and ascend.
    pub samples: Vec<u32>,
    /// `y`
    pub classes: Vec<usize>,
    pub bounds: Vec<f64>,
    pub n_classes: usize,
}

impl CrammerSingerProblem {
    #[inline(always)]
    pub fn upper(&self, row: usize, class: usize) -> f64 {
        self.sample_bounds(row).upper(class)
    }

    #[inline(always)]
    pub fn sample_bounds(&self, row: usize) -> SampleBounds {
        SampleBounds { own_class: self.classes[row], own_upper: self.bounds[row] }
    }
}

/// The bounds of a sample's variables in Crammer and Singer's problem.
#[derive(Clone, Copy)]
pub struct SampleBounds {
    pub own_class: usize,
    /// The sample's weight times `C`.
    pub own_upper: f64,
}

impl SampleBounds {
    #[inline(always)]
    pub fn upper(self, class: usize) -> f64 {
        if class == self.own_class { self.own_upper } else { 0.0 }
    }
}

impl Variable {
    #[inline(always)]
    pub fn sets(&self, beta: f64) -> Sets {
        Sets::of(beta, self.lower, self.upper)
    }

    pub fn is_free(&self, beta: f64) -> bool {
        self.lower < beta && beta < self.upper
    }

    /// `beta + change`, which is exactly a bound if the change takes up all the room in its direction.
    pub fn moved(&self, beta: f64, change: f64) -> f64 {
        if change >= self.upper - beta {
            self.upper
        } else if change <= self.lower - beta {
            self.lower
        } else {
            (beta + change).clamp(self.lower, self.upper)
        }
    }

    /// `beta`, or the nearer bound if `beta` is past it or within `slack` of it.
    pub fn snap(&self, beta: f64, slack: f64) -> f64 {
        let room_down = beta - self.lower;
        let room_up = self.upper - beta;
        if room_down.min(room_up) <= slack {
            if room_down < room_up { self.lower } else { self.upper }
        } else {
            beta
        }
    }
}
