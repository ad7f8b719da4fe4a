//! The callers' side of one ordered stream of messages. Its [`Driver`] does the sending.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use listener_config::RetrySettings;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{driver::Driver, error::Unconfirmed, outlet::Outlet, reply::Callers};
use crate::{
    broker::{Broker, BrokerError, BrokerErrorKind},
    message::Outgoing,
    policy::retry::wait_after,
};

/// The most unconfirmed messages, and the most bytes in their bodies. One message may be larger.
const WINDOW: (usize, usize) = (1024, 32 << 20);

pub(super) fn window_is_full(messages: usize, bytes: usize) -> bool {
    messages >= WINDOW.0 || bytes >= WINDOW.1
}

pub(super) struct Pipeline {
    shared: Arc<Shared>,
    /// Started by the first message. If it panics, its callers get errors and the next message starts another.
    driver: Mutex<Option<AbortOnDropHandle<()>>>,
}

pub(super) struct Rules {
    /// Whether messages wait for a broker that is away, or fail with the first attempt to connect.
    pub waits_for_broker: bool,
    pub confirm_timeout: Duration,
    pub retry: Option<RetrySettings>,
    /// Who gets the direct replies, if these messages are requests.
    pub callers: Option<Arc<Callers>>,
}

impl Rules {
    /// `None` when a message that has lost this many connections is not sent again.
    pub(super) fn wait_before_resending(&self, attempts: u32) -> Option<Duration> {
        let retry = self.retry.as_ref().filter(|retry| retry.max_attempts.is_none_or(|most| attempts < most.get()))?;
        Some(wait_after(retry, attempts))
    }
}

pub(super) struct Shared {
    pub broker: Arc<dyn Broker>,
    pub rules: Rules,
    pub line: Mutex<Line>,
    pub arrived: Notify,
}

#[derive(Default)]
pub(super) struct Line {
    /// By number. Bounded by the callers: each entry has a live [`Ticket`], which takes it away when dropped.
    pub waiting: BTreeMap<u64, Job>,
    /// Why nothing is being sent, to explain a timeout.
    pub obstacle: Option<String>,
    last_number: u64,
    stopped: bool,
}

pub(super) struct Job {
    pub message: Outgoing,
    pub caller: oneshot::Sender<Result<Arc<Outlet>, Unconfirmed>>,
    pub lost_connections: u32,
    pub may_have_arrived: bool,
    /// It was in flight when somebody's message closed the channel, and must go alone to tell whose.
    pub suspect: bool,
}

impl Job {
    pub(super) fn fail(self, cause: BrokerError) {
        let _ = self.caller.send(Err(unconfirmed(cause, self.may_have_arrived, self.message)));
    }
}

fn unconfirmed(cause: BrokerError, may_have_arrived: bool, message: Outgoing) -> Unconfirmed {
    Unconfirmed { cause, may_have_arrived, destination: Some((message.exchange, message.routing_key)) }
}

impl Pipeline {
    pub(super) fn new(broker: Arc<dyn Broker>, rules: Rules) -> Self {
        let shared = Shared { broker, rules, line: Mutex::default(), arrived: Notify::new() };
        Self { shared: Arc::new(shared), driver: Mutex::new(None) }
    }

    /// Puts a message at the end of the line.
    pub(super) fn submit(&self, message: Outgoing) -> Ticket<'_> {
        let (caller, answer) = oneshot::channel();
        let job = Job { message, caller, lost_connections: 0, may_have_arrived: false, suspect: false };
        let mut line = self.shared.line.lock();
        line.last_number += 1;
        let number = line.last_number;
        if !line.stopped {
            line.waiting.insert(number, job);
            let mut driver = self.driver.lock();
            if driver.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
                *driver = Some(AbortOnDropHandle::new(tokio::spawn(Driver::new(self.shared.clone()).run())));
            }
        }
        drop(line);
        self.shared.arrived.notify_one();
        Ticket { shared: &self.shared, number, answer, is_over: false }
    }

    /// Ends the driver and its channel for good. Whoever still waits gets an error.
    pub(super) fn stop(&self) {
        let mut line = self.shared.line.lock();
        line.stopped = true;
        line.waiting.clear();
        self.driver.lock().take();
    }
}

/// A caller's claim on its message's result. Dropping it withdraws a message that has not been sent.
pub(super) struct Ticket<'a> {
    shared: &'a Shared,
    number: u64,
    answer: oneshot::Receiver<Result<Arc<Outlet>, Unconfirmed>>,
    /// It was answered or withdrawn.
    is_over: bool,
}

impl Ticket<'_> {
    /// The outlet by which the message was confirmed. `limit` is the whole time allowed, of which `spent` is gone.
    pub(super) async fn confirmed(mut self, limit: Duration, spent: Duration) -> Result<Arc<Outlet>, Unconfirmed> {
        self.wait(limit, spent).await
    }

    /// Gives up only a message that has not been sent. Of one that has, `overdue` hears each time that `limit` passes.
    pub(super) async fn seen_through(
        mut self,
        limit: Duration,
        mut overdue: impl FnMut(BrokerError),
    ) -> Result<(), BrokerError> {
        loop {
            match self.wait(limit, Duration::ZERO).await {
                Err(unconfirmed) if !self.is_over => overdue(unconfirmed.cause),
                outcome => return outcome.map(drop).map_err(|unconfirmed| unconfirmed.cause),
            }
        }
    }

    async fn wait(&mut self, limit: Duration, spent: Duration) -> Result<Arc<Outlet>, Unconfirmed> {
        let Ok(answer) = timeout(limit.saturating_sub(spent), &mut self.answer).await else {
            return Err(self.time_out(limit));
        };
        self.is_over = true;
        answer.unwrap_or_else(|_| {
            let cause = BrokerError::new(BrokerErrorKind::Closed, "the publisher stopped");
            Err(Unconfirmed { cause, may_have_arrived: true, destination: None })
        })
    }

    fn time_out(&mut self, limit: Duration) -> Unconfirmed {
        let mut line = self.shared.line.lock();
        let obstacle = line.obstacle.as_ref().map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
        let cause = BrokerError::new(BrokerErrorKind::TimedOut, format!("no confirm within {limit:?}{obstacle}"));
        let withdrawn = line.waiting.remove(&self.number);
        self.is_over = withdrawn.is_some();
        match withdrawn {
            Some(job) => unconfirmed(cause, job.may_have_arrived, job.message),
            None => Unconfirmed { cause, may_have_arrived: true, destination: None },
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if !self.is_over {
            // Closed first, so that the driver cannot put the message back afterwards.
            self.answer.close();
            self.shared.line.lock().waiting.remove(&self.number);
        }
    }
}
