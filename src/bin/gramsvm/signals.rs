//! Ends the program on a signal without leaving a half-written file.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Too short for a person to notice. A flag is polled because signal-hook cannot block on Windows.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// From now on, Ctrl-C, SIGTERM and the loss of the terminal delete unfinished files. The program still dies
/// of the signal, so that a shell's loop stops too.
pub fn clean_up_on_termination() -> std::io::Result<()> {
    let received = Arc::new(AtomicUsize::new(0));
    let listen = |signal: i32| flag::register_usize(signal, received.clone(), signal as usize);
    listen(SIGINT)?;
    listen(SIGTERM)?;
    // Under nohup SIGHUP must stay ignored, and standard error is then never a terminal.
    #[cfg(unix)]
    if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        listen(signal_hook::consts::SIGHUP)?;
    }
    std::thread::Builder::new().spawn(move || {
        while received.load(Ordering::Relaxed) == 0 {
            std::thread::sleep(POLL_INTERVAL);
        }
        let signal = received.load(Ordering::Relaxed) as i32;
        gramsvm::io::discard_unfinished_writes(|| _ = low_level::emulate_default_handler(signal));
    })?;
    Ok(())
}
