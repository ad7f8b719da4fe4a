//! Sends that keep failing while their message waits unacknowledged. They make a listener degraded.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Holds the latest [`Stall`].
#[derive(Clone, Default)]
pub(crate) struct Stalls(Arc<Mutex<Weak<String>>>);

/// Lasts until it is dropped.
pub(crate) struct Stall {
    _reason: Arc<String>,
}

impl Stalls {
    pub(crate) fn begin(&self, reason: String) -> Stall {
        let _reason = Arc::new(reason);
        *self.0.lock() = Arc::downgrade(&_reason);
        Stall { _reason }
    }

    pub(crate) fn reason(&self) -> Option<String> {
        self.0.lock().upgrade().as_deref().cloned()
    }
}
