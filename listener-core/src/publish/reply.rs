//! Replies, and the callers who wait for them.

use std::collections::{HashMap, hash_map::Entry};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{PublishError, PublishErrorKind};
use crate::message::{Content, ContentError, Delivery, Properties};

/// Spring's limit.
const MAX_INFLATED: u64 = 100 << 20;

/// The answer to [`Publisher::request`](super::Publisher::request). A compressed body may inflate to 100 MiB.
#[derive(Clone, Debug)]
pub struct Reply {
    properties: Properties,
    body: Bytes,
}

impl Reply {
    /// Its properties and headers.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ContentError> {
        self.content()?.json()
    }

    /// The body, read as text in its charset.
    pub fn text(&self) -> Result<String, ContentError> {
        self.content()?.text().map(Into::into)
    }

    /// The body, decompressed.
    pub fn bytes(&self) -> Result<Bytes, ContentError> {
        Ok(self.content()?.bytes())
    }

    fn content(&self) -> Result<Content<'_>, ContentError> {
        Content::new(&self.properties, self.body.clone(), MAX_INFLATED)
    }
}

/// Those who wait for a reply, by correlation id. Each removes its own entry.
#[derive(Default)]
pub(super) struct Callers(Mutex<HashMap<String, Option<oneshot::Sender<Reply>>>>);

pub(super) struct Caller<'a> {
    callers: &'a Callers,
    correlation_id: String,
    pub reply: oneshot::Receiver<Reply>,
}

impl Callers {
    pub(super) fn join(&self, correlation_id: String) -> Result<Caller<'_>, PublishError> {
        let (sender, reply) = oneshot::channel();
        let mut callers = self.0.lock();
        let Entry::Vacant(entry) = callers.entry(correlation_id.clone()) else {
            let text = format!(
                "another request with the correlation id {correlation_id:?} is waiting for its reply. \
                 Give each request its own, or none"
            );
            return Err(PublishError::new(PublishErrorKind::Invalid, false, text));
        };
        entry.insert(Some(sender));
        Ok(Caller { callers: self, correlation_id, reply })
    }

    pub(super) fn hand_over(&self, Delivery { properties, body, .. }: Delivery) {
        let correlation_id = &properties.correlation_id;
        match correlation_id.as_ref().and_then(|id| self.0.lock().get_mut(id)?.take()) {
            Some(caller) => drop(caller.send(Reply { properties, body })),
            None => tracing::debug!(?correlation_id, "dropped a reply that no request is waiting for"),
        }
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.callers.0.lock().remove(&self.correlation_id);
    }
}
