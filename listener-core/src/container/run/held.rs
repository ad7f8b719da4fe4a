//! A message that has left its worker, or never needed one, and is not settled yet.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Waker},
};

use futures_util::FutureExt;
use tokio::time::Instant;

use super::{
    Container,
    floor::{Floor, HeldCounts},
    item::Item,
};
use crate::handler::Outcome;

/// Dropping it frees its key and its place in the counts.
pub(super) struct Held {
    pub(super) container: Arc<Container>,
    pub(super) item: Item,
    holds_key: bool,
    stage: Stage,
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Deferred,
    Waiting,
    Copying,
}

impl Stage {
    fn count(self, counts: &mut HeldCounts) -> &mut usize {
        match self {
            Self::Deferred => &mut counts.deferred,
            Self::Waiting => &mut counts.waiting,
            Self::Copying => &mut counts.copying,
        }
    }
}

impl Held {
    /// `holds_key` says that it was taken from the lanes.
    pub(super) fn new(container: &Arc<Container>, item: Item, holds_key: bool, stage: Stage) -> Self {
        *stage.count(&mut container.floor.lock().held) += 1;
        Self { container: container.clone(), item, holds_key, stage }
    }

    /// Runs an errand for it, at once up to its first wait, so that errands reach the broker in order. The window
    /// bounds their number, and they end with the listener.
    pub(super) fn send_on<F: Future<Output = ()> + Send + 'static>(self, errand: impl FnOnce(Self) -> F) {
        let (gone, link) = (self.container.gone.clone(), self.item.feed.link.clone());
        let errand = AssertUnwindSafe(errand(self)).catch_unwind();
        let mut errand = Box::pin(async move {
            if let Some(Err(_panic)) = gone.run_until_cancelled(errand).await {
                // Nothing else would ever settle the message.
                link.channel.close().await;
            }
        });
        if errand.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(errand);
        }
    }

    /// `None` if the broker took the message back first.
    pub(super) async fn while_ours<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.item.is_acked { Some(work.await) } else { self.item.feed.link.ended.run_until_cancelled(work).await }
    }

    pub(super) fn turn_to(&mut self, stage: Stage) {
        let counts = &mut self.container.floor.lock().held;
        *std::mem::replace(&mut self.stage, stage).count(counts) -= 1;
        *stage.count(counts) += 1;
    }

    pub(super) fn holds_key(&self) -> bool {
        self.holds_key && self.item.meta.order_key().is_some()
    }

    /// Lets later messages of its key start.
    pub(super) fn free_key(&mut self) {
        let container = self.container.clone();
        self.release(&mut container.floor.lock());
    }

    fn release(&mut self, floor: &mut Floor) {
        if std::mem::take(&mut self.holds_key) {
            floor.lanes.release(self.item.meta.order_key());
        }
        floor.rouse(0);
    }

    /// Acks and counts a message that was handled or skipped.
    pub(super) fn finish(self, outcome: &Outcome) {
        let now = Instant::now();
        self.item.ack(now);
        let closed = self.container.floor.lock().finished(&self.item, outcome, now);
        self.container.note_breaker_closed(closed);
    }

    /// Returns it to its place in the lanes.
    pub(super) fn put_back(self) {
        let mut floor = self.container.floor.lock();
        if self.item.is_ours() {
            floor.push(Item { meta: self.item.meta.clone(), feed: self.item.feed.clone(), ..self.item });
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let container = self.container.clone();
        let mut floor = container.floor.lock();
        *self.stage.count(&mut floor.held) -= 1;
        self.release(&mut floor);
    }
}
