//! What is run, and what is compared.

use std::time::Duration;

use bench_job::{Job, Way};

use crate::{contender::Program, load::Load, results::Figure, target::Target};

/// One table: rows that do the same work, and the targets that are set between them.
pub(crate) struct Comparison {
    pub(crate) title: String,
    /// The first is charted. A table whose rows have columns shows them all in each cell.
    pub(crate) figures: Vec<Figure>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) targets: Vec<Target>,
}

/// One contender with its settings and its messages.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) program: Program,
    pub(crate) label: String,
    pub(crate) column: Option<String>,
    pub(crate) load: Load,
    /// The driver fills in the addresses and what the load says.
    pub(crate) job: Job,
    /// The slowdown of each process.
    pub(crate) instances: Vec<u32>,
    pub(crate) route: Route,
    pub(crate) serves_metrics: bool,
    /// Whether it needs a process that has done nothing else, because its memory is the point.
    pub(crate) needs_new_process: bool,
    /// Whether it is there only for comparison, and no target depends on it.
    pub(crate) is_aside: bool,
    /// When a run is given up. That is a result for a peer, and a failure for anyone else.
    pub(crate) patience: Duration,
}

/// How the contender reaches the broker.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    Direct,
    Tls,
    RoundTrip(Duration),
}

impl Entry {
    /// rabbit-listener with default settings.
    pub(crate) fn new(load: Load) -> Self {
        Self {
            program: Program::Ours,
            label: Program::Ours.name().into(),
            column: None,
            job: Job { listeners: 1, workers: 1, max_workers: 1, ..Job::default() },
            load,
            instances: vec![1],
            route: Route::Direct,
            serves_metrics: false,
            needs_new_process: false,
            is_aside: false,
            patience: Duration::from_secs(60),
        }
    }

    /// Tells it from the others of its comparison.
    pub(crate) fn name(&self) -> String {
        self.column.as_ref().map_or_else(|| self.label.clone(), |column| format!("{}, {column}", self.label))
    }

    /// A copy with a change.
    pub(crate) fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut entry = self.clone();
        change(&mut entry);
        entry
    }

    /// The same work, done by another contender.
    pub(crate) fn by(&self, program: Program) -> Self {
        self.with(|entry| entry.program = program).labelled(program.name())
    }

    pub(crate) fn labelled(&self, label: impl Into<String>) -> Self {
        self.with(|entry| entry.label = label.into())
    }

    pub(crate) fn noting(&self, note: &str) -> Self {
        self.labelled(format!("{}, {note}", self.label))
    }

    pub(crate) fn workers(&self, fewest: u16, most: u16) -> Self {
        self.with(|entry| (entry.job.workers, entry.job.max_workers) = (fewest, most))
    }

    pub(crate) fn prefetch(&self, prefetch: u16) -> Self {
        self.with(|entry| entry.job.prefetch = Some(prefetch)).noting(&format!("prefetch {prefetch}"))
    }

    pub(crate) fn way(&self, way: Way) -> Self {
        self.with(|entry| entry.job.way = way)
    }

    pub(crate) fn aside(&self) -> Self {
        self.with(|entry| entry.is_aside = true)
    }
}
