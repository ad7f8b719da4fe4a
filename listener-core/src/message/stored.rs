//! The headers and queue names in which messages wait across upgrades. Every later release must read them.

use std::{fmt, time::Duration};

use jiff::Timestamp;

use super::{Delivery, HeaderValue, Headers, Properties};

/// The id of the listener in which the message failed.
pub const LISTENER_ID: &str = "x-listener-id";
/// The queue in which it failed.
pub const QUEUE: &str = "x-listener-queue";
/// Handler calls so far.
pub const ATTEMPTS: &str = "x-listener-attempts";
/// On a dead letter, its [`DeadLetterReason`].
pub const FAILURE: &str = "x-listener-failure";
/// When it last failed, in RFC 3339.
pub const FAILED_AT: &str = "x-listener-failed-at";
/// The error and its sources.
pub const ERROR: &str = "x-exception-message";
/// The exchange that it was first published to.
pub const ORIGINAL_EXCHANGE: &str = "x-original-exchange";
/// The routing key that it was first published with.
pub const ORIGINAL_ROUTING_KEY: &str = "x-original-routingKey";
/// Its `user_id`, which the broker would refuse from another user.
pub const USER_ID: &str = "x-listener-user-id";
/// Its `expiration`, which would expire the copy.
pub const EXPIRATION: &str = "x-listener-expiration";
/// Its `CC` header, which would route the copy to further queues.
pub const CC: &str = "x-listener-cc";
/// How many headers a dead letter had to leave behind to fit in a frame.
pub const DROPPED_HEADERS: &str = "x-listener-dropped-headers";

pub(crate) const RAW_CORRELATION_ID: &str = "x-listener-raw-correlation-id";
pub(crate) const RAW_MESSAGE_ID: &str = "x-listener-raw-message-id";
const DELIVERY_COUNT: &str = "x-delivery-count";
const LONGEST_ERROR: usize = 4096;
const LONGEST_NAME: usize = 255;

/// Why a message was dead-lettered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DeadLetterReason {
    /// It failed transiently on every attempt.
    Exhausted,
    /// It failed permanently.
    Permanent,
    /// Its body could not be read.
    Undecodable,
    /// It kept coming back unsettled, as a message that crashes the process does.
    RedeliveryLimit,
}

impl DeadLetterReason {
    /// The value of the `x-listener-failure` header.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Permanent => "permanent",
            Self::Undecodable => "undecodable",
            Self::RedeliveryLimit => "redelivery-limit",
        }
    }
}

impl fmt::Display for DeadLetterReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Each of a name's 255 bytes takes up to four when it is not text.
const LONGEST_ESCAPED_NAME: usize = 4 * 255;

/// Where a delivery has been, as far as its headers can be believed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct History<'a> {
    pub(crate) attempts: u32,
    pub(crate) exchange: &'a str,
    pub(crate) routing_key: &'a str,
}

impl<'a> History<'a> {
    /// Only a copy of ours that came back to the queue where it failed has a past. Anything else may carry
    /// headers that another listener left, or that a handler forwarded.
    pub(crate) fn of(delivery: &'a Delivery, queue: &str, listener: &str) -> Self {
        let headers = &delivery.properties.headers;
        let fresh = Self { attempts: 0, exchange: &delivery.exchange, routing_key: &delivery.routing_key };
        if !delivery.exchange.is_empty() || text(headers, QUEUE) != Some(queue) {
            return fresh;
        }
        // A dead letter that was sent back starts again.
        let is_retry = text(headers, LISTENER_ID) == Some(listener) && !headers.contains_key(FAILURE);
        let attempts = headers.get(ATTEMPTS).and_then(HeaderValue::as_i64).filter(|_| is_retry);
        // A longer name was never a real one, and could keep a copy from fitting in a frame.
        let name = |header| text(headers, header).filter(|name| name.len() <= LONGEST_ESCAPED_NAME);
        Self {
            attempts: attempts.and_then(|n| i32::try_from(n).ok()).and_then(|n| n.try_into().ok()).unwrap_or(0),
            exchange: name(ORIGINAL_EXCHANGE).unwrap_or(fresh.exchange),
            routing_key: name(ORIGINAL_ROUTING_KEY).unwrap_or(fresh.routing_key),
        }
    }
}

/// What a copy says about its original.
pub(crate) struct Stamp<'a> {
    pub(crate) listener: &'a str,
    pub(crate) queue: &'a str,
    pub(crate) history: History<'a>,
    pub(crate) error: Option<&'a str>,
    pub(crate) reason: Option<DeadLetterReason>,
    pub(crate) at: Timestamp,
}

impl Stamp<'_> {
    /// The properties of the copy.
    pub(crate) fn on(&self, original: &Properties) -> Properties {
        let mut copy = safe_to_republish(original);
        let headers = &mut copy.headers;
        headers.remove(FAILURE);
        let mut set = |name: &str, value: HeaderValue| headers.insert(name.to_owned(), value);
        set(LISTENER_ID, self.listener.into());
        set(QUEUE, self.queue.into());
        set(ATTEMPTS, self.history.attempts.into());
        set(ORIGINAL_EXCHANGE, self.history.exchange.into());
        set(ORIGINAL_ROUTING_KEY, self.history.routing_key.into());
        if let Some(error) = self.error {
            set(ERROR, cut(error, LONGEST_ERROR).into());
            set(FAILED_AT, format!("{:.3}", self.at).into());
        }
        if let Some(reason) = self.reason {
            set(FAILURE, reason.as_str().into());
        }
        copy
    }
}

/// These properties without what would make the broker refuse, duplicate, expire or drop a copy.
pub(crate) fn safe_to_republish(original: &Properties) -> Properties {
    let mut copy = Properties { persistent: true, ..original.clone() };
    let moved = [
        (USER_ID, copy.user_id.take().map(HeaderValue::from)),
        (EXPIRATION, copy.expiration.take().map(HeaderValue::from)),
        (CC, copy.headers.remove("CC")),
    ];
    copy.headers.retain(|name, _| {
        !matches!(name.as_str(), "BCC" | "x-death" | DELIVERY_COUNT | "x-acquired-count" | "x-delay")
            && !name.starts_with("x-first-death-")
            && !name.starts_with("x-last-death-")
    });
    copy.headers.extend(moved.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    copy
}

/// Leaves out the largest header of a copy that does not fit in a frame. False when only small ones are left.
pub(crate) fn drop_largest_header(headers: &mut Headers) -> bool {
    let is_ours = |name: &str| {
        [LISTENER_ID, QUEUE, ATTEMPTS, FAILURE, FAILED_AT, ORIGINAL_EXCHANGE, ORIGINAL_ROUTING_KEY, DROPPED_HEADERS]
            .contains(&name)
    };
    let largest =
        headers.iter().filter(|(name, _)| !is_ours(name)).max_by_key(|(name, value)| name.len() + size(value));
    let Some(name) = largest.map(|(name, _)| name.clone()) else { return false };
    headers.remove(&name);
    let before = headers.get(DROPPED_HEADERS).and_then(HeaderValue::as_i64).unwrap_or(0);
    headers.insert(DROPPED_HEADERS.to_owned(), before.saturating_add(1).into());
    true
}

fn size(value: &HeaderValue) -> usize {
    match value {
        HeaderValue::Text(text) => text.len(),
        HeaderValue::RawText(bytes) | HeaderValue::Bytes(bytes) => bytes.len(),
        HeaderValue::Array(values) => values.iter().map(|value| 1 + size(value)).sum(),
        HeaderValue::Table(table) => table.iter().map(|(name, value)| name.len() + size(value)).sum(),
        _ => size_of::<u64>(),
    }
}

/// How often a quorum queue has had this delivery back. Other queues don't count, and give 0.
pub(crate) fn delivery_count(delivery: &Delivery) -> u32 {
    // On a first delivery the header can only have been copied by the publisher.
    let count = delivery.redelivered.then(|| delivery.properties.headers.get(DELIVERY_COUNT)).flatten();
    count.and_then(HeaderValue::as_i64).and_then(|count| count.try_into().ok()).unwrap_or(0)
}

/// When this message was last dead-lettered, if it has been.
pub(crate) fn dead_lettered_at(headers: &Headers) -> Option<Timestamp> {
    text(headers, FAILURE).and(text(headers, FAILED_AT))?.parse().ok()
}

fn text<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.get(name)?.as_str()
}

/// At most `longest` bytes of the text, ending in an ellipsis if there was more.
pub(crate) fn cut(text: &str, longest: usize) -> String {
    if text.len() <= longest {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(longest - '…'.len_utf8())])
}

/// The default dead-letter queue of a queue.
pub fn dead_letter_queue(queue: &str) -> String {
    derived_name(queue, ".dlq")
}

pub(crate) fn delay_queue(queue: &str, wait: Duration) -> String {
    derived_name(queue, &format!(".retry.{}", wait.as_millis()))
}

pub(crate) fn suspects_queue(queue: &str) -> String {
    derived_name(queue, ".suspects")
}

pub(crate) fn notes_queue(queue: &str) -> String {
    derived_name(queue, ".running")
}

/// A name that would be too long keeps its start, and a checksum keeps it apart from others that start alike.
pub(crate) fn derived_name(name: &str, suffix: &str) -> String {
    if name.len() + suffix.len() <= LONGEST_NAME {
        return format!("{name}{suffix}");
    }
    let end = format!("~{:08x}{suffix}", crc32fast::hash(name.as_bytes()));
    format!("{}{end}", &name[..name.floor_char_boundary(LONGEST_NAME - end.len())])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{
        super::{DeliveryTag, arbitrary},
        *,
    };

    fn delivery(exchange: &str, properties: Properties) -> Delivery {
        Delivery {
            tag: DeliveryTag(1),
            queue: "orders".into(),
            exchange: exchange.into(),
            routing_key: "orders".into(),
            redelivered: false,
            properties,
            body: "{}".into(),
        }
    }

    fn stamp(error: &str, reason: Option<DeadLetterReason>) -> Stamp<'_> {
        let history = History { attempts: 2, exchange: "shop", routing_key: "order.created" };
        Stamp { listener: "charge", queue: "orders", history, error: Some(error), reason, at: Timestamp::UNIX_EPOCH }
    }

    #[test]
    fn a_retry_comes_back_with_its_attempts_and_its_first_route() {
        let back = delivery("", stamp("busy", None).on(&Properties::default()));
        let history = History::of(&back, "orders", "charge");
        assert_eq!((history.attempts, history.exchange, history.routing_key), (2, "shop", "order.created"));
    }

    #[test]
    fn attempts_count_only_for_a_retry_of_this_listener_in_this_queue() {
        let retry = stamp("busy", None).on(&Properties::default());
        let dead = stamp("busy", Some(DeadLetterReason::Exhausted)).on(&Properties::default());
        assert_eq!(History::of(&delivery("", retry.clone()), "orders", "audit").attempts, 0);
        assert_eq!(History::of(&delivery("", retry.clone()), "invoices", "charge").attempts, 0);
        assert_eq!(History::of(&delivery("forwarded", retry.clone()), "orders", "charge").attempts, 0);
        assert_eq!(History::of(&delivery("", dead), "orders", "charge").attempts, 0);
        for odd in [HeaderValue::I64(-1), HeaderValue::I64(i64::MAX), "2".into()] {
            let mut properties = retry.clone();
            properties.headers.insert(ATTEMPTS.into(), odd);
            assert_eq!(History::of(&delivery("", properties), "orders", "charge").attempts, 0);
        }
    }

    #[test]
    fn a_copy_leaves_behind_what_would_change_its_fate() {
        let headers = ["CC", "x-death", "x-first-death-queue", DELIVERY_COUNT, "tenant"];
        let original = Properties {
            user_id: Some("someone".into()),
            expiration: Some("5".into()),
            headers: headers.map(|name| (name.to_owned(), "value".into())).into(),
            ..Default::default()
        };
        let copy = safe_to_republish(&original);
        assert_eq!((copy.user_id, copy.expiration, copy.persistent), (None, None, true));
        assert_eq!(copy.headers.keys().collect::<Vec<_>>(), ["tenant", CC, EXPIRATION, USER_ID]);
    }

    #[test]
    fn headers_do_not_grow_from_round_to_round() {
        let error = "語".repeat(400_000);
        let stamp = stamp(&error, Some(DeadLetterReason::Permanent));
        let once = stamp.on(&Properties::default());
        assert!(text(&once.headers, ERROR).unwrap().len() <= LONGEST_ERROR);
        assert_eq!(stamp.on(&once), once);
    }

    #[test]
    fn derived_names_fit_and_stay_distinct() {
        assert_eq!(delay_queue("orders", Duration::from_secs(12)), "orders.retry.12000");
        let [a, b] = ["a", "b"].map(|last| dead_letter_queue(&format!("{}{last}", "é".repeat(126))));
        assert!(a != b && a.len() <= LONGEST_NAME && a.ends_with(".dlq"), "{a}");
    }

    proptest! {
        #![proptest_config(arbitrary::config())]

        #[test]
        fn whatever_our_headers_held_a_copy_has_the_history_of_its_stamp(
            mut properties in arbitrary::properties(),
            forged in proptest::array::uniform5(arbitrary::value()),
        ) {
            let names = [ATTEMPTS, FAILED_AT, ORIGINAL_EXCHANGE, ORIGINAL_ROUTING_KEY, DELIVERY_COUNT];
            properties.headers.extend(names.map(str::to_owned).into_iter().zip(forged));
            properties.headers.extend([(QUEUE.into(), "orders".into()), (LISTENER_ID.into(), "charge".into())]);
            let original = delivery("", properties);
            prop_assert!(History::of(&original, "orders", "charge").attempts.checked_add(1).is_some());
            prop_assert_eq!(delivery_count(&original), 0);

            let back = delivery("", stamp("busy", None).on(&original.properties));
            let history = History::of(&back, "orders", "charge");
            prop_assert_eq!((history.attempts, history.exchange, history.routing_key), (2, "shop", "order.created"));
        }
    }
}
