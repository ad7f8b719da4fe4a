//! The server's state, its connections and its clock.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use tokio::{
    sync::{oneshot, watch},
    time::Instant,
};

use super::{channels::ChannelState, exchange::ExchangeState, queue::QueueState, routing::Stranded};
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    message::Outgoing,
};

/// Names a connection, channel, queue, consumer or message. Never reused, and larger for what came later.
pub(super) type Id = u64;

pub(super) struct Server {
    pub exchanges: BTreeMap<String, ExchangeState>,
    pub queues: BTreeMap<Arc<str>, QueueState>,
    /// Queues that come into being when a client first looks for them.
    pub assumed: BTreeSet<String>,
    pub connections: BTreeMap<Id, Connection>,
    pub channels: BTreeMap<Id, ChannelState>,
    pub stranded: VecDeque<Stranded>,
    pub violations: Vec<String>,
    pub refusing: bool,
    pub alarm: bool,
    pub connection_attempts: u64,
    /// Nothing is due before this. Waiting consumers watch it.
    pub next_due: watch::Sender<Option<Instant>>,
    /// The time of what is being done, which is in the past while catching up.
    pub now: Instant,
    last_id: Id,
}

#[derive(Default)]
pub(super) struct Connection {
    /// Published during an alarm. The client bounds how many of its messages are unconfirmed.
    pub unread: Vec<Unread>,
}

pub(super) struct Unread {
    pub channel: Id,
    pub message: Outgoing,
    pub confirm: oneshot::Sender<Result<(), BrokerError>>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            exchanges: ExchangeState::predeclared(),
            queues: BTreeMap::new(),
            assumed: BTreeSet::new(),
            connections: BTreeMap::new(),
            channels: BTreeMap::new(),
            stranded: VecDeque::new(),
            violations: Vec::new(),
            refusing: false,
            alarm: false,
            connection_attempts: 0,
            next_due: watch::Sender::new(None),
            now: Instant::now(),
            last_id: 0,
        }
    }
}

impl Server {
    pub(super) fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn connect(&mut self) -> Result<Id, BrokerError> {
        self.connection_attempts += 1;
        if self.refusing {
            return Err(BrokerError::new(BrokerErrorKind::Unreachable, "the in-memory broker refuses connections"));
        }
        let id = self.new_id();
        self.connections.insert(id, Connection::default());
        Ok(id)
    }

    pub(super) fn end_connections(&mut self, ended: &[Id], why: &str) {
        self.connections.retain(|id, _| !ended.contains(id));
        let channels = self.channels.iter().filter(|(_, channel)| ended.contains(&channel.connection));
        let channels: Vec<_> = channels.map(|(id, _)| *id).collect();
        self.close_channels(&channels, Some(&BrokerError::new(BrokerErrorKind::Closed, why)));
        self.queues_where(|queue| queue.owner.is_some_and(|owner| ended.contains(&owner)))
            .iter()
            .for_each(|name| self.remove_queue(name));
    }

    pub(super) fn clear_alarm(&mut self) {
        self.alarm = false;
        let unread: Vec<_> = self.connections.values_mut().flat_map(|connection| connection.unread.drain(..)).collect();
        for Unread { channel, message, confirm } in unread {
            let _ = confirm.send(self.publish(channel, message));
        }
    }

    pub(super) fn queues_where(&self, wanted: impl Fn(&QueueState) -> bool) -> Vec<Arc<str>> {
        self.queues.values().filter(|queue| wanted(queue)).map(|queue| queue.name.clone()).collect()
    }

    pub(super) fn look_again_at(&self, due: Instant) {
        self.next_due.send_if_modified(|next| {
            let sooner = next.is_none_or(|next| due < next);
            if sooner {
                *next = Some(due);
            }
            sooner
        });
    }

    /// Does what has fallen due, each thing at its own time, so that it does not matter when somebody looks.
    pub(super) fn catch_up(&mut self) {
        let now = Instant::now();
        loop {
            let Some(due) = self.next_due.borrow().filter(|due| *due <= now) else { break };
            self.now = due;
            self.next_due.send_replace(None);
            self.retry_stranded();
            for name in self.queues_where(|queue| queue.next_expiry().is_some()) {
                self.serve(&name);
            }
        }
        self.now = now;
    }
}
