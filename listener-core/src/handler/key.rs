use std::{
    borrow::Cow,
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, LazyLock},
};

use listener_config::OrderBy;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FromHeader, Meta};
use crate::message::Failure;

/// What a key closure can take: a JSON body's type, or [`Meta`].
#[diagnostic::on_unimplemented(
    message = "a key cannot be read from `{Self}`",
    note = "take `&Meta`, or a reference to the JSON body's type with `#[derive(serde::Deserialize)]`"
)]
pub trait KeySource: 'static {
    /// Calls `read` with this view of the message. A body decoded here is reused by the handler.
    fn read<R>(meta: &Meta, read: impl FnOnce(&Self) -> R) -> Result<R, Failure>;
}

impl KeySource for Meta {
    fn read<R>(meta: &Meta, read: impl FnOnce(&Self) -> R) -> Result<R, Failure> {
        Ok(read(meta))
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + Send + 'static> KeySource for T {
    fn read<R>(meta: &Meta, read: impl FnOnce(&Self) -> R) -> Result<R, Failure> {
        meta.peek_json(read)
    }
}

/// The hash of an ordering key. Two keys that collide are merely ordered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OrderKey(u64);

impl OrderKey {
    /// The key of all messages in strict order, and of those that have none of their own.
    pub(crate) const SHARED: Self = Self(0);

    pub(crate) fn of(key: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(key))
    }
}

/// Finds a message's ordering key.
#[derive(Clone)]
pub(crate) struct KeyReader(Arc<ReadKey>);

type ReadKey = dyn Fn(&Meta) -> Option<OrderKey> + Send + Sync;

impl KeyReader {
    pub(crate) fn closure<T: KeySource, K: Hash>(key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |meta| T::read(meta, |source| OrderKey::of(key(source))).ok()))
    }

    pub(crate) fn setting(order_by: OrderBy) -> Self {
        Self(Arc::new(move |meta| match &order_by {
            OrderBy::RoutingKey => Some(OrderKey::of(meta.routing_key())),
            OrderBy::Queue => Some(OrderKey::of(meta.queue())),
            // The number 7 and the text "7" are one key, since producers differ in which they send.
            OrderBy::Header(name) => meta
                .headers()
                .get(name)
                .map(|value| OrderKey::of(Cow::from_header(value).unwrap_or_else(|| format!("{value:?}").into()))),
            OrderBy::Json(pointer) => match meta.content().ok()?.json::<Value>().ok()?.pointer(pointer)? {
                Value::Null => None,
                Value::String(text) => Some(OrderKey::of(text)),
                other => Some(OrderKey::of(other.to_string())),
            },
        }))
    }

    pub(crate) fn key(&self, meta: &Meta) -> OrderKey {
        self.0(meta).unwrap_or(OrderKey::SHARED)
    }
}
