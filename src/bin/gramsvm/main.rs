//! The `gramsvm` command: a file for each subcommand, over the library's public API.

mod devices;
mod evaluate;
mod options;
mod output;
mod predict;
mod progress;
mod summary;
mod train;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

/// Support vector machines on SIMD CPUs and any GPU, with answers certified in float64.
#[derive(Parser)]
#[command(name = "gramsvm", version, max_term_width = 100)]
enum Command {
    Train(train::Train),
    Predict(predict::Predict),
    Evaluate(evaluate::Evaluate),
    Devices(devices::Devices),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Train(command) => command.run(),
        Command::Predict(command) => command.run(),
        Command::Evaluate(command) => command.run(),
        Command::Devices(command) => command.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read the output, such as `head`, has all that they want.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
