//! Runs a cluster and three consumer processes through seeded faults, and accounts for every confirmed message.
//! `docs/chaos.md` describes it.

mod audit;
mod consumers;
mod faults;
mod journal;
mod numbering;
mod overrun;
mod publisher;
mod resources;
mod stage;

use std::{thread, time::Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use testbed::BrokerVersion;

use self::{faults::Fault, stage::Stage};

#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos [--debug]", about = "Run a cluster and three consumers through seeded faults")]
struct Options {
    /// Chooses the faults. Repeat it for one run after the other
    #[arg(long, default_value = "1")]
    seed: Vec<u64>,
    /// How many confirmed messages to publish
    #[arg(long, default_value_t = 1_000_000)]
    messages: usize,
    /// How many faults to cause
    #[arg(long, default_value_t = 50)]
    faults: usize,
    /// The release of RabbitMQ: 4.2.5, 3.13.7 or 3.10.8
    #[arg(long, value_name = "VERSION")]
    broker: Option<BrokerVersion>,
    /// Take so many messages behind the consumers' backs, to see the run fail and name them
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    steal: usize,
    /// Leave out the handler that overruns the consumer timeout, which takes 70 seconds
    #[arg(long)]
    no_overrun: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut problems = Vec::new();
    let overrun = (!options.no_overrun).then(|| thread::spawn(move || overrun::run(options.broker)));
    for &seed in &options.seed {
        let found = run(seed, &options).unwrap_or_else(|error| vec![format!("{error:#}")]);
        problems.extend(found.iter().map(|problem| format!("seed {seed}: {problem}")));
    }
    match overrun.map(|overrun| overrun.join().unwrap_or_else(|_| Err(anyhow!("see the panic above")))) {
        Some(Ok(line)) => println!("A handler overran the consumer timeout. Its listener went on, and logged:\n{line}"),
        Some(Err(error)) => problems.push(format!("consumer timeout: {error:#}")),
        None => {}
    }
    ensure!(problems.is_empty(), "chaos failed:\n{}", problems.join("\n"));
    println!("Chaos passed.");
    Ok(())
}

/// Prints the report of one seed, and returns what is wrong with it.
#[tokio::main]
async fn run(seed: u64, options: &Options) -> Result<Vec<String>> {
    let began = Instant::now();
    println!("Seed {seed}: starting three nodes, PostgreSQL and three consumers.");
    let faults = Fault::draw(seed, options.faults);
    let mut stage = Stage::start(options.broker, options.messages, Fault::time_for(&faults)).await?;
    if options.steal > 0 {
        println!("Stolen: {:?}", stage.steal(options.steal).await?);
    }
    for (index, fault) in faults.iter().enumerate() {
        stage.publisher.spread_over(Fault::time_for(&faults[index..]));
        let recovery = fault.cause(&mut stage).await?;
        println!(
            "{:4.0} s  fault {:2}: {:52} back in {:4.1} s; {:7} handled",
            began.elapsed().as_secs_f64(),
            index + 1,
            fault.to_string(),
            recovery.as_secs_f64(),
            stage.journal.read().entries.len()
        );
    }
    let problems = stage.finish().await?;
    println!("Seed {seed} took {:.0} s.\n", began.elapsed().as_secs_f64());
    Ok(problems)
}
