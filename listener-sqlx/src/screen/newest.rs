use listener_core::{
    handler::{KeySource, Meta},
    message::Failure,
};
use serde::Serialize;

use super::part_unless_body;
use crate::{key::Key, version::Version};

/// What a `newest_by` closure returns: `(key, version)`, or `(key, version, tie_breaker)`.
///
/// The key is as an id of [`IdSource`](crate::IdSource). A version is a number, a `SystemTime`, or anything that serde
/// writes as a number or an RFC 3339 time.
#[diagnostic::on_unimplemented(
    message = "a `newest_by` closure cannot return `{Self}`",
    note = "return a key and a sequence, a timestamp or both, such as `(p.aircraft.clone(), p.sequence)`"
)]
pub trait Versioned {
    #[doc(hidden)]
    fn key_and_version(&self) -> (impl Serialize, impl Serialize);
}

impl<K: Serialize, V: Serialize> Versioned for (K, V) {
    fn key_and_version(&self) -> (impl Serialize, impl Serialize) {
        (&self.0, &self.1)
    }
}

impl<K: Serialize, V: Serialize, W: Serialize> Versioned for (K, V, W) {
    fn key_and_version(&self) -> (impl Serialize, impl Serialize) {
        (&self.0, (&self.1, &self.2))
    }
}

pub(crate) struct VersionReader(Box<ReadVersion>);

type ReadVersion = dyn Fn(&Meta) -> Result<(Key, Version), Failure> + Send + Sync;

impl VersionReader {
    pub(crate) fn new<Source: KeySource, R: Versioned>(closure: impl Fn(&Source) -> R + Send + Sync + 'static) -> Self {
        Self(Box::new(move |meta| {
            let found = Source::read(meta, &closure)?;
            let (key, version) = found.key_and_version();
            let key = Key::of(&key, None)
                .map_err(|fault| Failure::permanent(format!("the message's key for `newest_by` {fault}")))?;
            let version = Version::of(&(version, part_unless_body::<Source>(meta).as_slice())).ok_or_else(|| {
                Failure::permanent("the message's version for `newest_by` is missing, or no number or RFC 3339 time")
            })?;
            Ok((key, version))
        }))
    }

    pub(super) fn read(&self, meta: &Meta) -> Result<(Key, Version), Failure> {
        self.0(meta)
    }
}
