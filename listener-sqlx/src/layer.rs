//! Runs each call inside a transaction.

use std::{sync::Arc, time::Instant};

use listener_core::{
    handler::{Call, CallService, Meta, Outcome, Outcomes, around},
    message::{BoxError, Failure},
    publish::Publisher,
};
use tower::{Layer, Service};

use crate::{
    Database, DatabaseError, Tx,
    screen::Screens,
    store::{Open, Store},
};

const WAIT_METRIC: &str = "rabbitmq.listener.database.wait.duration";

struct Transactional<Db: Database> {
    store: Store<Db>,
    publisher: Publisher,
    screens: Arc<Screens>,
}

pub(crate) fn in_transaction<Db: Database>(
    store: Store<Db>,
    publisher: Publisher,
    screens: Arc<Screens>,
) -> impl Layer<CallService, Service = CallService> + Send + Sync + 'static {
    metrics::describe_histogram!(WAIT_METRIC, metrics::Unit::Seconds, "How long `Tx` waited for a database connection");
    let transactional = Arc::new(Transactional { store, publisher, screens });
    around(move |call, inner| {
        // The service that was made ready is the one to call.
        let ready = std::mem::replace(inner, inner.clone());
        Box::pin(transactional.clone().run(call, ready))
    })
}

impl<Db: Database> Transactional<Db> {
    async fn run(self: Arc<Self>, call: Call, mut handler: CallService) -> Result<Outcomes, BoxError> {
        let size = call.deliveries().len();
        let mut screening = self.screens.read(call.deliveries());
        if screening.is_settled() {
            return Ok(screening.outcomes.into_iter().flatten().collect());
        }
        let first = call.meta().clone();
        let mut open = match self.begin(&first).await {
            Ok(open) => open,
            Err(error) => return Ok(fail_each(size, error.into())),
        };
        if let Err(error) = screening.record::<Db>(&mut open.transaction, first.listener_id()).await {
            return fail(size, error.into());
        }
        let screened = screening.outcomes;
        let Some(mut call) = call.narrowed(|place| screened[place].is_none()) else {
            return Ok(screened.into_iter().flatten().collect());
        };

        let mut returned = Tx::lend(open, self.publisher.clone(), &mut call);
        let mut outcomes = handler.call(call).await?;
        for outcome in outcomes.iter_mut().filter(|outcome| matches!(outcome, Outcome::Deferred(_))) {
            *outcome = outcome.clone().resolved().await;
        }
        if !outcomes.iter().all(Outcome::is_finished) {
            return Ok(widen(outcomes, screened).into_iter().map(undo).collect());
        }
        let Ok(work) = returned.try_recv() else {
            let text = "nothing was committed: the handler returned while its `Tx` was still in use. Await the task \
                        that has it";
            return Err(Failure::permanent(text).into_error().into());
        };
        work.commit().await.map_or_else(|error| fail(size, error), |()| Ok(widen(outcomes, screened)))
    }

    async fn begin(&self, meta: &Meta) -> sqlx::Result<Open<Db>> {
        let _waiting = Waiting { since: Instant::now(), meta };
        self.store.begin(Db::SQL.begin).await
    }
}

/// Measures when it is dropped, so that a wait which a timeout cuts short counts too.
struct Waiting<'a> {
    since: Instant,
    meta: &'a Meta,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let (listener, queue) = (self.meta.listener_id().to_owned(), self.meta.queue().to_owned());
        metrics::histogram!(WAIT_METRIC, "listener" => listener, "queue" => queue).record(self.since.elapsed());
    }
}

/// Puts the handler's outcomes into the gaps between those that the screens decided, and keeps its reply.
fn widen(mut outcomes: Outcomes, screened: Vec<Option<Outcome>>) -> Outcomes {
    let mut handled = outcomes.iter().cloned();
    let all: Outcomes = screened.into_iter().filter_map(|outcome| outcome.or_else(|| handled.next())).collect();
    outcomes.replace(all);
    outcomes
}

/// After a rollback nothing is done. Nor is anything skipped, since it may have given way to the item that failed.
fn undo(outcome: Outcome) -> Outcome {
    if outcome.is_finished() { Outcome::Again } else { outcome }
}

/// An error makes the container halve a batch in search of the cause, which is in vain while the database is away.
fn fail(size: usize, error: DatabaseError) -> Result<Outcomes, BoxError> {
    if error.may_be_one_message() { Err(error.into_failure().into_error().into()) } else { Ok(fail_each(size, error)) }
}

fn fail_each(size: usize, error: DatabaseError) -> Outcomes {
    std::iter::repeat_n(Outcome::Failed(error.into_failure()), size).collect()
}
