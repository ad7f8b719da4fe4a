//! The note on the broker that names the suspect which an ordered listener is about to run.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Container,
    declarations::{Declarer, Obstacle, Presence},
    item::Item,
};
use crate::{
    broker::{ConsumerSpec, Purpose, Queue},
    container::plan::{Step, Target},
    handler::Meta,
    message::{Outgoing, Properties, stored},
};

/// The same for each delivery of one message, in any process.
pub(super) fn fingerprint(meta: &Meta) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let parts = [meta.message_id().unwrap_or_default().as_bytes(), meta.routing_key().as_bytes(), meta.raw_body()];
    parts.into_iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

impl Container {
    /// Records on the broker how often this message has been started without the process surviving it.
    pub(super) async fn write_note(&self, item: &Item, strikes: u32) {
        let mut queue = Queue::keeping(stored::notes_queue(item.meta.queue()));
        queue.arguments.insert("x-max-length".to_owned(), 1.into());
        let note = Outgoing {
            routing_key: queue.name.clone(),
            mandatory: true,
            properties: Properties { persistent: true, ..Default::default() },
            body: format!("{} {strikes}", fingerprint(&item.meta)).into(),
            ..Default::default()
        };
        let target = Target::queue(&note.routing_key, vec![Step::SideQueueIfMissing(queue)]);
        // An alarm must not hold the line for as long as it lasts.
        let overdue = CancellationToken::new();
        overdue.run_until_cancelled(self.send_to(&target, &note, |_| overdue.cancel())).await;
    }

    /// Takes the note that an earlier process left, once for each channel: later notes are this process's own.
    pub(super) async fn read_note(&self, item: &Item) -> Result<Option<(u32, u32)>, Obstacle> {
        if let Some(note) = item.feed.note.get() {
            return Ok(*note);
        }
        let (broker, queue) = (&self.commons.broker, stored::notes_queue(item.meta.queue()));
        let mut note = None;
        if matches!(Declarer::new(broker).inspect(&queue).await?, Presence::Seen(facts) if facts.ready > 0) {
            let channel = broker.channel(Purpose::Consume).await?;
            let reader = ConsumerSpec { queue, tag: "note".to_owned(), prefetch: 1, ..Default::default() };
            let mut notes = channel.consume(&reader).await?;
            if let Ok(Some(delivery)) = timeout(Duration::from_secs(2), notes.next()).await {
                let delivery = delivery?;
                let text = String::from_utf8_lossy(&delivery.body);
                note = text.split_once(' ').and_then(|(named, strikes)| named.parse().ok().zip(strikes.parse().ok()));
            }
            channel.close().await;
        }
        Ok(*item.feed.note.get_or_init(|| note))
    }
}
