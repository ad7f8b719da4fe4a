//! A delivery on its way through a listener, and the consumer that it came to.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use tokio::time::Instant;

use super::{lanes::Queued, link::Link};
use crate::{
    broker::Settlement,
    container::plan::Place,
    handler::{Meta, OrderKey, Source},
    message::DeliveryTag,
    policy::redelivery::is_nearly_dropped,
};

/// One consumer on the broker.
pub(super) struct Feed {
    pub(super) link: Arc<Link>,
    pub(super) place: Arc<Place>,
    pub(super) source: Arc<Source>,
    pub(super) prefetch: u16,
    /// Whether it consumes the place's suspects queue.
    pub(super) of_suspects: bool,
    pub(super) unsettled: AtomicUsize,
    /// Set before we cancel it, which tells our cancel from the broker's.
    pub(super) is_cancelled: AtomicBool,
    /// Whether all of its deliveries have been taken in.
    pub(super) has_ended: AtomicBool,
    /// The suspect that an earlier process was running, and its strikes, once that has been looked up.
    pub(super) note: OnceLock<Option<(u32, u32)>>,
}

impl Feed {
    pub(super) fn ack(&self, tag: DeliveryTag, now: Instant) {
        self.unsettled.fetch_sub(self.link.ack(tag, now).into(), Relaxed);
    }

    pub(super) fn refuse(&self, tag: DeliveryTag, settlement: fn(DeliveryTag) -> Settlement) {
        self.unsettled.fetch_sub(self.link.refuse(tag, settlement).into(), Relaxed);
    }

    /// The most unsettled deliveries that it may have from now on.
    pub(super) fn most_unsettled(&self) -> usize {
        if self.has_ended.load(Relaxed) { self.unsettled.load(Relaxed) } else { self.prefetch.into() }
    }
}

pub(super) struct Item {
    pub(super) meta: Meta,
    pub(super) feed: Arc<Feed>,
    /// Its place in the order of arrival.
    pub(super) turn: u64,
    pub(super) arrived: Instant,
    pub(super) care: Care,
    /// With `acknowledge-mode: none` it outlives its ack, and then its channel too.
    pub(super) is_acked: bool,
}

/// How a message that may crash the process is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Care {
    None,
    Alone,
    AloneAfterNote,
}

impl Item {
    pub(super) fn tag(&self) -> DeliveryTag {
        self.meta.delivery().tag
    }

    pub(super) fn size(&self) -> u64 {
        self.meta.raw_body().len() as u64
    }

    /// False once the broker has it back.
    pub(super) fn is_ours(&self) -> bool {
        self.is_acked || self.feed.link.channel.is_open()
    }

    /// Whether the broker may drop it if it takes it back.
    pub(super) fn is_nearly_dropped(&self) -> bool {
        !self.feed.of_suspects && is_nearly_dropped(self.meta.delivery_count(), self.feed.place.delivery_limit)
    }

    pub(super) fn ack(&self, now: Instant) {
        if !self.is_acked {
            self.feed.ack(self.tag(), now);
        }
    }
}

impl Queued for Item {
    fn turn(&self) -> u64 {
        self.turn
    }

    fn key(&self) -> Option<OrderKey> {
        self.meta.order_key()
    }
}
