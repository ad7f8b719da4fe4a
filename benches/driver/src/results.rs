//! What was measured. `results.json` keeps every run behind the docs, so that one workload can be run again alone.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    comparison::{Comparison, Entry},
    workloads::Workload,
};

/// One run. Each figure is described at [`Figure::heading`].
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Sample {
    pub(crate) rate: f64,
    pub(crate) seconds: f64,
    pub(crate) cpu: f64,
    pub(crate) core: f64,
    pub(crate) memory: f64,
    pub(crate) workers: f64,
    pub(crate) latency: f64,
    pub(crate) window: f64,
    /// The percentage of the messages that it had handled, if it was given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) given_up_at: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Figure {
    Rate,
    Seconds,
    Cpu,
    Core,
    Memory,
    Workers,
    Latency,
    Window,
}

pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
}

impl Figure {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Self::Rate => "Messages a second",
            Self::Seconds => "Seconds",
            Self::Cpu => "CPU µs a message",
            Self::Core => "% of a core",
            Self::Memory => "Peak MB",
            Self::Workers => "Workers",
            Self::Latency => "p99 ms",
            Self::Window => "Window",
        }
    }

    pub(crate) fn of(self, sample: &Sample) -> f64 {
        match self {
            Self::Rate => sample.rate,
            Self::Seconds => sample.seconds,
            Self::Cpu => sample.cpu,
            Self::Core => sample.core,
            Self::Memory => sample.memory,
            Self::Workers => sample.workers,
            Self::Latency => sample.latency,
            Self::Window => sample.window,
        }
    }

    /// Of one or more samples.
    pub(crate) fn spread(self, samples: &[Sample]) -> Spread {
        let mut values: Vec<_> = samples.iter().map(|sample| self.of(sample)).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Spread { least: values[0], median: values[last / 2].midpoint(values[values.len() / 2]), most: values[last] }
    }

    /// With about three digits, which is all that a run can tell.
    pub(crate) fn show(self, value: f64) -> String {
        match value {
            10_000.0.. => format!("{:.1}k", value / 1000.0),
            _ if value >= 100.0 || matches!(self, Self::Memory | Self::Window) => format!("{value:.0}"),
            10.0.. => format!("{value:.1}"),
            _ => format!("{value:.2}"),
        }
    }
}

/// The runs of each entry, by its name.
pub(crate) type Rows = BTreeMap<String, Vec<Sample>>;

/// One workload's runs.
#[derive(Deserialize, Serialize)]
pub(crate) struct Measured {
    pub(crate) machine: String,
    /// By the comparison's title.
    pub(crate) tables: BTreeMap<String, Rows>,
}

impl Measured {
    pub(crate) fn new(machine: String) -> Self {
        Self { machine, tables: BTreeMap::new() }
    }

    pub(crate) fn add(&mut self, comparison: &Comparison, entry: &Entry, sample: Sample) {
        self.tables.entry(comparison.title.clone()).or_default().entry(entry.name()).or_default().push(sample);
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Results(BTreeMap<String, Measured>);

impl Results {
    fn path() -> PathBuf {
        crate::folder().join("results.json")
    }

    pub(crate) fn read() -> Result<Self> {
        let unreadable = "could not read benches/results.json; restore it from git";
        serde_json::from_slice(&fs::read(Self::path()).context(unreadable)?).context(unreadable)
    }

    pub(crate) fn get(&self, workload: Workload) -> Option<&Measured> {
        self.0.get(&workload.name())
    }

    /// Replaces one workload's runs, in the file too.
    pub(crate) fn replace(&mut self, workload: Workload, measured: Measured) -> Result<()> {
        self.0.insert(workload.name(), measured);
        // A line for each workload, so that a diff shows which were run.
        let line = |(name, measured)| Ok(format!("{name:?}: {}", serde_json::to_string::<Measured>(measured)?));
        let lines = self.0.iter().map(line).collect::<Result<Vec<_>>>()?;
        Ok(fs::write(Self::path(), format!("{{\n{}\n}}\n", lines.join(",\n")))?)
    }
}
