//! Random parts of a message, for the property tests of whatever reads one.

use proptest::{collection, option, prelude::*};

use super::{HeaderValue, Properties};

/// A failure prints its input, and writes no file.
pub(crate) fn config() -> ProptestConfig {
    ProptestConfig { failure_persistence: None, ..ProptestConfig::default() }
}

pub(crate) fn text() -> impl Strategy<Value = String> + Clone {
    collection::vec(any::<char>().prop_filter("NUL", |&c| c != '\0'), 0..20).prop_map(String::from_iter)
}

pub(crate) fn bytes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![collection::vec(any::<u8>(), 0..=255), text().prop_map(String::into_bytes)]
}

pub(crate) fn value() -> impl Strategy<Value = HeaderValue> {
    use HeaderValue::*;
    let scalar = prop_oneof![
        Just(Void),
        any::<bool>().prop_map(Bool),
        any::<i8>().prop_map(I8),
        any::<u8>().prop_map(U8),
        any::<i16>().prop_map(I16),
        any::<u16>().prop_map(U16),
        any::<i32>().prop_map(I32),
        any::<u32>().prop_map(U32),
        any::<i64>().prop_map(I64),
        any::<f32>().prop_map(F32),
        any::<f64>().prop_map(F64),
        any::<(u8, u32)>().prop_map(|(scale, value)| Decimal { scale, value }),
        any::<u64>().prop_map(Timestamp),
        text().prop_map(Text),
        bytes().prop_map(|rest| RawText([vec![0xff], rest].concat().into())),
        bytes().prop_map(|bytes| Bytes(bytes.into())),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Array),
            collection::btree_map(text(), inner, 0..4).prop_map(Table),
        ]
    })
}

prop_compose! {
    pub(crate) fn properties()(
        texts in proptest::array::uniform9(option::of(text())),
        headers in collection::btree_map(text(), value(), 0..5),
        (persistent, priority, timestamp) in any::<(bool, Option<u8>, Option<u64>)>(),
    ) -> Properties {
        let [content_type, content_encoding, correlation_id, reply_to, expiration, message_id, kind, user_id, app_id] = texts;
        Properties {
            content_type, content_encoding, headers, persistent, priority, correlation_id, reply_to, expiration,
            message_id, timestamp, kind, user_id, app_id,
        }
    }
}
