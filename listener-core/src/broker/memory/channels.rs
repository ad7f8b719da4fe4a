//! The server's side of a channel: consumers, deliveries and settlements.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    queue::{Consumer, Inbox, Stored},
    server::{Id, Server},
};
use crate::{
    broker::{
        BrokerError,
        BrokerErrorKind::{Closed, InUse, Mismatch},
        ConsumerSpec, DIRECT_REPLY_TO, Settlement,
    },
    message::DeliveryTag,
};

pub(super) struct ChannelState {
    pub connection: Id,
    /// The consumer of direct replies.
    pub replies: Option<Consumer>,
    last_tag: u64,
    unsettled: BTreeMap<DeliveryTag, Unsettled>,
}

struct Unsettled {
    queue: Arc<str>,
    /// Tells the queue from a later one of the same name.
    queue_id: Id,
    consumer: Id,
    stored: Stored,
}

#[derive(Clone, Copy)]
enum Fate {
    Done,
    Rejected,
    Returned,
}

impl ChannelState {
    pub(super) fn next_tag(&mut self) -> DeliveryTag {
        self.last_tag += 1;
        DeliveryTag(self.last_tag)
    }
}

pub(super) fn closed() -> BrokerError {
    BrokerError::new(Closed, "the channel is closed")
}

impl Server {
    pub(super) fn open_channel(&mut self, connection: Id) -> Id {
        let id = self.new_id();
        self.channels.insert(id, ChannelState { connection, replies: None, last_tag: 0, unsettled: BTreeMap::new() });
        id
    }

    /// Runs a request, given its connection. A refusal closes the channel.
    pub(super) fn request<T>(
        &mut self,
        channel: Id,
        request: impl FnOnce(&mut Self, Id) -> Result<T, BrokerError>,
    ) -> Result<T, BrokerError> {
        let connection = self.channels.get(&channel).ok_or_else(closed)?.connection;
        request(self, connection).inspect_err(|error| self.close_channels(&[channel], Some(error)))
    }

    /// All of them lose their consumers first, so that none is handed what another gives back.
    pub(super) fn close_channels(&mut self, ids: &[Id], error: Option<&BrokerError>) {
        let mut channels: Vec<_> = ids.iter().filter_map(|id| self.channels.remove(id)).collect();
        let (mut touched, consumers) = self.take_consumers(|consumer| ids.contains(&consumer.channel));
        for consumer in consumers.into_iter().chain(channels.iter_mut().filter_map(|channel| channel.replies.take())) {
            error.into_iter().for_each(|error| drop(consumer.inbox.send(Err(error.clone()))));
        }
        let unsettled = channels.into_iter().flat_map(|channel| channel.unsettled.into_values()).collect();
        touched.extend(self.release(unsettled, Fate::Returned));
        touched.iter().for_each(|queue| self.serve(queue));
    }

    pub(super) fn consume(&mut self, channel: Id, spec: &ConsumerSpec, inbox: Inbox) -> Result<(), BrokerError> {
        let id = self.new_id();
        let consumer = Consumer { id, channel, spec: spec.clone(), unsettled: 0, inbox };
        self.request(channel, |server, connection| {
            let mut all = server.queues.values().flat_map(|queue| &queue.consumers);
            if all.any(|other| other.channel == channel && other.spec.tag == spec.tag) {
                let why = format!("NOT_ALLOWED - attempt to reuse consumer tag '{}'", spec.tag);
                server.end_connections(&[connection], &why);
                return Err(BrokerError::new(Closed, why));
            }
            if spec.queue == DIRECT_REPLY_TO {
                let replies = &mut server.channels.get_mut(&channel).ok_or_else(closed)?.replies;
                if !spec.no_ack || replies.replace(consumer).is_some() {
                    let why = "PRECONDITION_FAILED - a channel has one reply consumer, which cannot acknowledge";
                    return Err(BrokerError::new(Mismatch, why));
                }
                return Ok(());
            }
            let queue = server.queue(connection, &spec.queue)?;
            let taken = queue.consumers.iter().any(|other| other.spec.exclusive || spec.exclusive);
            // A quorum queue ignores `exclusive`.
            if !queue.is_quorum() && (taken || (spec.exclusive && queue.has_single_active_consumer())) {
                return Err(BrokerError::new(
                    InUse,
                    format!("ACCESS_REFUSED - queue '{}' in exclusive use", spec.queue),
                ));
            }
            queue.consumers.push(consumer);
            let name = queue.name.clone();
            server.serve(&name);
            Ok(())
        })
    }

    pub(super) fn cancel(&mut self, channel: Id, chosen: impl Fn(&Consumer) -> bool) {
        if let Some(channel) = self.channels.get_mut(&channel) {
            channel.replies.take_if(|replies| chosen(replies));
        }
        let (touched, _) = self.take_consumers(|consumer| consumer.channel == channel && chosen(consumer));
        touched.iter().for_each(|queue| self.serve(queue));
    }

    fn take_consumers(&mut self, chosen: impl Fn(&Consumer) -> bool) -> (BTreeSet<Arc<str>>, Vec<Consumer>) {
        let (mut touched, mut taken) = (BTreeSet::new(), Vec::new());
        for queue in self.queues.values_mut() {
            for consumer in queue.consumers.extract_if(.., |consumer| chosen(consumer)) {
                touched.insert(queue.name.clone());
                taken.push(consumer);
            }
        }
        (touched, taken)
    }

    /// Hands a message to the consumer at this position, which then waits for the others to have their turn.
    pub(super) fn deliver(&mut self, name: &Arc<str>, position: usize, stored: Stored) {
        let queue = self.queues.get_mut(name).expect("the queue is being served");
        let mut consumer = queue.consumers.remove(position);
        let channel = self.channels.get_mut(&consumer.channel).expect("a consumer ends with its channel");
        let tag = channel.next_tag();
        let _ = consumer.inbox.send(Ok(queue.delivery(&stored, tag)));
        if !consumer.spec.no_ack {
            consumer.unsettled += 1;
            queue.unacked += 1;
            channel
                .unsettled
                .insert(tag, Unsettled { queue: name.clone(), queue_id: queue.id, consumer: consumer.id, stored });
        }
        queue.consumers.push(consumer);
    }

    pub(super) fn settle(&mut self, id: Id, settlement: Settlement) {
        let Some(channel) = self.channels.get_mut(&id) else { return };
        let (first, last, fate) = match settlement {
            Settlement::Ack(tag) => (tag, tag, Fate::Done),
            Settlement::AckThrough(tag) => (DeliveryTag(0), tag, Fate::Done),
            Settlement::Reject(tag) => (tag, tag, Fate::Rejected),
            Settlement::Requeue(tag) => (tag, tag, Fate::Returned),
        };
        if !channel.unsettled.contains_key(&last) {
            self.violations.push(format!("{settlement:?} on channel {id}, where that tag is not unsettled"));
            let error = BrokerError::new(Mismatch, format!("PRECONDITION_FAILED - unknown delivery tag {}", last.0));
            return self.close_channels(&[id], Some(&error));
        }
        let settled = channel.unsettled.extract_if(first..=last, |_, _| true).map(|(_, settled)| settled).collect();
        self.release(settled, fate).iter().for_each(|queue| self.serve(queue));
    }

    /// Returns the queues that now need serving.
    fn release(&mut self, deliveries: Vec<Unsettled>, fate: Fate) -> BTreeSet<Arc<str>> {
        let (mut touched, mut dead) = (BTreeSet::new(), Vec::new());
        for Unsettled { queue: name, queue_id, consumer, stored } in deliveries {
            let Some(queue) = self.queues.get_mut(&name).filter(|queue| queue.id == queue_id) else { continue };
            queue.unacked -= 1;
            if let Some(consumer) = queue.consumers.iter_mut().find(|other| other.id == consumer) {
                consumer.unsettled -= 1;
            }
            match fate {
                Fate::Done => {}
                Fate::Rejected => dead.push((name.clone(), stored, "rejected")),
                Fate::Returned => {
                    dead.extend(queue.take_back(stored).map(|over| (name.clone(), over, "delivery_limit")))
                }
            }
            touched.insert(name);
        }
        // Last, because a dead letter serves its target, which may be one of the queues above.
        dead.into_iter().for_each(|(queue, stored, reason)| self.dead_letter(&queue, stored, reason));
        touched
    }
}
