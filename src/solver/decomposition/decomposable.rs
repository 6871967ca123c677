//! What the decomposition loop needs from a QP.

use crate::solver::certificate::{Certificate, Verdict};
use crate::solver::kernel_sums::{KernelSums, Term};
use crate::solver::status::Stop;

/// A QP and the present values of its variables.
///
/// The loop selects and shrinks *members*. In the standard QP a member is a variable. In Crammer and Singer's it is
/// a sample, with its variable for each class.
///
/// Between rounds, shards may hold the kernel sums. Those in [`Self::sums`] are then complete only after
/// [`Self::collect`].
pub trait Decomposable<'a> {
    fn sums(&mut self) -> &mut KernelSums<'a>;

    /// Computes the kernel sums that the start lacks, and makes it feasible. Returns the steps that it took, if it
    /// also had a quicker way than rounds to bring the point near the optimum.
    fn prepare(&mut self) -> Result<u64, Stop>;

    /// The objective. No row may be shrunk.
    fn objective(&self) -> f64;

    fn n_active(&self) -> usize;

    /// Scans the active members' gradients, for the steps that follow. If rounds overlap, those are the gradients
    /// before the last round. `objective` and `iterations` are those of the solve so far.
    fn assess(&mut self, objective: f64, iterations: u64, next: NextRound) -> Result<Assessment, Stop>;

    /// About how many members [`Self::shrink`] would remove.
    fn n_shrinkable(&self) -> usize;

    /// Makes the members that press firmly on their bounds inactive. Returns the rows of the others, ascending.
    fn shrink(&mut self) -> Result<Vec<u32>, Stop>;

    /// Makes every member active. The sums must have been collected.
    fn unshrink(&mut self);

    /// Chooses a working set of up to `size` active members, ascending.
    fn select(&mut self, size: usize) -> Result<Vec<u32>, Stop>;

    /// Minimises over the working set with the other members fixed.
    fn solve_block(&mut self, working_set: &[u32], limits: BlockLimits) -> Result<BlockOutcome, Stop>;

    /// Passes a block's changes on to the active rows' kernel sums.
    fn update_gradient(
        &mut self,
        working_set: &[u32],
        changes: &[Vec<Term>],
        next: NextRound,
    ) -> Result<(), Stop>;

    /// Brings every active row's kernel sums up to date.
    fn collect(&mut self) -> Result<(), Stop> {
        Ok(())
    }

    /// Has the certificate judge the variables as the model will hold them. No row may be shrunk.
    fn certify(&mut self, certificate: &mut Certificate) -> Result<Verdict, Stop>;

    /// Whether to stall as soon as the certificate rejects the point, because the caller has a better way to go on.
    fn should_hand_over(&self) -> bool {
        false
    }
}

/// What a scan must prepare for.
#[derive(Clone, Copy)]
pub struct NextRound {
    /// That of its working set.
    pub size: usize,
    /// Whether its block may be solved while the last round's update is still under way.
    pub may_overlap: bool,
}

/// How far the active members are from optimal.
#[derive(Clone, Copy)]
pub struct Assessment {
    pub gap: f64,
    /// `tol` in the problem's unit.
    pub tolerance: f64,
    /// The typical rounding error of a gradient, in roundoffs.
    pub noise: f64,
}

/// A block's solver stops at whichever of these comes first.
#[derive(Clone, Copy)]
pub struct BlockLimits {
    pub gap: f64,
    pub steps: u64,
}

pub struct BlockOutcome {
    /// For each output, the rows whose coefficients changed, and by how much.
    pub changes: Vec<Vec<Term>>,
    /// How far the objective fell.
    pub decrease: f64,
    pub steps: u64,
    /// Whether it stopped short of its gap.
    pub ran_out_of_steps: bool,
    /// The members that moved.
    pub n_moved: usize,
    /// The free members at the end, if any Newton step was needed, and otherwise zero.
    pub n_newton_members: usize,
}
