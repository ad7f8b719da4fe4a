//! Sends what the outbox holds.
//!
//! A key's next message leaves only after the one before it is confirmed, and a row is removed only after that too. So
//! order and safety hold however many relays run at once. The lease merely spares the duplicates.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures_util::future::join_all;
use listener_core::publish::{PublishErrorKind, Publisher};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::entry::Stored;
use crate::{
    Database,
    database::Parameter::{Number, Numbers, Text, Texts},
    store::Store,
};

const ROUND_MESSAGES: i64 = 500;
const ROUND_BYTES: i64 = 16 << 20;
/// A round starts no message after this long, so that the lease is renewed in time.
const ROUND_TIME: Duration = Duration::from_secs(2);
const LEASE: Duration = Duration::from_secs(10);
/// How often to look for messages without the lease.
const IDLE_POLL: Duration = Duration::from_millis(500);
/// How often to look with it, when other instances rely on this one.
const BUSY_POLL: Duration = Duration::from_millis(50);
/// How long the lease is kept with nothing to send.
const LINGER: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How long a stopping relay goes on. What is left stays stored.
const LAST_ROUNDS: Duration = Duration::from_secs(2);

/// Shared by all relays of the process, since a needless wake-up costs one query.
static COMMITTED: Notify = Notify::const_new();

pub(crate) fn wake_relays() {
    COMMITTED.notify_waiters();
}

pub(crate) struct Relay<Db: Database> {
    store: Store<Db>,
    publisher: Publisher,
    holder: String,
    stopping: CancellationToken,
}

/// The message that stopped its key in a round.
struct Unsent {
    id: i64,
    wait: Duration,
    error: String,
    broker_is_away: bool,
}

impl<Db: Database> Relay<Db> {
    pub(crate) fn new(store: Store<Db>, publisher: Publisher) -> Self {
        Self { store, publisher, holder: format!("{:032x}", fastrand::u128(..)), stopping: CancellationToken::new() }
    }

    pub(crate) async fn run(self, stop: impl Future<Output = ()>) {
        let mut relaying = pin!(self.relay());
        tokio::select! {
            () = &mut relaying => {}
            () = stop => {
                self.stopping.cancel();
                let _ = timeout(LAST_ROUNDS, relaying).await;
            }
        }
    }

    async fn relay(&self) {
        loop {
            let (is_last, committed) = (self.stopping.is_cancelled(), COMMITTED.notified());
            let may_be_woken = self.take_turn().await.unwrap_or_else(|error| {
                tracing::warn!(target: "rabbit_listener", %error, "the outbox relay cannot use the database");
                false
            });
            if is_last {
                return;
            }
            tokio::select! {
                () = committed, if may_be_woken => {}
                () = sleep(IDLE_POLL) => {}
                () = self.stopping.cancelled() => {}
            }
        }
    }

    /// Sends until nothing is due. False if another relay is at it.
    async fn take_turn(&self) -> sqlx::Result<bool> {
        if self.store.read(Db::SQL.find_due_message, &[]).await?.is_empty() {
            return Ok(true);
        }
        let (mut renewed, mut last_work) = (None::<Instant>, Instant::now());
        while last_work.elapsed() < LINGER {
            if renewed.is_none_or(|renewed| renewed.elapsed() >= ROUND_TIME) {
                if !self.hold_lease(LEASE).await? {
                    return Ok(false);
                }
                renewed = Some(Instant::now());
            }
            let (is_last, committed) = (self.stopping.is_cancelled(), COMMITTED.notified());
            if self.round().await? {
                last_work = Instant::now();
            } else if is_last {
                break;
            } else {
                let _ = timeout(BUSY_POLL, committed).await;
            }
        }
        self.hold_lease(Duration::ZERO).await
    }

    async fn hold_lease(&self, duration: Duration) -> sqlx::Result<bool> {
        let parameters = [Text(&self.holder), Number(duration.as_millis() as i64)];
        Ok(!self.store.write(Db::SQL.take_lease, &parameters).await?.is_empty())
    }

    /// Sends the oldest messages, keys side by side. False if there were none.
    async fn round(&self) -> sqlx::Result<bool> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for row in self.store.read(Db::SQL.due_messages, &[Number(ROUND_MESSAGES), Number(ROUND_BYTES)]).await? {
            let stored = Stored::read::<Db>(&row)?;
            by_key.entry(stored.key.clone()).or_default().push(stored);
        }
        if by_key.is_empty() {
            return Ok(false);
        }
        let end = Instant::now() + ROUND_TIME;
        let results = join_all(by_key.into_values().map(|messages| self.send_in_order(messages, end))).await;
        let sent: Vec<_> = results.iter().flat_map(|(sent, _)| sent).copied().collect();
        let unsent: Vec<_> = results.into_iter().filter_map(|(_, unsent)| unsent).collect();
        if !sent.is_empty() {
            self.store.write(Db::SQL.remove_messages, &[Numbers(sent)]).await?;
        }
        self.postpone(&unsent).await?;
        Ok(true)
    }

    async fn send_in_order(&self, messages: Vec<Stored>, end: Instant) -> (Vec<i64>, Option<Unsent>) {
        use PublishErrorKind::{Closed, ConnectionLost, Login, TimedOut};
        let mut sent = Vec::new();
        for Stored { id, attempts, message, .. } in messages {
            let unsent = |error, broker_is_away| Some(Unsent { id, wait: wait_after(attempts), error, broker_is_away });
            let message = match message {
                Ok(message) => message,
                Err(error) => return (sent, unsent(format!("its properties cannot be read: {error}"), false)),
            };
            if let Err(error) = self.publisher.send(message.into()).await {
                let broker_is_away = matches!(error.kind(), Closed | ConnectionLost | Login | TimedOut);
                return (sent, unsent(error.to_string(), broker_is_away));
            }
            sent.push(id);
            if Instant::now() >= end {
                break;
            }
        }
        (sent, None)
    }

    async fn postpone(&self, unsent: &[Unsent]) -> sqlx::Result<()> {
        let Some(Unsent { id, error, .. }) = unsent.first() else { return Ok(()) };
        tracing::warn!(
            target: "rabbit_listener",
            messages = unsent.len(), first_id = id, error,
            "outbox messages could not be sent. They stay stored and hold up their keys, and will be tried again",
        );
        let parameters = [
            Numbers(unsent.iter().map(|unsent| unsent.id).collect()),
            Numbers(unsent.iter().map(|unsent| unsent.wait.as_millis() as i64).collect()),
            Texts(unsent.iter().map(|unsent| &*unsent.error).collect()),
        ];
        self.store.write(Db::SQL.postpone_messages, &parameters).await?;
        if unsent.iter().any(|unsent| unsent.broker_is_away) {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
        Ok(())
    }
}

fn wait_after(earlier_failures: i64) -> Duration {
    Duration::from_secs(1 << earlier_failures.clamp(0, 8)).min(LONGEST_WAIT)
}
