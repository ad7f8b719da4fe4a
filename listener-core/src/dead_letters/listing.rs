//! Letters counted by where and why they failed.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::Serialize;

use super::{Cause, Origin, Report, origin::rfc3339};
use crate::message::stored::cut;

/// Errors often hold an id, so that no two are alike. Past this many in a group, new ones are not told apart.
const COUNTED_ERRORS: usize = 1000;
const LISTED_ERRORS: usize = 5;
const LONGEST_ERROR: usize = 200;

/// What a dead-letter queue holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// How many letters there are, and how many passed the filter.
    #[serde(flatten)]
    pub report: Report,
    /// The largest first.
    pub groups: Vec<Group>,
}

/// The letters that have one cause, queue and listener.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Why they failed.
    pub cause: Cause,
    /// The queue in which they did.
    pub queue: Option<String>,
    /// The listener in which they did.
    pub listener: Option<String>,
    /// How many they are.
    pub count: u64,
    /// When the first failed.
    #[serde(serialize_with = "rfc3339")]
    pub oldest: Option<Timestamp>,
    /// When the last failed.
    #[serde(serialize_with = "rfc3339")]
    pub newest: Option<Timestamp>,
    /// Their five commonest errors, the commonest first.
    pub errors: Vec<ErrorCount>,
}

/// How many letters of a group have one error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErrorCount {
    /// The error, cut to 200 bytes.
    pub text: String,
    /// How many have it.
    pub count: u64,
}

#[derive(Default)]
pub(super) struct Groups(BTreeMap<(Cause, Option<String>, Option<String>), Tally>);

#[derive(Default)]
struct Tally {
    count: u64,
    oldest: Option<Timestamp>,
    newest: Option<Timestamp>,
    errors: BTreeMap<String, u64>,
}

impl Groups {
    pub(super) fn add(&mut self, Origin { cause, queue, listener, error, failed_at, .. }: Origin) {
        let tally = self.0.entry((cause, queue, listener)).or_default();
        tally.count += 1;
        tally.oldest = tally.oldest.into_iter().chain(failed_at).min();
        tally.newest = tally.newest.max(failed_at);
        if let Some(error) = error.map(|error| cut(&error, LONGEST_ERROR))
            && (tally.errors.len() < COUNTED_ERRORS || tally.errors.contains_key(&error))
        {
            *tally.errors.entry(error).or_default() += 1;
        }
    }

    pub(super) fn into_listing(self, report: Report) -> Listing {
        let group = |((cause, queue, listener), Tally { count, oldest, newest, errors })| {
            let mut errors: Vec<_> = errors.into_iter().map(|(text, count)| ErrorCount { text, count }).collect();
            errors.sort_by_key(|error| Reverse(error.count));
            errors.truncate(LISTED_ERRORS);
            Group { cause, queue, listener, count, oldest, newest, errors }
        };
        let mut groups: Vec<_> = self.0.into_iter().map(group).collect();
        groups.sort_by_key(|group| Reverse(group.count));
        Listing { report, groups }
    }
}
