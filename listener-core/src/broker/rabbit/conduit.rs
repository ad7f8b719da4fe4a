//! What a connection's thread shares with the users of its channels.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::{confirms::Confirms, departures::Departures, routes::Routes};
use crate::broker::BrokerError;

/// The state of one connection.
pub(super) struct Conduit {
    pub(super) to_broker: Departures,
    pub(super) routes: Mutex<Routes>,
    /// Why the broker has stopped reading, while it has.
    pub(super) blocked: Mutex<Option<String>>,
    /// Why the connection ended. The first cause stands.
    pub(super) ended: SetOnce<BrokerError>,
    /// Shuts the socket at once.
    pub(super) shut: CancellationToken,
}

impl Conduit {
    pub(super) fn new(shut: CancellationToken) -> Arc<Self> {
        let (to_broker, routes, blocked) = Default::default();
        Arc::new(Self { to_broker, routes, blocked, ended: SetOnce::new(), shut })
    }

    /// Ends the connection and its channels, for their users.
    pub(super) fn end(&self, cause: BrokerError) {
        let mut routes = self.routes.lock();
        if self.ended.set(cause.clone()).is_ok() {
            *self.blocked.lock() = None;
            routes.fail_all(&cause);
        }
    }

    /// Starts to route the frames of a channel that has just been opened.
    pub(super) fn attach(&self, id: u16) -> Result<Arc<ChannelState>, BrokerError> {
        let mut routes = self.routes.lock();
        if let Some(cause) = self.ended.get() {
            return Err(super::refusal::closed(cause));
        }
        let state = ChannelState { id, open: true.into(), ended: SetOnce::new(), confirms: Mutex::default() };
        Ok(routes.add(state))
    }
}

/// The state of one channel. Its number is used again once it has ended; this is not.
pub(super) struct ChannelState {
    pub(super) id: u16,
    open: AtomicBool,
    /// Why the channel ended.
    pub(super) ended: SetOnce<BrokerError>,
    pub(super) confirms: Mutex<Confirms>,
}

impl ChannelState {
    /// A frame may be sent only if this holds inside [`Departures::push`]. It turns false before lapin learns of
    /// the end, so such a frame precedes the `close` or `close-ok`, and never meets the number's next channel.
    pub(super) fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    /// Returns whether it was open until now.
    pub(super) fn stop_sending(&self) -> bool {
        self.open.swap(false, Ordering::AcqRel)
    }
}
