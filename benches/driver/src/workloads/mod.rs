//! Every workload, with its contenders and targets.

mod handlers;
mod overhead;
mod sweep;
mod width;

use clap::ValueEnum;

use crate::comparison::Comparison;

/// Each description is also the workload's introduction in the docs.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Workload {
    /// An empty handler with default settings, so one worker in order: 100,000 messages
    Drain,
    /// An empty handler with 10 workers: 100,000 messages
    DrainWide,
    /// 10 workers and 1,000 messages, of which 5% take 300 ms and the rest 5 ms
    Uneven,
    /// 5 to 20 workers and 5,000 messages of 20 ms
    Burst,
    /// 10 workers and 5,000 messages of 10 ms, some of which fail twice and wait 1 s, then 2 s
    Retries,
    /// 32 workers and 20,000 messages, in order within each of 500 uneven keys; 2% take 100 ms and the rest 5 ms
    Keyed,
    /// 10 workers and 2,600 messages of 500 kB and 20 ms, with prefetch unset
    Large,
    /// 1 to 200 workers and 6,000 messages, each of which needs one of 10 pooled connections for 10 ms
    Knee,
    /// A 1 ms handler, 20 ms of round trip from the broker
    Far,
    /// Two instances of 4 workers share 4,000 messages, with prefetch unset; one takes 5 ms for each, the other 100 ms
    Fair,
    /// The time from publish to handler start, for 3,000 messages at 1,000 a second
    Latency,
    /// One worker stores a PostgreSQL row for each message, and deduplicates it in the same transaction
    Inbox,
    /// Confirmed, persistent publishing; and RPC from 10 callers to 10 workers in the same process
    Publish,
    /// 200 listeners with no traffic, over 32 s, in which each of ours looks at its queue once
    Idle,
    /// Batch handlers and dispatch by type, beside loops that cover 100 messages with one ack
    Batches,
    /// Each way into a handler at three sizes, and ten times the usual backlog, keys, workers and listeners
    Width,
    /// Concurrency and prefetch by hand beside `auto`, for a 2 ms handler and 4 ms of round trip to the broker
    Sweep,
}

impl Workload {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub(crate) fn name(self) -> String {
        self.to_possible_value().expect("no workload is hidden").get_name().into()
    }

    pub(crate) fn description(self) -> String {
        self.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string)).unwrap_or_default()
    }

    pub(crate) fn comparisons(self) -> Vec<Comparison> {
        match self {
            Self::Drain => overhead::drain(),
            Self::DrainWide => vec![overhead::drain_wide()],
            Self::Uneven => vec![handlers::uneven()],
            Self::Burst => vec![handlers::burst()],
            Self::Retries => vec![handlers::retries(2), handlers::retries(30)],
            Self::Keyed => vec![handlers::keyed()],
            Self::Large => vec![handlers::large()],
            Self::Knee => vec![handlers::knee()],
            Self::Far => vec![handlers::far(1, 1500), handlers::far(10, 20_000)],
            Self::Fair => vec![handlers::fair()],
            Self::Latency => vec![overhead::latency()],
            Self::Inbox => vec![overhead::inbox()],
            Self::Publish => vec![overhead::publish(), overhead::rpc()],
            Self::Idle => vec![overhead::idle()],
            Self::Batches => overhead::batches(),
            Self::Width => vec![width::ways(), width::scale()],
            Self::Sweep => vec![sweep::sweep()],
        }
    }
}
