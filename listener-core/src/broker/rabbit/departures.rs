//! Whole frames on their way out, in order.

use std::{convert::Infallible, io, mem};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

/// What a buffer may keep allocated after a burst.
const KEPT_CAPACITY: usize = 1 << 20;

/// Bounded by its writers: the prefetch limits settlements, and publishers limit what is unconfirmed.
#[derive(Default)]
pub(super) struct Departures {
    frames: Mutex<Vec<u8>>,
    filled: Notify,
}

impl Departures {
    /// Lets `frames` append whole frames, while nobody else can.
    pub(super) fn push<T>(&self, frames: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let mut queued = self.frames.lock();
        let was_empty = queued.is_empty();
        let result = frames(&mut queued);
        drop(queued);
        if was_empty {
            self.filled.notify_one();
        }
        result
    }

    /// Writes what is pushed until a write fails. Whatever arrives during one write shares the next.
    pub(super) async fn drain(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<Infallible> {
        let mut batch = Vec::new();
        loop {
            self.filled.notified().await;
            mem::swap(&mut batch, &mut self.frames.lock());
            writer.write_all(&batch).await?;
            writer.flush().await?;
            batch.clear();
            batch.shrink_to(KEPT_CAPACITY);
        }
    }
}
