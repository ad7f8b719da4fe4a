//! Waiting for a condition instead of sleeping.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

/// How long a wait may last. Only a failing test spends it, so it allows for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

const PAUSE: Duration = Duration::from_millis(20);

/// Waits until `condition` holds, and panics naming `what` if it does not within [`PATIENCE`].
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PATIENCE, what, condition).await;
}

/// [`eventually`] with a limit of your own.
pub async fn eventually_within(limit: Duration, what: &str, condition: impl AsyncFnMut() -> bool) {
    assert!(holds_within(limit, condition).await, "waited {limit:?} in vain for: {what}");
}

/// Waits until `read` gives `expected`. The panic after [`PATIENCE`] shows the last value read.
pub async fn eventually_eq<T: PartialEq + Debug>(what: &str, expected: T, mut read: impl AsyncFnMut() -> T) {
    let mut last = None;
    let reached = holds_within(PATIENCE, async || *last.insert(read().await) == expected).await;
    assert!(reached, "waited {PATIENCE:?} in vain for {what} to be {expected:?}; the last reading was {last:?}");
}

pub(crate) async fn holds_within(limit: Duration, mut condition: impl AsyncFnMut() -> bool) -> bool {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(PAUSE).await;
        }
    };
    tokio::time::timeout(limit, polling).await.is_ok()
}

/// Blocks until a server is `ready`.
pub(crate) fn until_ready(mut ready: impl FnMut() -> Result<bool>) -> Result<()> {
    let limit = 3 * PATIENCE;
    let started = Instant::now();
    while !ready()? {
        ensure!(started.elapsed() < limit, "it was not ready after {limit:?}");
        std::thread::sleep(PAUSE);
    }
    Ok(())
}
