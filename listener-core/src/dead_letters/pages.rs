//! Reads a queue of any length in bounded memory, and leaves what stays in its old order.
//!
//! AMQP has no way to look but to take messages and give them back. A quorum queue puts what it gets back behind
//! what it got back earlier, so the order holds only if everything is taken before anything is returned, and is
//! returned in order. The broker sorts what one closing channel returns. So each page has a channel of its own,
//! which holds its letters on the broker while we keep only their number, and the channels close in order.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use super::{
    DeadLetterError, DeadLetterErrorKind,
    pace::{MOST_AT_ONCE, MOST_BYTES_AT_ONCE},
};
use crate::{
    broker::{Broker, Channel, ConsumerSpec, Deliveries, Purpose, Settlement},
    message::{Delivery, DeliveryTag},
};

const CONSUMER_TAG: &str = "rabbit-listener.dead-letters";

/// Small, because nothing is known yet about the size of the letters.
const FIRST_PAGE: usize = 8;

/// Past half of this many channels, pages grow so that the rest of the queue fits into the other half.
const MOST_CHANNELS: usize = 512;

/// How long a silence may last before the queue is asked whether it still has letters.
const SILENCE: Duration = Duration::from_secs(1);
const MOST_SILENCES: u32 = 30;

/// How long the letters of a closed channel get to show up in the queue.
const RETURN_TIME: Duration = Duration::from_secs(3);

pub(super) struct Pages<'a> {
    broker: &'a dyn Broker,
    queue: &'a str,
    unread: usize,
    /// In the order of reading.
    open: Vec<Page>,
    next_size: usize,
}

struct Page {
    channel: Arc<dyn Channel>,
    /// Its deliveries have the tags from 1 to this.
    size: u64,
    removed: u64,
}

impl<'a> Pages<'a> {
    /// Reads no more than `total` letters, so that it ends however many arrive meanwhile.
    pub(super) fn new(broker: &'a dyn Broker, queue: &'a str, total: u64) -> Self {
        Self { broker, queue, unread: total as usize, open: Vec::new(), next_size: FIRST_PAGE }
    }

    /// The next letters, normally at most `most`. None are left when it is empty.
    pub(super) async fn next(&mut self, most: usize) -> Result<Vec<Delivery>, DeadLetterError> {
        if self.unread == 0 {
            return Ok(Vec::new());
        }
        let channels_left = MOST_CHANNELS.saturating_sub(self.open.len()).max(1);
        let least = if channels_left > MOST_CHANNELS / 2 { 1 } else { self.unread.div_ceil(channels_left) };
        let mut page = self.take(self.next_size.min(most).max(least).min(self.unread)).await?;
        page.truncate(self.unread);
        self.unread = if page.is_empty() { 0 } else { self.unread - page.len() };
        let largest = page.iter().map(|letter| letter.body.len()).fold(1, usize::max);
        self.next_size = (MOST_BYTES_AT_ONCE / largest).min(self.next_size * 8).clamp(1, MOST_AT_ONCE);
        Ok(page)
    }

    /// Removes letters of the latest page from the queue. Tags must ascend, from call to call too.
    pub(super) fn remove(&mut self, tags: &[DeliveryTag]) {
        let (Some(page), Some(&last)) = (self.open.last_mut(), tags.last()) else { return };
        page.removed += tags.len() as u64;
        if page.removed == last.0 {
            page.channel.settle(Settlement::AckThrough(last));
        } else {
            tags.iter().for_each(|&tag| page.channel.settle(Settlement::Ack(tag)));
        }
    }

    /// Letters that the broker has taken back would be read twice, in place of others.
    pub(super) fn check_held(&self) -> Result<(), DeadLetterError> {
        if self.open.iter().all(|page| page.channel.is_open()) {
            return Ok(());
        }
        Err(failure(format!(
            "the letters went back to {:?}: the connection was lost, or they were held past the broker's consumer \
             timeout. Run it again for the rest",
            self.queue
        )))
    }

    /// Gives back what was not removed, and waits until the queue has it.
    pub(super) async fn give_back(mut self) -> Result<(), DeadLetterError> {
        if self.open.last().is_some_and(|page| page.removed > 0) {
            self.take(1).await?;
        }
        self.check_held()?;
        let asking = self.broker.channel(Purpose::Consume).await?;
        let mut patience = RETURN_TIME;
        for Page { channel, size, removed } in self.open {
            let ready = async || asking.inspect_queue(self.queue).await.map(|facts| u64::from(facts.ready));
            let expected = ready().await? + size - removed;
            channel.close().await;
            let closed = Instant::now();
            while ready().await? < expected {
                if closed.elapsed() >= patience {
                    // Somebody else is taking them, so there is no order left to keep.
                    patience = Duration::ZERO;
                    break;
                }
                sleep(Duration::from_millis(2)).await;
            }
        }
        Ok(())
    }

    /// Opens a page, and so makes sure of the acks of the one before.
    ///
    /// A channel holds back its acks to a quorum queue while many are unanswered, and loses them if it closes then.
    /// Its answer to a request shows that it has seen them all. A new consumer is answered only after the queue has
    /// answered those that were sent, which releases the rest.
    async fn take(&mut self, wanted: usize) -> Result<Vec<Delivery>, DeadLetterError> {
        self.check_held()?;
        let channel = self.broker.channel(Purpose::Consume).await?;
        let earlier = self.open.last().map_or(&channel, |page| &page.channel);
        let expected = wanted.min(earlier.inspect_queue(self.queue).await?.ready as usize).min(u16::MAX.into());
        let (queue, tag, prefetch) = (self.queue.to_owned(), CONSUMER_TAG.to_owned(), expected.max(1) as u16);
        let mut deliveries = channel.consume(&ConsumerSpec { queue, tag, prefetch, ..ConsumerSpec::default() }).await?;
        let mut page = self.receive(&*channel, &mut deliveries, expected).await?;
        channel.cancel(CONSUMER_TAG).await?;
        while let Some(late) = deliveries.next().await {
            page.push(late?);
        }
        if let Some(emptied) = self.open.pop_if(|page| page.removed == page.size) {
            emptied.channel.close().await;
        }
        self.open.push(Page { channel, size: page.len() as u64, removed: 0 });
        Ok(page)
    }

    async fn receive(
        &self,
        channel: &dyn Channel,
        deliveries: &mut Deliveries,
        expected: usize,
    ) -> Result<Vec<Delivery>, DeadLetterError> {
        let (mut page, mut silences) = (Vec::with_capacity(expected), 0);
        while page.len() < expected {
            match timeout(SILENCE, deliveries.next()).await {
                Ok(Some(delivery)) => {
                    page.push(delivery?);
                    silences = 0;
                }
                Ok(None) => return Err(failure(format!("the queue {:?} was deleted, or lost its node", self.queue))),
                // They have expired or gone to another consumer, unless they are still on their way to us.
                Err(_) if silences > 1 && channel.inspect_queue(self.queue).await?.ready == 0 => break,
                Err(_) if silences < MOST_SILENCES => silences += 1,
                Err(_) => {
                    return Err(failure(format!(
                        "the queue {:?} has letters and delivers none. Stop its single active consumer, if it has one",
                        self.queue
                    )));
                }
            }
        }
        Ok(page)
    }
}

fn failure(text: String) -> DeadLetterError {
    DeadLetterError::new(DeadLetterErrorKind::Broker, text)
}
