//! A consuming channel with its ledger. Both die together, so an old tag can never reach a new channel.

use std::{
    convert::Infallible,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use crate::{
    broker::{Channel, Settlement},
    message::DeliveryTag,
    policy::redelivery::CALM,
};

/// Acks that come closer together than this are gathered.
const GATHER: Duration = Duration::from_millis(1);

/// A quorum queue's channel holds acks back while its log is busy, and loses them if it closes meanwhile.
const LANDING: Duration = Duration::from_millis(150);
const LONG_LANDED: Duration = Duration::from_secs(3);

pub(super) struct Link {
    pub(super) channel: Arc<dyn Channel>,
    /// How many channels the listener has had before this one.
    pub(super) earlier_links: u32,
    book: Mutex<Book>,
    flush_due: Notify,
    /// Cancelled once the broker has taken back whatever was unsettled.
    pub(super) ended: CancellationToken,
    /// A queue whose consumer the broker has cancelled.
    pub(super) cancelled_on: OnceLock<Arc<str>>,
    /// A queue that can be inspected, for a round trip that goes the way of the acks.
    pub(super) witness: OnceLock<Arc<str>>,
    highest_count: AtomicU32,
    /// When it was opened, or a worn message last came.
    troubled_at: Mutex<Instant>,
}

struct Book {
    ledger: Ledger,
    last_flush: Option<Instant>,
    /// So many pending acks are sent at once, or the broker would run out of credit.
    most_pending: usize,
    timer_is_set: bool,
}

impl Link {
    pub(super) fn new(channel: Arc<dyn Channel>, earlier_links: u32) -> Self {
        let book = Book { ledger: Ledger::default(), last_flush: None, most_pending: 1, timer_is_set: false };
        let (flush_due, ended, cancelled_on, witness, highest_count) = Default::default();
        let (book, troubled_at) = (Mutex::new(book), Mutex::new(Instant::now()));
        Self { channel, earlier_links, book, flush_due, ended, cancelled_on, witness, highest_count, troubled_at }
    }

    pub(super) fn set_window(&self, window: usize) {
        self.book.lock().most_pending = (window / 8).max(1);
    }

    pub(super) fn received(&self, tag: DeliveryTag, delivery_count: u32) {
        self.book.lock().ledger.received(tag);
        self.highest_count.fetch_max(delivery_count, Relaxed);
    }

    /// The highest delivery count that has come by.
    pub(super) fn highest_count(&self) -> u32 {
        self.highest_count.load(Relaxed)
    }

    pub(super) fn saw_worn_message(&self, now: Instant) {
        *self.troubled_at.lock() = now;
    }

    pub(super) fn is_calm(&self) -> bool {
        self.troubled_at.lock().elapsed() >= CALM
    }

    pub(super) fn is_settled(&self, tag: DeliveryTag) -> bool {
        !self.book.lock().ledger.is_open(tag)
    }

    /// False if it was settled already.
    pub(super) fn ack(&self, tag: DeliveryTag, now: Instant) -> bool {
        let mut book = self.book.lock();
        if !book.ledger.finish(tag) {
            return false;
        }
        if book.ledger.pending() >= book.most_pending || book.last_flush.is_none_or(|last| now >= last + GATHER) {
            self.send_acks(&mut book, now);
        } else if !std::mem::replace(&mut book.timer_is_set, true) {
            self.flush_due.notify_one();
        }
        true
    }

    /// Rejects or requeues. False if it was settled already.
    pub(super) fn refuse(&self, tag: DeliveryTag, settlement: fn(DeliveryTag) -> Settlement) -> bool {
        let mut book = self.book.lock();
        let was_open = book.ledger.withdraw(tag);
        if was_open {
            self.channel.settle(settlement(tag));
            book.last_flush = Some(Instant::now());
        }
        was_open
    }

    /// Says when the last settlement was sent.
    pub(super) fn flush(&self) -> Option<Instant> {
        let mut book = self.book.lock();
        book.timer_is_set = false;
        if book.ledger.pending() > 0 {
            self.send_acks(&mut book, Instant::now());
        }
        book.last_flush
    }

    fn send_acks(&self, book: &mut Book, now: Instant) {
        book.ledger.flush(|settlement| self.channel.settle(settlement));
        book.last_flush = Some(now);
    }

    /// Sends the gathered acks that no later one has taken along.
    pub(super) async fn flush_when_due(&self) -> Infallible {
        loop {
            self.flush_due.notified().await;
            sleep(GATHER).await;
            self.flush();
        }
    }

    /// Returns once the broker has read every ack so far.
    pub(super) async fn round_trip(&self) {
        self.flush();
        if let Some(queue) = self.witness.get() {
            // After an error the channel is closed, and there is nothing left to wait for.
            let _ = self.channel.inspect_queue(queue).await;
        }
    }

    /// Returns once closing the channel would lose no ack.
    pub(super) async fn land_acks(&self) {
        let mut landed = None;
        while let Some(last) = self.flush().filter(|&last| Some(last) != landed && last.elapsed() < LONG_LANDED) {
            self.round_trip().await;
            sleep(LANDING).await;
            self.round_trip().await;
            landed = Some(last);
        }
    }
}
