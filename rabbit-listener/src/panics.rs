//! Keeps handlers' panics from flooding standard error, or from writing a message's text there raw.

use std::{
    panic,
    sync::Once,
    time::{Duration, Instant},
};

use listener_core::handler::current_listener;
use parking_lot::Mutex;

const PAUSE: Duration = Duration::from_secs(1);

/// The hook that is in place still gets every other panic, and one of a handler each second. All of those are also
/// failures, which are counted and logged with their text quoted.
pub(crate) fn report_sparingly() {
    static INSTALLED: Once = Once::new();
    // With `panic = "abort"` the hook's report is the only one.
    if cfg!(panic = "unwind") {
        INSTALLED.call_once(install);
    }
}

fn install() {
    let (earlier, reported_at) = (panic::take_hook(), Mutex::new(None::<Instant>));
    panic::set_hook(Box::new(move |panic| {
        let Some(listener) = current_listener() else { return earlier(panic) };
        let mut reported_at = reported_at.lock();
        if reported_at.is_some_and(|at| at.elapsed() < PAUSE) {
            return;
        }
        *reported_at = Some(Instant::now());
        drop(reported_at);
        match panic.location().filter(|_| panic.payload_as_str().is_some_and(|text| text.contains(char::is_control))) {
            Some(place) => tracing::error!(target: "rabbit_listener", "listener {listener}: a panic at {place}"),
            None => earlier(panic),
        }
    }));
}
