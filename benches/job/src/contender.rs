use std::{io, process, sync::OnceLock, thread};

use anyhow::{Context, Result};
use tokio::sync::SetOnce;

use crate::{Job, Tally};

static RUN: OnceLock<(Job, Tally)> = OnceLock::new();
static STOP: SetOnce<()> = SetOnce::const_new();

/// The job of this process.
pub fn job() -> &'static Job {
    &RUN.wait().0
}

/// What this process has handled.
pub fn tally() -> &'static Tally {
    &RUN.wait().1
}

/// Ends when the driver asks the contender to shut down.
pub async fn stop_requested() {
    STOP.wait().await;
}

/// The `main` of a contender. It runs on the runtime that `#[tokio::main]` would build, until [`stop_requested`].
pub fn serve(contender: impl AsyncFnOnce(&'static Job) -> Result<()>) -> Result<()> {
    let next_line = || io::stdin().lines().next().context("the driver has gone; run this with `cargo xtask bench`");
    let given: Job = serde_json::from_str(&next_line()??)?;
    let tally = Tally::new(&given);
    RUN.get_or_init(|| (given, tally));
    let runtime = tokio::runtime::Runtime::new()?;
    println!("ready");
    next_line()??;
    thread::spawn(answer_the_driver);
    runtime.block_on(contender(job()))?;
    println!("stopped");
    Ok(())
}

fn answer_the_driver() {
    for command in io::stdin().lines().map_while(Result::ok) {
        match command.as_str() {
            "report" => println!("{}", serde_json::to_string(&tally().report()).expect("a report has only numbers")),
            _ => drop(STOP.set(())),
        }
    }
    // The driver has gone, so nobody else would end this process.
    process::exit(1);
}
