//! Follows the file in which the consumers write down each message that they handle.

use std::{
    fs::File,
    io::Read,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use tempfile::NamedTempFile;
use tokio::task::JoinSet;

use crate::numbering::Queue;

pub(crate) struct Entry {
    pub(crate) process: usize,
    pub(crate) number: usize,
    /// When it was read, which is within `PERIOD` of its writing.
    pub(crate) at: Instant,
}

const PERIOD: Duration = Duration::from_millis(25);

pub(crate) struct Journal {
    file: NamedTempFile,
    reader: Arc<Mutex<Reader>>,
    _following: JoinSet<()>,
}

pub(crate) struct Reader {
    pub(crate) entries: Vec<Entry>,
    file: File,
    unfinished_line: String,
}

impl Journal {
    pub(crate) fn new() -> Result<Self> {
        let file = NamedTempFile::new()?;
        let reader = Reader { entries: Vec::new(), file: file.reopen()?, unfinished_line: String::new() };
        let (reader, mut following) = (Arc::new(Mutex::new(reader)), JoinSet::new());
        let followed = reader.clone();
        following.spawn(async move {
            loop {
                followed.lock().catch_up();
                tokio::time::sleep(PERIOD).await;
            }
        });
        Ok(Self { file, reader, _following: following })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn read(&self) -> MutexGuard<'_, Reader> {
        let mut reader = self.reader.lock();
        reader.catch_up();
        reader
    }
}

impl Reader {
    fn catch_up(&mut self) {
        self.file.read_to_string(&mut self.unfinished_line).expect("the journal can be read");
        let (at, end) = (Instant::now(), self.unfinished_line.rfind('\n').map_or(0, |last| last + 1));
        let entry = |line: &str| {
            let (process, number) = line.split_once(' ')?;
            Some(Entry { process: process.parse().ok()?, number: number.parse().ok()?, at })
        };
        // A kill can tear a line. Its message was not acked, so it comes again.
        self.entries.extend(self.unfinished_line.drain(..end).as_str().lines().filter_map(entry));
    }

    /// When such a message was first handled after `start`.
    pub(crate) fn first_after(&self, start: Instant, wanted: impl Fn(&Entry) -> bool) -> Option<Instant> {
        let first = self.entries.partition_point(|entry| entry.at <= start + PERIOD);
        self.entries[first..].iter().find(|entry| wanted(entry)).map(|entry| entry.at)
    }

    /// The longest time in which no message of a queue was handled.
    pub(crate) fn longest_stall(&self, queue: Queue, end: Instant) -> Duration {
        let times = self.entries.iter().filter(|it| Queue::of(it.number) == queue && it.at <= end).map(|it| it.at);
        times.clone().zip(times.skip(1)).map(|(earlier, later)| later - earlier).max().unwrap_or_default()
    }
}
