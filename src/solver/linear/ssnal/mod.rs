//! The semismooth Newton augmented Lagrangian method (SSNAL), for tall data. See Niu and others, "A sparse semismooth
//! Newton based augmented Lagrangian method for large-scale support vector machines", 2019.
//!
//! The outer loop is the proximal point method on the dual QP: it minimises the objective plus `|β - centre|² / 2σ`,
//! moves the centre to the minimiser, and raises `σ`. The dual of each such subproblem is the primal's augmented
//! Lagrangian. That is smooth, and its unknowns are only `w` and the thresholds, so Newton's method solves it:
//!
//! ```text
//! rᵢ = w·xᵢ + linearᵢ - threshold       the reduced gradient
//! βᵢ = clamp(centreᵢ - σ rᵢ)
//! gradient in w:  w - Xᵀβ
//! Hessian in w:   I + σ Σ xᵢxᵢᵀ over the free βᵢ
//! ```
//!
//! A variable crosses its range as `rᵢ` crosses the *smoothing width*, `range / σ`. Wide widths are solved on a
//! subsample of the rows, and narrow ones on the rows near the margin, so only a few passes are over all of them.
//! Crammer and Singer's problem takes every pass over all its rows.

mod crammer_singer;
mod lagrangian;
mod newton;
mod outer_loop;
mod standard;

pub use outer_loop::{initialise, initialise_crammer_singer};
