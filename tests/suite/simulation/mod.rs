//! The real container on the in-memory broker and a paused clock, in scenarios drawn from a seed.
//!
//! `SIMULATION_SEEDS=17` replays one seed, and `SIMULATION_SEEDS=1000..5000` runs others than the usual. A seed fixes
//! the scenario and every handler's outcome, but tokio orders some simultaneous wake-ups by chance, so a single seed
//! is run many times.

mod handlers;
mod record;
mod scenario;
mod stage;
mod tap;

use std::{
    env,
    ops::Range,
    sync::{Arc, mpsc},
    thread,
};

use testbed::PATIENCE;

use self::{record::Record, scenario::Scenario};

const VARIABLE: &str = "SIMULATION_SEEDS";
const USUAL_SEEDS: Range<u64> = 0..200;
/// Each leads to a rare state: an alarm past `confirm-timeout`, the end of a probe, a buffer overfull after a pause.
const RARE_SEEDS: [u64; 3] = [1057, 1230, 2332];
const REPLAYS: usize = 30;

#[test]
fn no_scenario_breaks_an_invariant() {
    let number = |text: &str| text.parse::<u64>().unwrap_or_else(|_| panic!("{VARIABLE} must be like 17 or 0..500"));
    let seeds: Vec<_> = match env::var(VARIABLE).as_deref().map(|text| (text, text.split_once(".."))) {
        Err(_) => USUAL_SEEDS.chain(RARE_SEEDS).collect(),
        Ok((_, Some((first, end)))) => (number(first)..number(end)).collect(),
        Ok((seed, None)) => vec![number(seed); REPLAYS],
    };
    let mut failures = Vec::new();
    for &seed in &seeds {
        let scenario = Arc::new(Scenario::from_seed(seed));
        let record = Record::new(scenario.clone());
        let Some(violation) = simulate(&record) else { continue };
        if failures.is_empty() {
            println!("{scenario}\n{}", record.history());
        }
        failures.push(format!("{VARIABLE}={seed} ({}): {violation}", scenario.shape));
    }
    assert!(failures.is_empty(), "{} of {} runs failed:\n{}", failures.len(), seeds.len(), failures.join("\n"));
}

/// Runs on a thread of its own, because a task that never waits would hold a paused clock for ever.
fn simulate(record: &Record) -> Option<String> {
    let (running, ended) = mpsc::channel::<()>();
    let for_thread = record.clone();
    let thread = thread::spawn(move || {
        let _running = running;
        fastrand::seed(for_thread.scenario.seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(stage::play(&for_thread));
    });
    if ended.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
        panic!("{}\n{}\n{VARIABLE}={}: a task spins", record.scenario, record.history(), record.scenario.seed);
    }
    let panicked = thread.join().is_err();
    record.first_violation().or_else(|| panicked.then(|| "the simulation panicked".to_owned()))
}
