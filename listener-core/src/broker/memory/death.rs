//! The headers that the broker puts on a message as it dead-letters it.

use crate::message::{HeaderValue, Headers, Outgoing};

/// `x-death` has one entry for each queue and reason, the latest first. It has no `time`, so that a run can be repeated.
pub(super) fn record_death(message: &mut Outgoing, queue: &str, reason: &str) {
    let headers = &mut message.properties.headers;
    let mut death = Headers::from([("routing-keys".to_owned(), vec![message.routing_key.as_str().into()].into())]);
    for (what, value) in [("queue", queue), ("reason", reason), ("exchange", &message.exchange)] {
        headers.entry(format!("x-first-death-{what}")).or_insert_with(|| value.into());
        headers.insert(format!("x-last-death-{what}"), value.into());
        death.insert(what.to_owned(), value.into());
    }
    let mut deaths = match headers.remove("x-death") {
        Some(HeaderValue::Array(deaths)) => deaths,
        _ => Vec::new(),
    };
    let mut count = 1_i64;
    deaths.retain(|earlier| match earlier {
        HeaderValue::Table(earlier) if ["queue", "reason"].iter().all(|it| earlier.get(*it) == death.get(*it)) => {
            count = count.saturating_add(earlier.get("count").and_then(HeaderValue::as_i64).unwrap_or(0));
            false
        }
        _ => true,
    });
    death.insert("count".to_owned(), count.into());
    deaths.insert(0, death.into());
    headers.insert("x-death".to_owned(), deaths.into());
}
