use std::collections::BTreeMap;

use bytes::Bytes;

/// Headers by name. Also the arguments of a declaration, which AMQP encodes in the same way.
pub type Headers = BTreeMap<String, HeaderValue>;

/// The value of a header. Widths are kept, so that a copy reaches a typed consumer as the original did.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the variants are AMQP's field types")]
pub enum HeaderValue {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    /// `value` divided by ten to the power of `scale`.
    Decimal {
        scale: u8,
        value: u32,
    },
    /// Seconds since 1970.
    Timestamp(u64),
    Text(String),
    /// An AMQP string that is not UTF-8.
    RawText(Bytes),
    Bytes(Bytes),
    Array(Vec<HeaderValue>),
    Table(Headers),
}

impl HeaderValue {
    /// The text, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if it is a whole number of any width.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::I8(n) => Some(n.into()),
            Self::U8(n) => Some(n.into()),
            Self::I16(n) => Some(n.into()),
            Self::U16(n) => Some(n.into()),
            Self::I32(n) => Some(n.into()),
            Self::U32(n) => Some(n.into()),
            Self::I64(n) => Some(n),
            _ => None,
        }
    }
}

macro_rules! header_value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for HeaderValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

// Unsigned numbers widen to `I64`: Java clients have no unsigned types.
header_value_from! {
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => I64, u16 => I64, u32 => I64,
    f32 => F32, f64 => F64, &str => Text, String => Text, Bytes => Bytes,
    Vec<HeaderValue> => Array, Headers => Table,
}
