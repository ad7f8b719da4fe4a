//! Which listener's handler is running here, on a worker's task or on the blocking pool.

use std::sync::Arc;

tokio::task_local! {
    pub(crate) static LISTENER: Option<Arc<str>>;
}

/// The id of the listener whose handler the caller runs in, if it does.
#[doc(hidden)]
pub fn current_listener() -> Option<Arc<str>> {
    LISTENER.try_with(Option::clone).ok().flatten()
}
