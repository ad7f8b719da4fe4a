use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use listener_config::AcknowledgeMode;
use listener_core::{
    handler::{Call, FromCall, Setup},
    message::Failure,
    publish::{Message, Publisher},
};
use parking_lot::Mutex;
use serde::Serialize;
use sqlx::Pool;
use tokio::sync::oneshot;

use crate::{
    Database, DatabaseError,
    layer::in_transaction,
    migrate,
    options::TxNote,
    outbox::{Entry, Relay, add_entries, wake_relays},
    prune::start_pruning,
    screen::Screens,
    store::{Open, Store},
};

/// The handler's transaction, on the `sqlx::Pool<Db>` that was given to the factory as a state.
///
/// It commits after the handler has succeeded and before the message is acked, and rolls back on a failure, a panic or
/// a timeout. As with sqlx's own transaction, queries run on `&mut *tx`. Unlike that, dropping it early decides
/// nothing: to roll back, fail.
pub struct Tx<Db: Database> {
    /// Present until it is dropped.
    lent: Option<(Work<Db>, oneshot::Sender<Work<Db>>)>,
    publisher: Publisher,
}

/// A transaction and what was published through it.
pub(crate) struct Work<Db: Database> {
    open: Open<Db>,
    outbox: Vec<Entry>,
}

/// A `Tx` on its way from the layer to the handler. The lock only makes it `Sync`.
struct Offer<Db: Database>(Mutex<Tx<Db>>);

impl<Db: Database> Tx<Db> {
    /// Sends a message if and when this transaction commits, at least once, after earlier messages with the same key.
    ///
    /// The key is text, a whole number or a tuple of those. It fails, permanently, only if the message could never be
    /// sent or the key is empty.
    pub fn publish(&mut self, key: impl Serialize, message: Message) -> Result<(), Failure> {
        let entry = Entry::new(&key, self.publisher.prepare(message)).map_err(DatabaseError::into_failure)?;
        self.work().outbox.push(entry);
        Ok(())
    }

    /// Attaches the transaction to the call. It comes back through the receiver when the handler drops it.
    pub(crate) fn lend(open: Open<Db>, publisher: Publisher, call: &mut Call) -> oneshot::Receiver<Work<Db>> {
        let (way_back, returned) = oneshot::channel();
        let lent = Some((Work { open, outbox: Vec::new() }, way_back));
        call.insert(Offer(Mutex::new(Self { lent, publisher })));
        returned
    }

    fn work(&mut self) -> &mut Work<Db> {
        &mut self.lent.as_mut().expect("only dropping takes the work").0
    }
}

impl<Db: Database> Work<Db> {
    pub(crate) async fn commit(mut self) -> Result<(), DatabaseError> {
        if self.outbox.is_empty() {
            return self.open.commit().await;
        }
        Db::ensure_open(&mut self.open.transaction).await?;
        // Written last, when every lock is held: a transaction that waited for another gets later ids than it.
        add_entries::<Db>(&mut self.open.transaction, &self.outbox).await?;
        self.open.commit().await.inspect(|()| wake_relays())
    }
}

impl<Db: Database> FromCall for Tx<Db> {
    fn setup(setup: &mut Setup<'_>) {
        if setup.take_note::<TxNote>().is_some() {
            setup.problem("its handler takes `Tx` twice, and two transactions cannot commit as one. Take it once.");
        }
        setup.refuse_ack("its handler takes both `Ack` and `Tx`, and could ack before the commit. Drop `Ack`.");
        if setup.settings().acknowledge_mode == AcknowledgeMode::None {
            setup.problem("it takes `Tx`, but `acknowledge-mode: none` would ack before the commit. Set it to `auto`.");
        }
        let screens = Arc::<Screens>::default();
        setup.leave_note(TxNote { screens: screens.clone(), start_pruning: start_pruning::<Db> });

        let (Some(pool), Some(publisher)) = (setup.require_state::<Pool<Db>>(), setup.require_state::<Publisher>())
        else {
            return;
        };
        let (pool, store) = (pool.clone(), Store::new(pool.clone()));
        setup.before_start(async move { Ok(migrate(&pool).await?) });
        setup.layer(in_transaction(store.clone(), publisher.clone(), screens));
        let relay = Relay::new(store, publisher.clone());
        setup.task(format!("{} outbox relay", Db::NAME), |stop| async move {
            relay.run(stop.cancelled()).await;
            Ok(())
        });
    }

    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        let missing =
            || Failure::permanent("there is no transaction: an extractor that holds `Tx` must call its `setup`");
        call.take().map(|Offer(tx)| tx.into_inner()).ok_or_else(missing)
    }
}

impl<Db: Database> Deref for Tx<Db> {
    type Target = Db::Connection;

    fn deref(&self) -> &Db::Connection {
        &self.lent.as_ref().expect("only dropping takes the work").0.open.transaction
    }
}

impl<Db: Database> DerefMut for Tx<Db> {
    fn deref_mut(&mut self) -> &mut Db::Connection {
        &mut self.work().open.transaction
    }
}

impl<Db: Database> Drop for Tx<Db> {
    fn drop(&mut self) {
        if let Some((work, way_back)) = self.lent.take() {
            // Once the call is over nobody receives it, and it rolls back.
            let _ = way_back.send(work);
        }
    }
}

impl<Db: Database> fmt::Debug for Tx<Db> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tx").field("database", &Db::NAME).finish_non_exhaustive()
    }
}
