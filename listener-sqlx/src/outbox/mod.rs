//! Messages that are stored with a transaction, and sent after it.

mod entry;
mod relay;

use std::fmt;

pub(crate) use entry::{Entry, add_entries};
use listener_core::publish::{Message, Publisher};
pub(crate) use relay::{Relay, wake_relays};
use serde::Serialize;
use sqlx::Pool;

use crate::{Database, DatabaseError, migrate, store::Store};

/// The outbox outside a handler, such as in a web request. A handler uses [`Tx::publish`](crate::Tx::publish).
pub struct Outbox<Db: Database> {
    store: Store<Db>,
    publisher: Publisher,
}

impl<Db: Database> Outbox<Db> {
    /// The outbox in this pool's database. It runs the migrations that are lacking.
    pub async fn open(pool: Pool<Db>, publisher: Publisher) -> Result<Self, DatabaseError> {
        migrate(&pool).await?;
        Ok(Self { store: Store::new(pool), publisher })
    }

    /// Stores a message in your transaction, given as `&mut tx`. It is sent if and when that commits, at least once,
    /// after the messages with the same key that were committed before this call.
    ///
    /// Call it after the statements that lock the key's rows, so that rival transactions publish in commit order.
    pub async fn publish(
        &self,
        transaction: &mut Db::Connection,
        key: impl Serialize,
        message: Message,
    ) -> Result<(), DatabaseError> {
        let entry = Entry::new(&key, self.publisher.prepare(message))?;
        Ok(add_entries::<Db>(transaction, &[entry]).await?)
    }

    /// Sends stored messages until `stop` completes, outlasting failures of the broker and the database.
    ///
    /// A service in which some handler takes `Tx` runs a relay already. More than one do no harm.
    pub async fn relay(&self, stop: impl Future<Output = ()>) {
        Relay::new(self.store.clone(), self.publisher.clone()).run(stop).await;
    }
}

impl<Db: Database> Clone for Outbox<Db> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), publisher: self.publisher.clone() }
    }
}

impl<Db: Database> fmt::Debug for Outbox<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox").field("database", &Db::NAME).finish_non_exhaustive()
    }
}
