//! Where and why a letter failed, from the headers that we, the broker or Spring left on it.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::message::{HeaderValue, Headers, stored};

pub(super) const DEATHS: &str = "x-death";
pub(super) const STACK_TRACE: &str = "x-exception-stacktrace";

/// Why a letter is in a dead-letter queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// It failed transiently on every attempt.
    Exhausted,
    /// It failed permanently.
    Permanent,
    /// Its body could not be read.
    Undecodable,
    /// It kept coming back unsettled, and a listener set it aside.
    RedeliveryLimit,
    /// A consumer rejected it, and the broker moved it.
    Rejected,
    /// Its time to live ran out.
    Expired,
    /// Its queue was full.
    MaxLength,
    /// It passed the broker's delivery limit.
    DeliveryLimit,
    /// Spring's `RepublishMessageRecoverer` sent it.
    Spring,
    /// Its headers do not say.
    #[default]
    Unknown,
}

impl Cause {
    /// Every cause.
    pub const ALL: &[Self] = &[
        Self::Exhausted,
        Self::Permanent,
        Self::Undecodable,
        Self::RedeliveryLimit,
        Self::Rejected,
        Self::Expired,
        Self::MaxLength,
        Self::DeliveryLimit,
        Self::Spring,
        Self::Unknown,
    ];

    /// Its name in filters and JSON, which is that of `x-listener-failure` or `x-death`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Permanent => "permanent",
            Self::Undecodable => "undecodable",
            Self::RedeliveryLimit => "redelivery-limit",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery-limit",
            Self::Spring => "spring",
            Self::Unknown => "unknown",
        }
    }

    fn in_header(headers: &Headers, name: &str) -> Self {
        text(headers, name).and_then(|cause| cause.parse().ok()).unwrap_or_default()
    }
}

impl FromStr for Cause {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.replace('_', "-");
        Self::ALL.iter().copied().find(|cause| cause.as_str().eq_ignore_ascii_case(&name)).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|cause| cause.as_str()).collect();
            format!("{text:?} is no cause. Write one of {}", names.join(", "))
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Where and why a letter failed, as far as it says. Any producer can have written the texts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// Why.
    pub cause: Cause,
    /// The queue in which it failed, to which a replay sends it.
    pub queue: Option<String>,
    /// The id of the listener in which it failed.
    pub listener: Option<String>,
    /// The error and its sources.
    pub error: Option<String>,
    /// How many handler calls it had.
    pub attempts: Option<u64>,
    /// When it failed.
    #[serde(serialize_with = "rfc3339")]
    pub failed_at: Option<Timestamp>,
    /// The exchange that it was first published to.
    pub exchange: Option<String>,
    /// The routing key that it was first published with.
    pub routing_key: Option<String>,
}

impl Origin {
    pub(super) fn of(headers: &Headers) -> Self {
        // The latest death comes first. One that a consumer brought about tells more than those that followed it,
        // such as an expiry in a queue for waiting.
        let mut deaths = items(headers, DEATHS).iter().filter_map(|death| match death {
            HeaderValue::Table(death) => Some(Self::left_by_broker(death, headers)),
            _ => None,
        });
        let at_a_consumer = deaths.clone().find(|death| matches!(death.cause, Cause::Rejected | Cause::DeliveryLimit));
        let has = |name| headers.contains_key(name);
        if has(stored::FAILURE) {
            // Our copies leave `x-death` behind, so any death is the later event.
            at_a_consumer.unwrap_or_else(|| Self::left_by_us(headers))
        } else if (has(stored::ERROR) || has(STACK_TRACE)) && !has(stored::LISTENER_ID) {
            Self::left_by_spring(headers, at_a_consumer)
        } else {
            at_a_consumer.or_else(|| deaths.next()).unwrap_or_default()
        }
    }

    fn left_by_us(headers: &Headers) -> Self {
        Self {
            cause: Cause::in_header(headers, stored::FAILURE),
            queue: name(headers, stored::QUEUE),
            listener: name(headers, stored::LISTENER_ID),
            error: text(headers, stored::ERROR),
            attempts: headers.get(stored::ATTEMPTS).and_then(|attempts| attempts.as_i64()?.try_into().ok()),
            failed_at: text(headers, stored::FAILED_AT).and_then(|at| at.parse().ok()),
            exchange: text(headers, stored::ORIGINAL_EXCHANGE),
            routing_key: text(headers, stored::ORIGINAL_ROUTING_KEY),
        }
    }

    /// Spring names no queue, but on the default exchange the routing key is one.
    fn left_by_spring(headers: &Headers, earlier: Option<Self>) -> Self {
        let Self { error, exchange, routing_key, .. } = Self::left_by_us(headers);
        let queue = name(headers, stored::ORIGINAL_ROUTING_KEY).filter(|_| exchange.as_deref() == Some(""));
        let queue = queue.or_else(|| earlier?.queue);
        Self { cause: Cause::Spring, queue, error, exchange, routing_key, ..Self::default() }
    }

    fn left_by_broker(death: &Headers, headers: &Headers) -> Self {
        let queue = name(death, "queue");
        let failed_at = death.get("time").and_then(|time| match *time {
            HeaderValue::Timestamp(seconds) => Timestamp::from_second(seconds.try_into().ok()?).ok(),
            _ => None,
        });
        let cause = Cause::in_header(death, "reason");
        // A retry or a replay came by the default exchange, and only our headers know its first route.
        if queue.is_some() && queue == name(headers, stored::QUEUE) {
            return Self { cause, failed_at, ..Self::left_by_us(headers) };
        }
        let routing_key = items(death, "routing-keys").first().and_then(HeaderValue::as_str).map(str::to_owned);
        Self { cause, queue, failed_at, exchange: text(death, "exchange"), routing_key, ..Self::default() }
    }
}

fn text(headers: &Headers, header: &str) -> Option<String> {
    match headers.get(header)? {
        HeaderValue::Text(text) => Some(text.clone()),
        HeaderValue::RawText(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        _ => None,
    }
}

fn name(headers: &Headers, header: &str) -> Option<String> {
    text(headers, header).filter(|name| !name.is_empty())
}

fn items<'a>(headers: &'a Headers, header: &str) -> &'a [HeaderValue] {
    match headers.get(header) {
        Some(HeaderValue::Array(items)) => items,
        _ => &[],
    }
}

pub(super) fn rfc3339<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(entries: &[(&str, &str)]) -> Headers {
        entries.iter().map(|&(name, value)| (name.to_owned(), value.into())).collect()
    }

    /// `deaths` are reasons and queues, the latest first.
    fn origin(headers: &[(&str, &str)], deaths: &[(&str, &str)]) -> (Cause, Option<String>) {
        let death = |&(reason, queue): &(&str, &str)| table(&[("reason", reason), ("queue", queue)]).into();
        let mut headers = table(headers);
        headers.insert(DEATHS.to_owned(), HeaderValue::Array(deaths.iter().map(death).collect()));
        let Origin { cause, queue, .. } = Origin::of(&headers);
        (cause, queue)
    }

    #[test]
    fn a_letter_failed_in_its_work_queue_and_not_where_it_waited() {
        let work = Some("work".to_owned());
        assert_eq!(origin(&[], &[("expired", "wait"), ("rejected", "work")]), (Cause::Rejected, work.clone()));
        assert_eq!(origin(&[], &[("maxlen", "work"), ("expired", "wait")]), (Cause::MaxLength, work.clone()));
        let ours = [(stored::FAILURE, "permanent"), (stored::QUEUE, "work")];
        assert_eq!(origin(&ours, &[("expired", "work.dlq")]), (Cause::Permanent, work.clone()));
        let retry = [(stored::LISTENER_ID, "charge"), (stored::ERROR, "busy"), (stored::QUEUE, "work")];
        assert_eq!(origin(&retry, &[("delivery_limit", "work"), ("expired", "wait")]), (Cause::DeliveryLimit, work));
    }

    #[test]
    fn a_later_rejection_outweighs_headers_that_were_passed_on() {
        let ours = [(stored::FAILURE, "permanent"), (stored::QUEUE, "work")];
        assert_eq!(origin(&ours, &[("rejected", "audit")]), (Cause::Rejected, Some("audit".to_owned())));
    }

    #[test]
    fn springs_routing_key_is_a_queue_only_on_the_default_exchange() {
        let spring = |exchange| {
            [(stored::ERROR, "boom"), (stored::ORIGINAL_EXCHANGE, exchange), (stored::ORIGINAL_ROUTING_KEY, "work")]
        };
        assert_eq!(origin(&spring(""), &[]), (Cause::Spring, Some("work".to_owned())));
        assert_eq!(origin(&spring("shop"), &[("expired", "wait")]), (Cause::Spring, None));
    }
}
