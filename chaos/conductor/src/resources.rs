//! The memory, tasks and sockets of the consumer that is never restarted.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use testbed::Service;

/// The database pool and the connection for copies open on demand, and each takes a socket and a task or two.
const OPENED_ON_DEMAND: u64 = 8;

/// An allocator keeps what the fullest window took, and that may come late in a run.
const MEMORY_MARGIN_KB: u64 = 4096;

const ROWS: usize = 10;

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    at: Duration,
    memory_kb: u64,
    tasks: u64,
    sockets: u64,
}

impl Sample {
    pub(crate) fn of(service: &Service, at: Duration) -> Result<Self> {
        let folder = format!("/proc/{}", service.id());
        let status = fs::read_to_string(format!("{folder}/status")).context("chaos needs Linux's /proc")?;
        // Not the program's own pages, which come in as its rarer paths first run.
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        let tasks = service.stdout().iter().rev().find_map(|line| line.strip_prefix("tasks ")?.parse().ok());
        let files = fs::read_dir(format!("{folder}/fd"))?.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        Ok(Self {
            at,
            memory_kb: memory.context("the process has no memory")?.parse()?,
            tasks: tasks.context("the consumer has not counted its tasks")?,
            sockets: files.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as u64,
        })
    }
}

/// Prints the samples, of which the first and the last were taken at rest, and returns what has grown.
pub(crate) fn report(samples: &[Sample]) -> Vec<String> {
    let (first, last) = (samples[0], samples[samples.len() - 1]);
    println!("  consumer 0 at   memory  tasks  sockets");
    for sample in samples[..samples.len() - 1].iter().step_by(samples.len().div_ceil(ROWS)).chain([&last]) {
        let Sample { at, memory_kb, tasks, sockets } = sample;
        println!("  {:11} s {:5.1} MB {tasks:6} {sockets:8}", at.as_secs(), *memory_kb as f64 / 1024.0);
    }
    let first_half = samples[..samples.len().div_ceil(2)].iter().map(|sample| sample.memory_kb).max().unwrap_or(0);
    let limits = [
        ("memory in kB", last.memory_kb, first_half + first_half / 4 + MEMORY_MARGIN_KB),
        ("tasks", last.tasks, first.tasks + OPENED_ON_DEMAND),
        ("sockets", last.sockets, first.sockets + OPENED_ON_DEMAND),
    ];
    let exceeded = limits.iter().filter(|(_, value, limit)| value > limit);
    exceeded.map(|(name, value, limit)| format!("{name} grew to {value}, beyond {limit}")).collect()
}
