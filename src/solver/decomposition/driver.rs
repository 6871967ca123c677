//! The decomposition loop. A *round* solves the QP of a working set, and then updates the active rows' gradients
//! with one product. Rounds are in float32 until the certificate has first been asked, and then in float64.

use super::decomposable::{Assessment, BlockOutcome, Decomposable, NextRound};
use super::refinement::Refinement;
use super::schedule::BlockSchedule;
use super::shrunk_rows::ShrunkRows;
use super::stall::StallDetector;
use crate::numeric::simd::Precision;
use crate::solver::certificate::Certificate;
use crate::solver::monitor::Limits;
use crate::solver::solution::SolverStats;
use crate::solver::status::{Failure, Status, Stop};

pub struct Ending {
    pub status: Status,
    /// The certificate's KKT gap. There is none after a time limit, when some kernel sums are out of date.
    pub kkt_gap: Option<f64>,
    pub stats: SolverStats,
}

/// Takes `qp` to its optimum, or to a limit. `iterations` were spent on its start.
pub fn solve<'a>(
    qp: &mut impl Decomposable<'a>,
    iterations: u64,
    limits: Limits<'a>,
) -> Result<Ending, Failure> {
    let mut driver = Driver {
        qp,
        limits,
        schedule: BlockSchedule::new(),
        stall: StallDetector::new(),
        shrunk: ShrunkRows::default(),
        certificate: Certificate::new(limits.tol),
        refinement: Refinement::new(),
        objective: 0.0,
        stats: SolverStats { iterations, ..SolverStats::default() },
    };
    let mut outcome = driver.iterate();
    if matches!(outcome, Err(Stop::TimeLimit)) {
        // The thresholds come from the gradients, which the shards may still hold.
        outcome = driver.qp.collect().and(outcome);
    }
    let stats = SolverStats {
        found_bound_broken: driver.certificate.found_bound_broken,
        serial_seconds: driver.qp.sums().timeline.serial_seconds(),
        ..driver.stats
    };
    match outcome {
        Ok((status, kkt_gap)) => Ok(Ending { status, kkt_gap: Some(kkt_gap), stats }),
        Err(Stop::TimeLimit) => Ok(Ending { status: Status::TimeLimit, kkt_gap: None, stats }),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

struct Driver<'a, 'q, Q> {
    qp: &'q mut Q,
    limits: Limits<'a>,
    schedule: BlockSchedule,
    stall: StallDetector,
    shrunk: ShrunkRows,
    certificate: Certificate,
    refinement: Refinement,
    /// The objective follows each round's decrease, so it is right even while rows are shrunk.
    objective: f64,
    stats: SolverStats,
}

impl<'a, Q: Decomposable<'a>> Driver<'a, '_, Q> {
    /// Returns the status and the certified KKT gap.
    fn iterate(&mut self) -> Result<(Status, f64), Stop> {
        let first_steps = self.qp.prepare()?;
        self.stats.iterations += first_steps;
        self.stats.rounds += u64::from(first_steps > 0);
        self.objective = self.qp.objective();
        loop {
            let assessment = self.assess()?;
            let goal = self.refinement.goal(&assessment, self.qp.sums().precision);
            let is_finished =
                assessment.gap <= goal || self.steps_left() == 0 || self.is_stalled(&assessment);

            if self.shrunk.should_return(assessment.gap, is_finished) {
                self.unshrink()?;
            } else if !is_finished {
                self.shrink(assessment.gap)?;
                let working_set = self.select()?;
                let outcome = self.solve_block(&working_set, assessment.gap, goal)?;
                self.update_gradient(&working_set, &outcome)?;
            } else if let Some(ending) = self.certify(&assessment)? {
                return Ok(ending);
            }
        }
    }

    fn assess(&mut self) -> Result<Assessment, Stop> {
        self.qp.sums().check_time()?;
        let assessment = self.qp.assess(self.objective, self.stats.iterations, self.next_round())?;
        self.qp.sums().last_gap = assessment.gap;
        Ok(assessment)
    }

    fn shrink(&mut self, gap: f64) -> Result<(), Stop> {
        let n_active = self.qp.n_active();
        let n_shrinkable = self.qp.n_shrinkable();
        if self.shrunk.is_worth_shrinking(self.qp.sums(), n_active, n_shrinkable) {
            let staying_rows = self.qp.shrink()?;
            self.shrunk.keep_only(staying_rows, self.qp.sums(), gap);
            // The selection needs a scan of the members that stay.
            self.assess()?;
        }
        Ok(())
    }

    fn unshrink(&mut self) -> Result<(), Stop> {
        self.stall.allow_one_more_round();
        self.qp.collect()?;
        self.qp.unshrink();
        std::mem::take(&mut self.shrunk).bring_back(self.qp.sums())
    }

    fn select(&mut self) -> Result<Vec<u32>, Stop> {
        self.qp.sums().announce_active_rows();
        self.qp.select(self.next_round().size)
    }

    /// `gap` is the present KKT gap, and `goal` the one at which rounds will end.
    fn solve_block(&mut self, working_set: &[u32], gap: f64, goal: f64) -> Result<BlockOutcome, Stop> {
        let n_active = self.qp.n_active();
        let mut limits = self.schedule.block_limits(working_set.len(), n_active, gap, goal);
        limits.steps = limits.steps.min(self.steps_left());
        let outcome = self.qp.solve_block(working_set, limits)?;

        self.stats.iterations += outcome.steps;
        self.stats.rounds += 1;
        self.objective -= outcome.decrease;
        self.stall.record_round(gap, outcome.decrease / self.objective.abs(), outcome.ran_out_of_steps);
        if self.stall.detect_slowdown(gap, self.schedule.rounds_to_halve_gap(n_active)) {
            self.schedule.escalate();
        }
        self.schedule.adapt(self.qp.sums(), &outcome);
        self.limits.monitor.report(outcome.steps, gap)?;
        Ok(outcome)
    }

    fn update_gradient(&mut self, working_set: &[u32], outcome: &BlockOutcome) -> Result<(), Stop> {
        self.shrunk.record_update(outcome.changes.iter().map(Vec::len).sum());
        self.qp.update_gradient(working_set, &outcome.changes, self.next_round())?;
        self.qp.sums().has_usable_point = true;
        Ok(())
    }

    /// Returns the status and the KKT gap, unless rounds should go on from the certificate's fresh gradients.
    fn certify(&mut self, assessment: &Assessment) -> Result<Option<(Status, f64)>, Stop> {
        let has_stalled_in_float64 =
            self.is_stalled(assessment) && self.qp.sums().precision == Precision::Double;
        self.qp.collect()?;
        self.qp.sums().precision = Precision::Double;
        let verdict = self.qp.certify(&mut self.certificate)?;

        let status = if verdict.is_optimal() {
            Status::Converged
        } else if self.steps_left() == 0 {
            Status::IterationLimit
        } else if self.refinement.is_exhausted(&verdict, assessment, has_stalled_in_float64)
            || self.qp.should_hand_over()
        {
            Status::Stalled
        } else {
            self.stall.restart();
            self.objective = self.qp.objective();
            return Ok(None);
        };
        Ok(Some((status, verdict.gap)))
    }

    fn next_round(&self) -> NextRound {
        self.schedule.next_round(self.qp.n_active())
    }

    fn steps_left(&self) -> u64 {
        self.limits.max_iterations.saturating_sub(self.stats.iterations)
    }

    fn is_stalled(&mut self, assessment: &Assessment) -> bool {
        self.stall.is_stalled(assessment, self.qp.sums().precision)
    }
}
