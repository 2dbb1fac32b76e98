//! The `trifurca` command: the broker and its clients.

mod api;
mod ballast;
mod cli;
mod clock;
mod config;
mod console;
mod doctor;
mod import;
mod memory;
mod offline;
mod place;
pub mod readers;
mod serve;
mod space;
mod units;

use std::process::ExitCode;

/// Does what the command line says.
pub fn run() -> ExitCode {
    match cli::Cli::read().run() {
        Ok(code) => code,
        // The reader has all that it wants, as with `| head`.
        Err(error) if error.is::<cli::StdoutClosed>() => ExitCode::SUCCESS,
        Err(ref error) if let Some(config::Problems(lines)) = error.downcast_ref() => {
            lines.iter().for_each(|line| cli::note(format_args!("error: {line}")));
            ExitCode::FAILURE
        }
        Err(error) => {
            cli::note(format_args!("error: {error:#}"));
            cli::Exit::of(&error).into()
        }
    }
}
