//! Moves deliveries from a channel's consumers into the lanes.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
};

use futures_util::StreamExt;
use listener_config::Prefetch;
use parking_lot::Mutex;
use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};

use super::{
    Container,
    held::{Held, Stage},
    item::{Care, Feed, Item},
    link::Link,
};
use crate::{
    broker::{BrokerError, BrokerErrorKind, Deliveries},
    handler::{Meta, OrderKey},
    message::{DeadLetterReason, Delivery, DeliveryTag, Failure, stored},
    policy::redelivery::Treatment,
};

/// Deliveries that did not fit in `max-buffered-bytes`. Their bodies are gone, and they are requeued once the
/// window has shrunk or the buffer has room.
pub(super) type Overflow = Mutex<Vec<(Arc<Feed>, DeliveryTag)>>;

pub(super) struct Intake<'a> {
    pub(super) container: &'a Arc<Container>,
    pub(super) link: &'a Link,
    /// Bounded by the consumers of one channel.
    pub(super) new_feeds: UnboundedReceiver<(Arc<Feed>, Deliveries)>,
    pub(super) overflow: &'a Overflow,
    /// Goes on from channel to channel, as the lanes do.
    pub(super) last_turn: &'a mut u64,
}

impl Intake<'_> {
    /// Ends when the channel fails.
    pub(super) async fn run(mut self) -> BrokerError {
        let (mut feeds, mut burst, mut items) = (Vec::new(), Vec::new(), Vec::new());
        poll_fn(|context| {
            while let Poll::Ready(Some(feed)) = self.new_feeds.poll_recv(context) {
                feeds.push(feed);
            }
            let mut ended = Vec::new();
            for (index, (feed, deliveries)) in feeds.iter_mut().enumerate() {
                match self.read(feed, deliveries, &mut burst, context) {
                    Ok(has_ended) => ended.extend(has_ended.then_some(index)),
                    Err(error) => return Poll::Ready(error),
                }
            }
            self.admit(&mut burst, &mut items);
            for index in ended.into_iter().rev() {
                feeds.swap_remove(index).0.has_ended.store(true, Relaxed);
            }
            Poll::Pending
        })
        .await
    }

    /// Says whether the stream has ended.
    fn read(
        &self,
        feed: &Arc<Feed>,
        deliveries: &mut Deliveries,
        burst: &mut Vec<(Arc<Feed>, Delivery)>,
        context: &mut Context<'_>,
    ) -> Result<bool, BrokerError> {
        loop {
            match deliveries.poll_next_unpin(context) {
                Poll::Ready(Some(delivery)) => burst.push((feed.clone(), delivery?)),
                Poll::Pending => return Ok(false),
                Poll::Ready(None) if !self.link.channel.is_open() => {
                    return Err(BrokerError::new(BrokerErrorKind::Closed, "the channel was closed"));
                }
                Poll::Ready(None) => {
                    if !feed.is_cancelled.load(Relaxed) {
                        self.link.cancelled_on.get_or_init(|| feed.place.queue.clone());
                        self.container.attention.notify_one();
                    }
                    return Ok(true);
                }
            }
        }
    }

    fn admit(&mut self, burst: &mut Vec<(Arc<Feed>, Delivery)>, items: &mut Vec<Item>) {
        // In the broker's order, so that acks coalesce across consumers.
        burst.sort_by_key(|(_, delivery)| delivery.tag);
        let Some((_, last)) = burst.last() else { return };
        let highest_count = burst.iter().map(|(_, delivery)| stored::delivery_count(delivery)).max().unwrap_or(0);
        self.link.received(last.tag, highest_count);
        let (container, now) = (self.container, Instant::now());
        if container.is_worn(highest_count) {
            self.link.saw_worn_message(now);
        }

        let mut floor = container.floor.lock();
        let (settings, batch, mut bytes) = (floor.settings.clone(), floor.batch(), floor.buffered_bytes);
        let mut lacking = floor.lacking();
        for (feed, delivery) in burst.iter() {
            let counts = &mut floor.meter.counts[feed.place.index];
            counts.received += 1;
            counts.redelivered += u64::from(delivery.redelivered);
            floor.meter.work.received += 1;
            floor.meter.work.received_bytes += delivery.body.len() as u64;
        }
        drop(floor);

        let is_budgeted = settings.prefetch == Prefetch::Auto && !container.layout.single_consumer;
        let mut overflowed = false;
        for (feed, delivery) in burst.drain(..) {
            feed.unsettled.fetch_add(1, Relaxed);
            let is_over = is_budgeted && bytes > settings.max_buffered_bytes && lacking == 0;
            if is_over && feed.prefetch > batch && stored::delivery_count(&delivery) == 0 {
                self.overflow.lock().push((feed, delivery.tag));
                overflowed = true;
                continue;
            }
            (bytes, lacking) = (bytes + delivery.body.len() as u64, lacking.saturating_sub(1));
            *self.last_turn += 1;
            let meta = Meta::new(delivery, feed.source.clone());
            let item = Item { meta, feed, turn: *self.last_turn, arrived: now, care: Care::None, is_acked: false };
            items.extend(self.sort_out(item, settings.max_body_size));
        }

        let mut floor = container.floor.lock();
        items.drain(..).for_each(|item| floor.push(item));
        floor.rouse(0);
        if std::mem::take(&mut floor.is_dormant) || overflowed {
            container.attention.notify_one();
        }
    }

    /// Gives it back, with its key, unless it must not reach a worker.
    fn sort_out(&self, mut item: Item, max_body_size: u64) -> Option<Item> {
        let container = self.container;
        let held = |item| Held::new(container, item, false, Stage::Copying);
        if item.size() > max_body_size {
            let text = format!("its body has {} bytes, more than max-body-size ({max_body_size})", item.size());
            held(item).send_on(|held| held.condemn(DeadLetterReason::Undecodable, Failure::undecodable(text)));
            return None;
        }
        item.care = match container.treatment(&item) {
            Treatment::Run => Care::None,
            Treatment::RunAlone => Care::Alone,
            Treatment::RunAloneAfterNote => Care::AloneAfterNote,
            Treatment::SetAside => {
                held(item).send_on(Held::set_aside);
                return None;
            }
            Treatment::MoveToTail => {
                held(item).send_on(Held::reset_count);
                return None;
            }
            Treatment::DeadLetter => {
                held(item).send_on(Held::give_up);
                return None;
            }
        };
        if !container.layout.is_ordered() {
            // While a suspect waits here, other messages' crashes would be counted against it.
            item.turn = if item.feed.of_suspects { 0 } else { item.turn };
            return Some(item);
        }
        let key = || container.keys.as_ref().map_or(OrderKey::SHARED, |keys| keys.key(&item.meta));
        match catch_unwind(AssertUnwindSafe(key)) {
            Ok(key) => item.meta.set_order_key(key),
            Err(panic) => {
                let failure = Failure::permanent(format!("its order_by {}", Failure::from_panic(&*panic).message()));
                held(item).send_on(|held| held.condemn(DeadLetterReason::Permanent, failure));
                return None;
            }
        }
        Some(item)
    }
}
