use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The first listener's queue.
pub const QUEUE: &str = "bench-seq-0";

/// Where [`Way::Replies`] sends its replies.
pub const REPLIES: &str = "bench-replies";

/// How many callers make the requests of [`Way::Rpc`].
pub const CALLERS: u32 = 10;

/// The queue of a listener. shove dictates the form: it is the name of a shard of its ordered topic `bench`.
pub fn queue_name(listener: u16) -> String {
    format!("bench-seq-{listener}")
}

/// One run of one contender.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Job {
    pub url: String,
    pub way: Way,
    /// Their ids count from zero.
    pub messages: u32,
    /// The size of a body, in bytes.
    pub size: usize,
    /// How many keys must each keep their order. Zero when order is not checked.
    pub keys: u32,
    pub listeners: u16,
    pub workers: u16,
    /// A contender that cannot scale has this many from the start.
    pub max_workers: u16,
    /// Without one, the contender uses its default or what its documentation advises.
    pub prefetch: Option<u16>,
    /// Whether some calls fail. They are retried after 1 s, then 2 s.
    pub retries: bool,
    /// How many times longer than a message asks this instance takes.
    pub slowdown: u32,
    /// The size of a pool, of which each call needs one connection.
    pub pool: Option<usize>,
    /// The authority to trust, with an `amqps` URL.
    pub authority: Option<PathBuf>,
    pub database_url: Option<String>,
    /// Where to serve metrics.
    pub admin_address: Option<String>,
}

/// How messages reach the handler, or leave the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum Way {
    /// Decoded into an [`Order`](crate::Order), one at a time.
    #[default]
    Json,
    /// As `Json`, on a consumer whose messages need no acknowledgement.
    NoAck,
    Bytes,
    String,
    PlainFn,
    ManualAck,
    /// Up to 100 in a call.
    Batch,
    /// To one of two functions, by the `type` property: `even` or `odd`.
    Dispatch,
    /// In order within each key.
    Keyed,
    /// Each is answered, to [`REPLIES`].
    Replies,
    /// Through one middleware that does nothing.
    Layer,
    /// Each fails for good.
    DeadLetter,
    /// Each becomes a row of the table `orders`, unless its id was seen before.
    Inbox,
    /// As `Inbox`, up to 100 in a transaction.
    InboxBatch,
    /// The contender publishes the messages: persistent, and confirmed.
    Publish,
    /// The contender sends the messages as requests, and also answers them.
    Rpc,
}
