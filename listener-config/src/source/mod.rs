//! Every source flattens to layers of entries: a key, its text, and where it was written.

mod config_tree;
mod entry;
mod environment;
mod files;
mod format;
mod placeholders;
mod profiles;

use std::{collections::BTreeSet, path::PathBuf};

pub(crate) use entry::{Entry, Layer, Medium};
pub(crate) use environment::Environment;
pub(crate) use files::read;
pub(crate) use placeholders::{Expander, Properties, names_in};

use crate::error::Findings;

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// In one config tree, and among the files that profiles and imports make us look for.
const MAX_FILES: usize = 10_000;
/// What aliases, long keys or placeholders may multiply a source to.
const MAX_EXPANDED_BYTES: usize = 32 << 20;

/// Where reading starts.
#[derive(Clone)]
pub(crate) enum Start {
    WorkingFolder,
    File(PathBuf),
    Yaml(String),
}

/// What was read.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    /// Weakest first.
    pub(crate) layers: Vec<Layer>,
    pub(crate) watched: BTreeSet<PathBuf>,
    /// The folder of the first file, which stands in for Java's classpath.
    pub(crate) home: Option<PathBuf>,
    pub(crate) findings: Findings,
}
