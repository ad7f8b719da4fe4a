use std::{ops::Deref, time::Duration};

use listener_core::{
    handler::Outcome,
    message::{Content, Outgoing},
};
use serde::de::DeserializeOwned;

use crate::{DeadLetterReason, Meta, Skipped};

/// What a [`TestService`](super::TestService) has done since its previous report. Each list is in order of time.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each call, once for each message in it. A body that did not decode is here too, as a failure.
    pub attempts: Vec<Attempt>,
    /// The messages that were given up.
    pub dead_letters: Vec<DeadLetter>,
    /// The answers to [`TestService::request`](super::TestService::request).
    pub replies: Vec<Published>,
    /// All else that the service published.
    pub published: Vec<Published>,
}

impl Report {
    /// How many messages were handled.
    pub fn succeeded(&self) -> usize {
        self.attempts.iter().filter(|attempt| matches!(attempt.outcome, Outcome::Done)).count()
    }

    /// Why messages were skipped.
    pub fn skipped(&self) -> Vec<Skipped> {
        let skipped = |attempt: &Attempt| if let Outcome::Skipped(why) = attempt.outcome { Some(why) } else { None };
        self.attempts.iter().filter_map(skipped).collect()
    }

    /// The error of each attempt that failed.
    pub fn errors(&self) -> Vec<String> {
        let error = |it: &Attempt| if let Outcome::Failed(why) = &it.outcome { Some(why.message()) } else { None };
        self.attempts.iter().filter_map(error).collect()
    }

    /// The only reply.
    ///
    /// # Panics
    /// Unless there is exactly one.
    #[track_caller]
    pub fn reply(&self) -> &Published {
        match &self.replies[..] {
            [only] => only,
            all => panic!("there are {} replies, not one. The errors were {:?}", all.len(), self.errors()),
        }
    }
}

/// One message in one call.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The message, with its listener and the attempt's number.
    pub meta: Meta,
    /// When the call began, counted from the service's start.
    pub at: Duration,
    /// What came of it, before any `on_failure` hook.
    pub outcome: Outcome,
}

/// A message that was given up.
#[derive(Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The message.
    pub meta: Meta,
    /// Why no further attempt was made.
    pub reason: DeadLetterReason,
    /// Its last error, with the sources.
    pub error: String,
}

/// A message that the service sent. Its `exchange`, `routing_key`, `properties` and `body` are fields.
#[derive(Debug)]
pub struct Published(pub(super) Outgoing);

impl Published {
    /// The body as JSON.
    ///
    /// # Panics
    /// If it is not a `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        self.content().json().expect("the published body")
    }

    /// The body as text.
    ///
    /// # Panics
    /// If it is not text.
    #[track_caller]
    pub fn text(&self) -> String {
        self.content().text().expect("the published body").into_owned()
    }

    #[track_caller]
    fn content(&self) -> Content<'_> {
        Content::new(&self.properties, self.body.clone(), u64::MAX).expect("the published body")
    }
}

impl Deref for Published {
    type Target = Outgoing;

    fn deref(&self) -> &Outgoing {
        &self.0
    }
}
