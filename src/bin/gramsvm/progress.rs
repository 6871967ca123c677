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
            let late = bar.clone();
            std::thread::spawn(move || {
                std::thread::sleep(DELAY);
                if !late.is_finished() {
                    late.set_draw_target(indicatif::ProgressDrawTarget::stderr());
                    late.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        Self(bar)
    }

    /// Shows that `done` of `all` steps are done.
    pub fn advance(&self, done: usize, all: usize) {
        advance(&self.0, done, all, "");
    }

    pub fn observer(&self) -> Option<Observer> {
        let bar = self.0.clone();
        std::io::stderr().is_terminal().then(|| {
            Observer::new(move |progress| {
                if !bar.is_hidden() {
                    advance(
                        &bar,
                        progress.problems_done,
                        progress.problems,
                        &format!("KKT gap {:.4}", progress.kkt_gap),
                    );
                }
                ControlFlow::Continue(())
            })
        })
    }
}

fn advance(bar: &ProgressBar, done: usize, all: usize, detail: &str) {
    const WIDTH: usize = 30;
    let filled = "=".repeat(WIDTH * done.min(all) / all.max(1));
    bar.set_message(if all > 1 {
        format!("[{filled:WIDTH$}] {done}/{all}  {detail}")
    } else {
        detail.to_owned()
    });
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
