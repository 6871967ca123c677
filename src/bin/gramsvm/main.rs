//! The `gramsvm` command: a file for each subcommand, over the library's public API.

mod bench;
mod cross_validate;
mod devices;
mod evaluate;
mod flags;
mod gram;
mod input;
mod inspect;
mod libsvm;
mod nystroem;
mod output;
mod plot;
mod predict;
mod progress;
mod signals;
mod train;
mod tune;
mod update;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// Support vector machines on SIMD CPUs and any GPU, with answers certified in float64.
#[derive(Parser)]
#[command(name = "gramsvm", version, max_term_width = 100)]
#[command(after_help = "Examples:
  gramsvm train data/iris.csv --test-fraction 0.2 -o iris.model
  gramsvm predict iris.model data/iris.csv")]
enum Command {
    Train(train::Train),
    Tune(tune::Tune),
    Predict(predict::Predict),
    Evaluate(evaluate::Evaluate),
    Inspect(inspect::Inspect),
    Plot(plot::Plot),
    CrossValidate(cross_validate::CrossValidate),
    Update(update::Update),
    Gram(gram::Gram),
    Nystroem(nystroem::Nystroem),
    Devices(devices::Devices),
    Bench(bench::Bench),
    SvmTrain(libsvm::SvmTrain),
    SvmPredict(libsvm::SvmPredict),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  gramsvm completions bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Called by one of LIBSVM's names, the program is that subcommand.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let is_libsvm = |name: &OsString| name == "svm-train" || name == "svm-predict";
    let program_name =
        arguments.first().and_then(|program| Path::new(program).file_stem()).map(OsString::from);
    if let Some(name) = program_name.filter(is_libsvm) {
        arguments.splice(..1, ["gramsvm".into(), name]);
    }
    if arguments.get(1).is_some_and(|name| name == "svm-train") {
        libsvm::gather_weights(arguments)
    } else {
        arguments
    }
}

fn run() -> Result<()> {
    signals::clean_up_on_termination()?;
    match Command::parse_from(arguments()) {
        Command::Train(command) => command.run(),
        Command::Tune(command) => command.run(),
        Command::Predict(command) => command.run(),
        Command::Evaluate(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Plot(command) => command.run(),
        Command::CrossValidate(command) => command.run(),
        Command::Update(command) => command.run(),
        Command::Gram(command) => command.run(),
        Command::Nystroem(command) => command.run(),
        Command::Devices(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::SvmTrain(command) => command.run(),
        Command::SvmPredict(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "gramsvm", &mut script);
            output::print(String::from_utf8_lossy(&script))
        }
    }
}

/// The error and its causes. The library's messages include their causes already.
fn message(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        parts.push(cause.to_string());
        if cause.is::<gramsvm::Error>() {
            break;
        }
    }
    parts.join(": ")
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read the output, such as `head`, has all that they want.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::remark("error", message(&error));
            ExitCode::FAILURE
        }
    }
}
