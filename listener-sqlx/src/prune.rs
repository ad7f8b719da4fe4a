//! Forgets old ids.

use std::time::Duration;

use listener_core::handler::Setup;
use sqlx::Pool;

use crate::{Database, database::Parameter, store::Store};

/// Few enough for one statement not to hold up the handlers.
const IDS_AT_A_TIME: usize = 2_000;

pub(crate) fn start_pruning<Db: Database>(setup: &mut Setup<'_>) {
    let Some(pool) = setup.state::<Pool<Db>>() else { return };
    let (store, listener) = (Store::new(pool.clone()), setup.listener_id().to_owned());
    let retention = setup.settings().inbox_retention;
    setup.task(format!("{} inbox of {listener}", Db::NAME), move |stop| async move {
        stop.run_until_cancelled(keep_pruning(store, listener, retention)).await;
        Ok(())
    });
}

async fn keep_pruning<Db: Database>(store: Store<Db>, listener: String, retention: Duration) {
    let pause = (retention / 10).clamp(Duration::from_millis(100), Duration::from_mins(1));
    let (age, limit) = (retention.as_millis() as i64, IDS_AT_A_TIME as i64);
    let parameters = [Parameter::Text(&listener), Parameter::Number(age), Parameter::Number(limit)];
    loop {
        match store.write(Db::SQL.prune_ids, &parameters).await.map(|removed| removed.len()) {
            Ok(IDS_AT_A_TIME) => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!(target: "rabbit_listener", listener, %error, "the inbox could not be pruned"),
        }
        tokio::time::sleep(pause).await;
    }
}
