//! The task that moves a pipeline's messages to the broker, in order, and answers their callers.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    outlet::Outlet,
    pipeline::{Job, Shared, window_is_full},
    proven::Proven,
};
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    policy::backoff::Backoff,
};

/// How often a stalled pipeline looks whether the broker has blocked or unblocked it.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub(super) struct Driver {
    shared: Arc<Shared>,
    outlet: Option<Arc<Outlet>>,
    proven: Proven,
    /// What the outlet was given and has not confirmed. It counts towards the window even after its caller has
    /// gone, because the connection may still be holding it.
    in_flight: BTreeMap<u64, Job>,
    in_flight_bytes: usize,
    confirms: FuturesUnordered<BoxFuture<'static, (u64, Result<(), BrokerError>)>>,
    /// Whether the one message in flight must stay the only one.
    alone: bool,
    /// Failures that may be another message's fault. They are judged when nothing else is in flight.
    in_doubt: Vec<(u64, Job, BrokerError)>,
    /// When a message was last sent, or the broker was last seen to block publishers.
    awaited_since: Instant,
    /// When the next attempt to connect may be made. The broker's answer to a message resets both.
    next_connect: Option<Instant>,
    backoff: Backoff,
}

/// Why no more can be sent just now.
enum Halt {
    Idle,
    NeedsOutlet,
    Waiting,
}

impl Driver {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            outlet: None,
            proven: Proven::default(),
            in_flight: BTreeMap::new(),
            in_flight_bytes: 0,
            confirms: FuturesUnordered::new(),
            alone: false,
            in_doubt: Vec::new(),
            awaited_since: Instant::now(),
            next_connect: None,
            backoff: Backoff::default(),
        }
    }

    pub(super) async fn run(mut self) {
        loop {
            if self.in_flight.is_empty() && !self.in_doubt.is_empty() {
                self.judge_failures().await;
            }
            let busy = match self.send_what_fits() {
                Halt::NeedsOutlet => {
                    self.connect().await;
                    continue;
                }
                Halt::Waiting => true,
                Halt::Idle => !self.in_flight.is_empty(),
            };
            tokio::select! {
                biased;
                Some((number, result)) = self.confirms.next() => {
                    self.answer(number, result);
                    while let Some(Some((number, result))) = self.confirms.next().now_or_never() {
                        self.answer(number, result);
                    }
                }
                () = self.shared.arrived.notified() => {}
                () = sleep(LOOK_AGAIN), if busy => {}
            }
        }
    }

    fn send_what_fits(&mut self) -> Halt {
        let blocked = self.outlet.as_ref().and_then(|outlet| outlet.channel.blocked());
        if blocked.is_some() {
            self.awaited_since = Instant::now();
        } else if !self.in_flight.is_empty() && self.awaited_since.elapsed() > self.shared.rules.confirm_timeout {
            self.abandon_outlet();
        }
        let usable = self.outlet.as_ref().filter(|outlet| outlet.is_usable());
        let mut line = self.shared.line.lock();
        if usable.is_some() {
            line.obstacle = blocked.as_ref().map(|reason| format!("the broker is blocking publishers: {reason}"));
        }
        let mut batch = Vec::new();
        let halt = loop {
            let Some(next) = line.waiting.first_entry() else { break Halt::Idle };
            let in_flight = self.in_flight.len() + batch.len();
            let alone = next.get().suspect || !self.proven.covers(&next.get().message);
            if !self.in_doubt.is_empty() || (in_flight > 0 && (alone || self.alone || usable.is_none())) {
                break Halt::Waiting;
            }
            // A message that waits here can still be withdrawn; one in a blocked connection's buffer cannot.
            if (usable.is_some() && blocked.is_some()) || window_is_full(in_flight, self.in_flight_bytes) {
                break Halt::Waiting;
            }
            if usable.is_none_or(|outlet| alone && outlet.is_awaited()) {
                break Halt::NeedsOutlet;
            }
            self.alone = alone;
            self.in_flight_bytes += next.get().message.body.len();
            batch.push(next.remove_entry());
        };
        drop(line);
        if let Some(outlet) = usable.filter(|_| !batch.is_empty()) {
            self.awaited_since = Instant::now();
            for (number, job) in batch {
                let confirm = outlet.channel.publish(job.message.clone());
                self.confirms.push(confirm.map(move |result| (number, result)).boxed());
                self.in_flight.insert(number, job);
            }
        }
        halt
    }

    /// Confirms that never come, as from a queue without a leader, must not hold the window for ever.
    fn abandon_outlet(&mut self) {
        self.outlet = None;
        self.confirms.clear();
        self.in_flight_bytes = 0;
        let text = format!("no confirm within {:?}", self.shared.rules.confirm_timeout);
        let in_doubt = std::mem::take(&mut self.in_doubt).into_iter().map(|(_, job, _)| job);
        for mut job in in_doubt.chain(std::mem::take(&mut self.in_flight).into_values()) {
            job.may_have_arrived = true;
            job.fail(BrokerError::new(BrokerErrorKind::TimedOut, &text));
        }
    }

    async fn connect(&mut self) {
        let Shared { broker, rules, line, .. } = &*self.shared;
        if self.outlet.take().is_some_and(|outlet| !outlet.channel.is_open()) {
            self.proven = Proven::default();
        }
        if let Some(due) = self.next_connect {
            sleep_until(due).await;
        }
        line.lock().obstacle.get_or_insert_with(|| "the broker has not opened a channel yet".to_owned());
        let opened = timeout(rules.confirm_timeout, Outlet::open(broker.clone(), rules.callers.clone())).await;
        let no_answer =
            |_| Err(BrokerError::new(BrokerErrorKind::TimedOut, "the broker did not open a channel in time"));
        // It grows after a success too, in case the outlet dies before it confirms anything.
        self.next_connect = Some(Instant::now() + self.backoff.next_wait(fastrand::f64()));
        match opened.unwrap_or_else(no_answer) {
            Ok(outlet) => self.outlet = Some(Arc::new(outlet)),
            Err(error) => {
                tracing::debug!(%error, "could not open a channel to publish on");
                let mut line = line.lock();
                line.obstacle = Some(error.to_string());
                if !rules.waits_for_broker || matches!(error.kind(), BrokerErrorKind::Login | BrokerErrorKind::Tls) {
                    std::mem::take(&mut line.waiting).into_values().for_each(|job| job.fail(error.clone()));
                }
            }
        }
    }

    fn answer(&mut self, number: u64, result: Result<(), BrokerError>) {
        let (Some(mut job), Some(outlet)) = (self.in_flight.remove(&number), &self.outlet) else { return };
        self.in_flight_bytes -= job.message.body.len();
        let kind = result.as_ref().err().map(BrokerError::kind);
        let channel_survived = matches!(kind, None | Some(BrokerErrorKind::Unroutable | BrokerErrorKind::Refused));
        if channel_survived || kind.is_some_and(blames_a_message) {
            (self.next_connect, self.backoff) = Default::default();
        }
        if channel_survived && self.alone {
            self.proven.learn(&job.message);
        }
        // One queue may have taken what another refused.
        job.may_have_arrived |= kind == Some(BrokerErrorKind::Refused) && !job.message.exchange.is_empty();
        match result {
            Ok(()) => drop(job.caller.send(Ok(outlet.clone()))),
            Err(error) if channel_survived => job.fail(error),
            Err(error) if self.alone && blames_a_message(error.kind()) => {
                // The culprit is known, so what was proven still holds.
                self.outlet = None;
                job.may_have_arrived &= error.kind() != BrokerErrorKind::Invalid;
                job.fail(error);
            }
            Err(error) => self.in_doubt.push((number, job, error)),
        }
    }

    /// Fails each message in doubt, or puts it back in its old place in the line.
    async fn judge_failures(&mut self) {
        let message_at_fault = self.in_doubt.iter().any(|(_, _, error)| blames_a_message(error.kind()));
        let mut longest_wait = Duration::ZERO;
        for (number, mut job, error) in self.in_doubt.drain(..) {
            job.may_have_arrived = true;
            if message_at_fault {
                job.suspect = true;
            } else {
                job.lost_connections += 1;
                let Some(wait) = self.shared.rules.wait_before_resending(job.lost_connections) else {
                    job.fail(error);
                    continue;
                };
                longest_wait = longest_wait.max(wait);
            }
            let mut line = self.shared.line.lock();
            if !job.caller.is_closed() {
                line.waiting.insert(number, job);
            }
        }
        if !longest_wait.is_zero() {
            sleep(longest_wait).await;
        }
    }
}

/// Whether the broker closed the channel, or the client refused, because of something that was published.
fn blames_a_message(kind: BrokerErrorKind) -> bool {
    use BrokerErrorKind::{AccessRefused, Invalid, Mismatch, NotFound};
    matches!(kind, NotFound | AccessRefused | Invalid | Mismatch)
}
