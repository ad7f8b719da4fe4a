use std::time::Duration;

use jiff::Timestamp;

use super::{Cause, Letter};

/// Which letters to take. A letter must pass every part that is set; the default takes all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// It has one of these causes.
    pub causes: Vec<Cause>,
    /// Its error contains this text, in any case.
    pub error: Option<String>,
    /// It failed in this queue.
    pub queue: Option<String>,
    /// It failed in this listener.
    pub listener: Option<String>,
    /// It failed at least this long ago. A letter that does not say when passes neither limit on age.
    pub older_than: Option<Duration>,
    /// It failed less than this long ago.
    pub newer_than: Option<Duration>,
    /// Its `message_id` or its [`Letter::id`] is one of these.
    pub ids: Vec<String>,
    /// It is among the first so many that pass the rest.
    pub limit: Option<u64>,
}

impl Filter {
    /// `matched` letters have passed before this one.
    pub(super) fn takes(&self, letter: &Letter, matched: u64, now: Timestamp) -> bool {
        let origin = &letter.origin;
        // Another machine's clock may be ahead of ours.
        let age = origin.failed_at.map(|at| Duration::try_from(now.duration_since(at)).unwrap_or_default());
        let error_contains = |text: &String| {
            origin.error.as_ref().is_some_and(|error| error.to_lowercase().contains(&text.to_lowercase()))
        };
        self.limit.is_none_or(|limit| matched < limit)
            && (self.causes.is_empty() || self.causes.contains(&origin.cause))
            && self.error.as_ref().is_none_or(error_contains)
            && (self.queue.is_none() || self.queue == origin.queue)
            && (self.listener.is_none() || self.listener == origin.listener)
            && self.older_than.is_none_or(|least| age.is_some_and(|age| age >= least))
            && self.newer_than.is_none_or(|most| age.is_some_and(|age| age < most))
            && (self.ids.is_empty()
                || letter.properties.message_id.as_ref().is_some_and(|id| self.ids.contains(id))
                || self.ids.contains(&letter.id()))
    }
}
