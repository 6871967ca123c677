//! Lets the problems of a fit share dispatches.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use super::dispatch::Dispatch;
use super::session::Session;

type Reply = mpsc::Sender<Result<Vec<f32>, String>>;

/// Requests gather while the GPU is busy, and the next thread to get its turn sends all of them as one dispatch.
/// Meanwhile the other threads solve their blocks. This is flat combining (Hendler, Incze, Shavit and Tzafrir, 2010).
#[derive(Default)]
pub struct Batcher {
    /// The oldest first.
    waiting: Mutex<Vec<Request>>,
    /// The thread that holds this is using the GPU.
    turn: Mutex<()>,
}

struct Request {
    dispatch: Dispatch,
    reply: Reply,
}

/// A request's part of a merged dispatch.
struct Share {
    results: Range<usize>,
    reply: Reply,
}

impl Batcher {
    /// The dispatch's results, whichever thread sends it.
    pub fn run(&self, session: &Session, dispatch: Dispatch) -> Result<Vec<f32>, String> {
        let (reply, results) = mpsc::channel();
        self.lock_waiting().push(Request { dispatch, reply });
        loop {
            let _turn = self.take_turn();
            match results.try_recv() {
                Ok(results) => return results,
                Err(mpsc::TryRecvError::Disconnected) => return Err("a shared dispatch failed".into()),
                Err(mpsc::TryRecvError::Empty) => self.send_oldest(session),
            }
        }
    }

    pub(super) fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(test)]
    pub fn n_waiting(&self) -> usize {
        self.lock_waiting().len()
    }

    fn send_oldest(&self, session: &Session) {
        let (merged, shares) = self.merge_into_oldest();
        let mut all_results = Vec::new();
        let keep = |results: &[f32]| all_results = results.to_vec();
        let outcome = session.context.guard(|| merged.submit(session)?.wait(session, keep));
        for Share { results, reply } in shares {
            _ = reply.send(outcome.clone().map(|()| all_results[results].to_vec()));
        }
    }

    /// Takes the oldest request out of the queue, and with it every other that can join its dispatch.
    fn merge_into_oldest(&self) -> (Dispatch, Vec<Share>) {
        let mut waiting = self.lock_waiting();
        let Request { dispatch: mut merged, reply } = waiting.remove(0);
        let mut shares = vec![Share { results: 0..merged.n_results, reply }];
        for request in std::mem::take(&mut *waiting) {
            match merged.try_append(&request.dispatch) {
                Some(results) => shares.push(Share { results, reply: request.reply }),
                None => waiting.push(request),
            }
        }
        (merged, shares)
    }

    fn lock_waiting(&self) -> MutexGuard<'_, Vec<Request>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
