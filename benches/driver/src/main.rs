//! `cargo xtask bench`: runs workloads on every contender, in turns, and writes the figures into the docs.

mod comparison;
mod contender;
mod load;
mod measure;
mod report;
mod results;
mod servers;
mod target;
mod workloads;

use std::{num::NonZeroU16, path::Path, time::Instant};

use anyhow::{Result, ensure};
use clap::Parser;

use crate::{
    comparison::{Comparison, Entry},
    contender::Program,
    measure::Bench,
    results::{Measured, Results},
    workloads::Workload,
};

/// With fewer runs, figures stay out of the docs.
const RUNS: NonZeroU16 = NonZeroU16::new(5).unwrap();

/// Measures rabbit-listener beside its peers, on a private RabbitMQ
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// The workloads to run; all of them if none is named
    workloads: Vec<Workload>,
    /// Runs of each row that a target depends on
    #[arg(long, default_value_t = RUNS)]
    runs: NonZeroU16,
    /// Runs of each row that is there only for comparison
    #[arg(long, default_value = "1")]
    other_runs: NonZeroU16,
    /// Run only these contenders
    #[arg(long, value_delimiter = ',', value_name = "CONTENDERS")]
    only: Vec<Program>,
    /// Run only the rows whose table's title or own label contains this text
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    matching: String,
    /// Write the figures into the docs even after fewer than five runs
    #[arg(long, conflicts_with_all = ["only", "matching"])]
    write: bool,
}

impl Options {
    fn runs_of(&self, comparison: &Comparison, entry: &Entry) -> u16 {
        let chosen = (self.only.is_empty() || self.only.contains(&entry.program))
            && format!("{}: {}", comparison.title, entry.name()).contains(&self.matching);
        if !chosen { 0 } else { if entry.is_aside { self.other_runs } else { self.runs }.get() }
    }

    fn writes(&self) -> bool {
        self.write || (self.only.is_empty() && self.matching.is_empty() && self.runs >= RUNS)
    }

    /// Every run of a comparison, in order. Each round starts one row further along, so that none always runs first.
    fn turns<'a>(&self, comparison: &'a Comparison) -> Vec<&'a Entry> {
        let entries = &comparison.entries;
        let round = |round: u16| {
            let rotated = entries.iter().cycle().skip(round.into()).take(entries.len());
            rotated.filter(move |entry| round < self.runs_of(comparison, entry))
        };
        (0..self.runs.max(self.other_runs).get()).flat_map(round).collect()
    }
}

/// The `benches` folder.
fn folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the driver is inside benches")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let chosen = |workload: &Workload| options.workloads.is_empty() || options.workloads.contains(workload);
    let plan: Vec<_> = Workload::all().filter(chosen).map(|workload| (workload, workload.comparisons())).collect();
    let turns: Vec<_> = plan.iter().flat_map(|(_, comparisons)| comparisons).flat_map(|it| options.turns(it)).collect();
    ensure!(!turns.is_empty(), "--only and --matching leave no row of these workloads to run");
    if turns.iter().any(|entry| entry.program == Program::Spring) {
        contender::build_spring()?;
    }

    let mut bench = Bench::start().await?;
    let (started, mut done, mut failures) = (Instant::now(), 0, 0);
    for (workload, comparisons) in &plan {
        let mut measured = Measured::new(bench.describe_machine()?);
        let failures_before = failures;
        for comparison in comparisons {
            for entry in options.turns(comparison) {
                done += 1;
                let (minutes, seconds) = (started.elapsed().as_secs() / 60, started.elapsed().as_secs() % 60);
                eprint!("[{done}/{} {minutes}:{seconds:02}] {}: {} ... ", turns.len(), comparison.title, entry.name());
                match bench.measure(entry).await {
                    Ok(sample) => {
                        eprintln!("{}", report::progress(comparison, &sample));
                        measured.add(comparison, entry, sample);
                    }
                    Err(error) => {
                        eprintln!("FAILED: {error:#}");
                        failures += 1;
                    }
                }
            }
        }
        println!("\n{}", report::for_terminal(comparisons, &measured));
        if options.writes() && failures == failures_before {
            let mut results = Results::read()?;
            results.replace(*workload, measured)?;
            report::write_docs(&results)?;
        }
    }
    ensure!(failures == 0, "{failures} runs failed, and the figures of their workloads were not written");
    Ok(())
}
