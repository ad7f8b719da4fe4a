//! Sequences and timestamps as they are stored. Every later release must give the same text for the same value.

use serde::Serialize;
use serde_json::Value;

const BILLION: i128 = 1_000_000_000;

/// Twenty digits before the point hold any 64-bit number.
const LIMIT: i128 = 10_i128.pow(20) * BILLION;

/// Text whose byte order is the order of the values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(String);

impl Version {
    /// `None` unless the value is a number, a time, or a tuple of those.
    pub(crate) fn of(value: &impl Serialize) -> Option<Self> {
        let mut numbers = Vec::new();
        collect(&serde_json::to_value(value).ok()?, &mut numbers)?;
        (!numbers.is_empty()).then(|| Self(numbers.join(" ")))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

fn collect(value: &Value, numbers: &mut Vec<String>) -> Option<()> {
    if let Value::Array(items) = value {
        return items.iter().try_for_each(|item| collect(item, numbers));
    }
    let number = billionths(value).filter(|number| (1 - LIMIT..LIMIT).contains(number))?;
    // A minus sorts before every digit, and the complement puts the lowest number first.
    let (sign, digits) = if number < 0 { ("-", LIMIT + number) } else { ("", number) };
    numbers.push(format!("{sign}{:020}.{:09}", digits / BILLION, digits % BILLION));
    Some(())
}

/// A time counts as its seconds since 1970.
fn billionths(value: &Value) -> Option<i128> {
    match value {
        Value::Number(number) => match number.as_i128() {
            Some(whole) => whole.checked_mul(BILLION),
            None => {
                let real = number.as_f64()?;
                (real.trunc() as i128).checked_mul(BILLION)?.checked_add((real.fract() * 1e9).round() as i128)
            }
        },
        // Compared as text, "10" would come before "9", and times in different zones in any order.
        Value::String(text) => match text.parse::<i128>() {
            Ok(whole) => whole.checked_mul(BILLION),
            Err(_) => text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_nanosecond),
        },
        // `SystemTime`, as serde writes it.
        Value::Object(time) => {
            let field = |name| time.get(name)?.as_u64().map(i128::from);
            Some(field("secs_since_epoch")? * BILLION + field("nanos_since_epoch")?)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn version(value: impl Serialize) -> Version {
        Version::of(&value).unwrap()
    }

    #[test]
    fn the_stored_form_of_a_version_never_changes() {
        assert_eq!(version(42).0, "00000000000000000042.000000000");
        assert_eq!(version((1.5, -1)).0, "00000000000000000001.500000000 -99999999999999999999.000000000");
    }

    #[test]
    fn versions_sort_as_their_values_do() {
        let rising = [
            version(i64::MIN),
            version(-10),
            version(-9.5),
            version(0),
            version("9"),
            version((9, 0)),
            version((9, 1)),
            version(10),
            version("2024-01-01T13:00:00+02:00"),
            version("2024-01-01T12:00:00Z"),
            version("2024-01-01T12:00:00.001Z"),
            version(u64::MAX - 1),
            version(u64::MAX),
        ];
        assert!(rising.is_sorted_by(|older, newer| older < newer), "{rising:#?}");
    }

    #[test]
    fn one_instant_is_one_version_however_it_is_written() {
        let instant = version(UNIX_EPOCH + Duration::from_millis(1_704_110_400_500));
        assert_eq!(version("2024-01-01T12:00:00.5Z"), instant);
        assert_eq!(version(1_704_110_400.5), instant);
    }

    #[test]
    fn what_has_no_order_is_no_version() {
        assert_eq!(Version::of(&"yesterday"), None);
        assert_eq!(Version::of(&"2024-01-01T12:00:00"), None);
        assert_eq!(Version::of(&(1, None::<u8>)), None);
        assert_eq!(Version::of(&f64::NAN), None);
        assert_eq!(Version::of(&-1e300), None);
    }
}
