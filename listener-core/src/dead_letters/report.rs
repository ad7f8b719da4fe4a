use std::collections::BTreeMap;

/// How far work on a dead-letter queue has come. In a dry run it tells what would be done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The letters that waited at the start. Later ones are left alone. In an import, the same as `read`.
    pub total: u64,
    /// How many of them were read. Fewer at the end means `stopped`, or that letters expired or another reader took some.
    pub read: u64,
    /// How many of those passed the filter.
    pub matched: u64,
    /// How many of those were replayed, purged or imported.
    pub done: u64,
    /// Why the others could not be replayed, and how many stay for each reason.
    pub stayed: BTreeMap<String, u64>,
    /// Whether it was told to stop before the end.
    pub stopped: bool,
}
