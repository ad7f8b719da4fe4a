//! The `rabbit-listener` command: a module for each subcommand.

mod config;
mod dlq;

use std::{io, process::ExitCode};

use clap::Parser;

#[derive(Parser)]
#[command(name = "rabbit-listener", version, about = "Tools for services built on rabbit-listener")]
enum Command {
    /// Check and explain settings
    #[command(subcommand)]
    Config(config::Command),
    /// Look at dead letters, and get them back
    #[command(subcommand)]
    Dlq(Box<dlq::Command>),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Config(command) => config::run(command),
        Command::Dlq(command) => dlq::run(*command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if reader_has_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// As `head` does, once it has enough. Only a bare error counts: one with a context came from other work.
fn reader_has_left(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
