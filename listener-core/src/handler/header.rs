use std::borrow::Cow;

use crate::message::HeaderValue;

/// A type that [`Meta::header`](super::Meta::header) can give. Numbers and flags are also read from text, as
/// many producers send them.
pub trait FromHeader<'a>: Sized {
    /// `None` if the header has no such value.
    fn from_header(value: &'a HeaderValue) -> Option<Self>;
}

impl<'a> FromHeader<'a> for &'a HeaderValue {
    fn from_header(value: &'a HeaderValue) -> Option<Self> {
        Some(value)
    }
}

impl<'a> FromHeader<'a> for &'a [u8] {
    fn from_header(value: &'a HeaderValue) -> Option<Self> {
        match value {
            HeaderValue::Text(text) => Some(text.as_bytes()),
            HeaderValue::RawText(bytes) | HeaderValue::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

impl<'a> FromHeader<'a> for &'a str {
    fn from_header(value: &'a HeaderValue) -> Option<Self> {
        str::from_utf8(FromHeader::from_header(value)?).ok()
    }
}

/// Text, or a whole number or a flag written as text.
impl<'a> FromHeader<'a> for Cow<'a, str> {
    fn from_header(value: &'a HeaderValue) -> Option<Self> {
        match value {
            HeaderValue::Bool(flag) => Some(flag.to_string().into()),
            HeaderValue::Timestamp(seconds) => Some(seconds.to_string().into()),
            _ => value.as_i64().map(|n| n.to_string().into()).or_else(|| <&str>::from_header(value).map(Cow::from)),
        }
    }
}

/// Text, or a whole number or a flag written as text.
impl FromHeader<'_> for String {
    fn from_header(value: &HeaderValue) -> Option<Self> {
        Cow::from_header(value).map(Cow::into_owned)
    }
}

impl FromHeader<'_> for bool {
    fn from_header(value: &HeaderValue) -> Option<Self> {
        match value {
            HeaderValue::Bool(flag) => Some(*flag),
            _ => value.as_str()?.to_ascii_lowercase().parse().ok(),
        }
    }
}

impl FromHeader<'_> for f64 {
    fn from_header(value: &HeaderValue) -> Option<Self> {
        match *value {
            HeaderValue::F32(number) => Some(number.into()),
            HeaderValue::F64(number) => Some(number),
            // Java writes the digits as a signed number.
            HeaderValue::Decimal { scale, value } => Some(f64::from(value.cast_signed()) / 10_f64.powi(scale.into())),
            _ => Cow::from_header(value)?.parse().ok(),
        }
    }
}

macro_rules! whole_numbers {
    ($($number:ty),*) => {$(
        impl FromHeader<'_> for $number {
            fn from_header(value: &HeaderValue) -> Option<Self> {
                match value.as_i64() {
                    Some(number) => Self::try_from(number).ok(),
                    None => Cow::from_header(value)?.parse().ok(),
                }
            }
        }
    )*};
}

whole_numbers!(i8, i16, i32, i64, u8, u16, u32, u64, usize);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_from_any_width_or_from_text_but_never_cut() {
        assert_eq!(u64::from_header(&HeaderValue::I8(7)), Some(7));
        assert_eq!(u8::from_header(&"7".into()), Some(7));
        assert_eq!(u8::from_header(&HeaderValue::I64(300)), None);
        assert_eq!(i64::from_header(&HeaderValue::F64(1.5)), None);
        assert_eq!(f64::from_header(&HeaderValue::Decimal { scale: 2, value: 150 }), Some(1.5));
    }

    #[test]
    fn text_is_read_from_bytes_only_when_they_are_utf8() {
        assert_eq!(<&str>::from_header(&HeaderValue::Bytes("é".into())), Some("é"));
        assert_eq!(<&str>::from_header(&HeaderValue::RawText(vec![0xe9].into())), None);
    }
}
