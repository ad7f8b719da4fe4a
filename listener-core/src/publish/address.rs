//! Where a reply or a partitioned message goes.

use crate::broker::DIRECT_REPLY_TO;

/// The partition that a key belongs to, counted from 0: its CRC-32 (as in zlib) modulo `partitions`.
///
/// This never changes, so producers in other languages can repeat it. In Java:
///
/// ```java
/// var crc = new java.util.zip.CRC32(); crc.update(key.getBytes(UTF_8)); long n = crc.getValue() % partitions;
/// ```
///
/// # Panics
///
/// If `partitions` is zero.
pub fn partition_of(key: &[u8], partitions: u16) -> u16 {
    assert!(partitions > 0, "the number of partitions is 0. Give the listener's `partitions`, which is at least 1");
    (crc32fast::hash(key) % u32::from(partitions)) as u16
}

/// The name of one partition's queue.
pub(crate) fn partition_queue(queue: &str, partition: u16) -> String {
    format!("{queue}.{partition}")
}

/// The exchange and routing key in a `reply_to`: `queue`, `exchange/key` or `type://exchange/key`, as Spring reads it.
pub(crate) fn reply_address(text: &str) -> (String, String) {
    let (exchange, key) = match text.split_once('/') {
        // The broker's part of a direct address is base64, which has slashes.
        _ if text.starts_with(DIRECT_REPLY_TO) => ("", text),
        Some((kind, rest)) if kind.ends_with(':') && rest.starts_with('/') => {
            rest[1..].split_once('/').unwrap_or((&rest[1..], ""))
        }
        Some(both) => both,
        None => ("", text),
    };
    (exchange.to_owned(), key.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_address_is_read_as_spring_reads_it() {
        let direct = "amq.rabbitmq.reply-to.g1h2/AA+/x==";
        for (text, exchange, key) in [
            ("q", "", "q"),
            ("/q", "", "q"),
            ("ex/rk", "ex", "rk"),
            ("ex/rk/more", "ex", "rk/more"),
            ("ex/http://rk", "ex", "http://rk"),
            ("ex/", "ex", ""),
            ("direct://ex/rk", "ex", "rk"),
            ("direct:///rk", "", "rk"),
            ("fanout://ex", "ex", ""),
            ("", "", ""),
            ("/", "", ""),
            (direct, "", direct),
        ] {
            assert_eq!(reply_address(text), (exchange.to_owned(), key.to_owned()), "{text:?}");
        }
    }

    #[test]
    fn the_partition_of_a_key_never_changes() {
        for (key, partitions, expected) in [
            ("", 16, 0),
            ("123456789", 16, 6),
            ("123456789", 65535, 1307),
            ("account-42", 16, 12),
            ("account-42", 7, 0),
            ("Zürich", 10, 8),
            ("D-AIMA", 1, 0),
        ] {
            assert_eq!(partition_of(key.as_bytes(), partitions), expected, "{key:?} of {partitions}");
        }
    }
}
