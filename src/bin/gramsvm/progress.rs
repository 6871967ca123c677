//! A progress bar on a terminal, for work that turns out to be slow.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::time::Duration;

use gramsvm::progress::Observer;
use indicatif::{ProgressBar, ProgressStyle};

/// Quicker work shows no bar.
const DELAY: Duration = Duration::from_millis(400);

/// Clears itself when dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(activity: &'static str) -> Self {
        let bar = ProgressBar::hidden().with_prefix(activity);
        if std::io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}");
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            let delayed = bar.clone();
            std::thread::spawn(move || {
                std::thread::sleep(DELAY);
                if !delayed.is_finished() {
                    delayed.set_draw_target(indicatif::ProgressDrawTarget::stderr());
                    delayed.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        Self(bar)
    }

    /// Shows that `done` of `all` steps are done.
    pub fn advance(&self, done: usize, all: usize) {
        advance(&self.0, done, all, "");
    }

    /// Shows a fit's progress. There is none unless standard error is a terminal.
    pub fn observer(&self) -> Option<Observer> {
        if !std::io::stderr().is_terminal() {
            return None;
        }
        let bar = self.0.clone();
        Some(Observer::new(move |progress| {
            if !bar.is_hidden() {
                let detail = format!("KKT gap {:.4}", progress.kkt_gap);
                advance(&bar, progress.problems_done, progress.problems, &detail);
            }
            ControlFlow::Continue(())
        }))
    }
}

fn advance(bar: &ProgressBar, done: usize, all: usize, detail: &str) {
    const WIDTH: usize = 30;
    if all > 1 {
        let filled = "=".repeat(WIDTH * done.min(all) / all);
        bar.set_message(format!("[{filled:WIDTH$}] {done}/{all}  {detail}"));
    } else {
        bar.set_message(detail.to_owned());
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
