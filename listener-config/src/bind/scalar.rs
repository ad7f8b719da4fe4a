//! Reads one value. An error is the rest of a sentence about the key.

use std::{num::NonZeroU32, str::FromStr, time::Duration};

use crate::{
    OrderBy, Rate,
    error::quoted,
    keys::Kind,
    spelling::{fold, offer},
};

/// The broker's own limit on a TTL, and far from overflowing a clock.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const TIME_UNITS: [(&str, Duration); 7] = [
    ("d", Duration::from_secs(86_400)),
    ("h", Duration::from_secs(3600)),
    ("m", Duration::from_secs(60)),
    ("s", SECOND),
    ("ms", MILLISECOND),
    ("us", Duration::from_micros(1)),
    ("ns", Duration::from_nanos(1)),
];
const SIZE_UNITS: [(&str, i64); 5] = [("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10), ("B", 1)];

#[derive(Clone, PartialEq)]
pub(crate) enum Scalar {
    Text(String),
    Secret(String),
    Flag(bool),
    Whole(i64),
    Size(i64),
    Number(f64),
    Duration(Duration),
    List(Vec<String>),
    Rate(Rate),
    OrderBy(OrderBy),
}

/// As it could be written in a file, with secrets hidden.
impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Secret(_) => f.write_str("********"),
            Self::Flag(flag) => flag.fmt(f),
            Self::Whole(number) => number.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Size(bytes) => {
                let (name, unit) = SIZE_UNITS.into_iter().find(|(_, unit)| bytes % unit == 0).unwrap_or(("B", 1));
                write!(f, "{}{name}", bytes / unit)
            }
            Self::Duration(time) => {
                let fits = |(_, unit): &(&str, Duration)| time >= unit && time.as_nanos() % unit.as_nanos() == 0;
                let (name, unit) = TIME_UNITS.into_iter().find(fits).unwrap_or(("s", SECOND));
                write!(f, "{}{name}", time.as_nanos() / unit.as_nanos())
            }
            Self::List(items) => f.write_str(&items.join(", ")),
            Self::Rate(Rate { count, period }) => {
                let period = Self::Duration(*period).to_string();
                let unit = period.strip_prefix('1').filter(|unit| unit.starts_with(char::is_alphabetic));
                write!(f, "{count}/{}", unit.unwrap_or(&period))
            }
            Self::OrderBy(OrderBy::RoutingKey) => f.write_str("routing-key"),
            Self::OrderBy(OrderBy::Queue) => f.write_str("queue"),
            Self::OrderBy(OrderBy::Header(name)) => write!(f, "header:{name}"),
            Self::OrderBy(OrderBy::Json(pointer)) => write!(f, "json:{pointer}"),
        }
    }
}

/// `None` is an empty value, which means unset.
pub(super) fn parse(kind: Kind, written: &str) -> Result<Option<Scalar>, String> {
    let text = if kind == Kind::Secret { written } else { written.trim() };
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("is not valid UTF-8. Save the file as UTF-8.".into());
    }
    if text.is_empty() {
        return Ok(None);
    }
    if kind != Kind::Secret && has_swallowed_a_password(text) {
        return Err("runs on into a line with a password. Check that line's indentation and punctuation.".into());
    }
    let has_login = text.split_once("://").and_then(|(_, rest)| rest.split_once('@')).is_some();
    if has_login && !matches!(kind, Kind::Secret | Kind::Addresses) {
        return Err("holds a URI with a login. Put that under addresses.".into());
    }
    let count = |text| whole(text, 1, u16::MAX.into()).map(Scalar::Whole);
    let scalar = match kind {
        Kind::Secret => Ok(Scalar::Secret(text.into())),
        Kind::Name => name(text).map(Scalar::Text),
        Kind::Flag => flag(text).map(Scalar::Flag),
        Kind::Whole(least, most) => whole(text, least, most).map(Scalar::Whole),
        Kind::Retries(_) => whole(text, 0, i64::from(u32::MAX) - 1).map(|retries| Scalar::Whole(retries + 1)),
        Kind::Duration => duration(text).map(Scalar::Duration),
        Kind::Period => period(text).map(Scalar::Duration),
        Kind::Seconds => seconds(text).map(Scalar::Duration),
        Kind::Size => size(text).map(Scalar::Size),
        Kind::Multiplier => match text.parse::<f64>() {
            Ok(number) if number.is_finite() && number >= 1.0 => Ok(Scalar::Number(number)),
            _ => Err("Write a number of at least 1, such as 1.5.".into()),
        },
        Kind::Choice(choices) => match choices.iter().find(|choice| fold(choice) == fold(text)) {
            Some(choice) => Ok(Scalar::Text((*choice).into())),
            None => Err(format!("Write one of: {}.", choices.join(", "))),
        },
        Kind::Addresses => Ok(Scalar::List(items(text).map(String::from).collect())),
        Kind::Names => items(text).map(name).collect::<Result<_, _>>().map(Scalar::List),
        Kind::Concurrency => count(text).map_err(|remedy| remedy + " A range such as 5-20 works too."),
        Kind::Prefetch if text.eq_ignore_ascii_case("auto") => Ok(Scalar::Text("auto".into())),
        Kind::Prefetch => count(text).map_err(|remedy| remedy + " `auto` works too."),
        Kind::Rate => text.parse().map(Scalar::Rate),
        Kind::OrderBy => order_by(text).map(Scalar::OrderBy),
        Kind::Text | Kind::Alias(_) | Kind::NoEffect => Ok(Scalar::Text(text.into())),
    };
    let scalar = scalar.map_err(|remedy| format!("is {}. {remedy}", quoted(text)))?;
    Ok(Some(scalar).filter(|scalar| *scalar != Scalar::List(Vec::new())))
}

/// An over-indented line, or one after a backslash, becomes part of the value before it.
fn has_swallowed_a_password(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    [" password:", "\npassword:", " password=", ".password="].iter().any(|key| text.contains(key))
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(super) fn name(text: &str) -> Result<String, String> {
    if text.len() > 255 { Err("Shorten it to 255 bytes.".into()) } else { Ok(text.into()) }
}

pub(crate) fn flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("Write true or false.".into()),
    }
}

pub(super) fn whole(text: &str, least: i64, most: i64) -> Result<i64, String> {
    let digits = text.replace('_', "");
    let number = match digits.trim_start_matches(['+', '-']).as_bytes() {
        [b'0', b'0'..=b'9', ..] => return Err("Remove the leading zero, which may or may not mean octal.".into()),
        _ => digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| i64::from_str_radix(hex, 16)),
    };
    let in_range = number.ok().filter(|number| (least..=most).contains(number));
    in_range.ok_or_else(|| format!("Write a whole number from {least} to {most}."))
}

fn number_and_unit(text: &str) -> Option<(i64, &str)> {
    let number = text.trim_end_matches(char::is_alphabetic);
    Some((whole(number.trim_end(), 0, i64::MAX).ok()?, &text[number.len()..]))
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    duration_in(text, MILLISECOND)
}

fn duration_in(text: &str, bare_unit: Duration) -> Result<Duration, String> {
    let simple = || {
        let (number, unit) = number_and_unit(text)?;
        let named = TIME_UNITS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(unit));
        let unit = if unit.is_empty() { bare_unit } else { named?.1 };
        let nanos = u64::try_from(unit.as_nanos() * u128::try_from(number).ok()?);
        Some(nanos.map_or(Duration::MAX, Duration::from_nanos))
    };
    let iso = || {
        let span = jiff::fmt::temporal::SpanParser::new().parse_span(text).ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    match simple().or_else(iso) {
        Some(time) if time <= LONGEST => Ok(time),
        Some(_) => Err("Write a duration of at most 3650d.".into()),
        None => Err("Write a whole number, 0 or more, with one unit of ms, s, m, h or d, such as 1500ms.".into()),
    }
}

fn period(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("Write a duration above zero.".into())
}

fn seconds(text: &str) -> Result<Duration, String> {
    let fits = |time: &Duration| time.subsec_nanos() == 0 && time.as_secs() <= u16::MAX.into();
    Some(duration_in(text, SECOND)?).filter(fits).ok_or("Write whole seconds, from 0 to 65535.".into())
}

fn size(text: &str) -> Result<i64, String> {
    let bytes = || {
        let (number, unit) = number_and_unit(text)?;
        let unit = if unit.is_empty() { "B".into() } else { unit.to_uppercase().replace("IB", "B") };
        number.checked_mul(SIZE_UNITS.into_iter().find(|(name, _)| *name == unit)?.1).filter(|bytes| *bytes > 0)
    };
    bytes().ok_or("Write a whole number above zero with one unit of B, KB, MB, GB or TB, such as 64MB.".into())
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        rate(text).ok_or("Write a rate such as 100/s, 600/m or 5/10s.".into())
    }
}

fn rate(text: &str) -> Option<Rate> {
    let (count, per) = text.split_once('/')?;
    let count = NonZeroU32::new(whole(count.trim(), 1, u32::MAX.into()).ok()?.try_into().ok()?)?;
    let per = match per.trim() {
        "sec" | "second" => "s",
        "min" | "minute" => "m",
        "hour" => "h",
        "day" => "d",
        other if other.ends_with(char::is_alphabetic) => other,
        _ => return None,
    };
    Some(Rate { count, period: period(per).or_else(|_| period(&format!("1{per}"))).ok()? })
}

fn order_by(text: &str) -> Result<OrderBy, String> {
    let (source, argument) = text.split_once(':').unwrap_or((text, ""));
    match (fold(source).as_str(), argument.trim()) {
        ("routingkey", "") => Ok(OrderBy::RoutingKey),
        ("queue", "") => Ok(OrderBy::Queue),
        ("header", header) if !header.is_empty() => name(header).map(OrderBy::Header),
        ("json", pointer) if pointer.starts_with('/') => name(pointer).map(OrderBy::Json),
        _ => Err(offer(text, &["routing-key", "queue", "header:NAME", "json:/pointer"])),
    }
}
