use listener_core::{
    handler::{KeySource, Meta},
    message::Failure,
};
use serde::Serialize;
use serde_json::Value;

use super::part_unless_body;
use crate::key::{Key, NoKey};

/// Where `idempotent_by` finds a message's id. `Kind` only keeps the implementations apart, and is inferred.
///
/// - Text: `"message-id"`, `"correlation-id"`, `"header:NAME"` or `"json:/pointer"`.
/// - A closure over the JSON body or over `Meta`. It returns text, a whole number, anything that serde writes as one
///   of those, or a tuple or an `Option` of them.
#[diagnostic::on_unimplemented(
    message = "`idempotent_by` cannot find an id with this",
    note = "give \"message-id\", \"correlation-id\", \"header:NAME\", \"json:/pointer\", or a closure such as \
            `|payment: &Payment| payment.id.clone()`",
    note = "write out the closure's argument type, and return an owned value that is `serde::Serialize`"
)]
pub trait IdSource<Kind>: Send + 'static {
    #[doc(hidden)]
    fn into_reader(self, expand: &dyn Fn(&str) -> Result<String, String>) -> Result<IdReader, String>;
}

pub struct IdReader {
    /// Completes "its id, …,".
    place: String,
    read: Box<ReadId>,
}

type ReadId = dyn Fn(&Meta) -> Result<Result<Key, NoKey>, Failure> + Send + Sync;

impl IdReader {
    pub(super) fn read(&self, meta: &Meta) -> Result<Key, Failure> {
        (self.read)(meta)?.map_err(|fault| {
            let place = &self.place;
            Failure::permanent(format!("the message has no id for `idempotent_by`: {place} {fault}"))
        })
    }

    fn named(place: String) -> Result<Self, String> {
        let read: Box<ReadId> = match place.split_once(':').unwrap_or((&place, "")) {
            ("message-id" | "message_id", "") => Box::new(|meta| Ok(Key::of(&meta.message_id(), meta.part()))),
            ("correlation-id" | "correlation_id", "") => {
                Box::new(|meta| Ok(Key::of(&meta.correlation_id(), meta.part())))
            }
            ("header", name) if !name.trim().is_empty() => {
                let name = name.trim().to_owned();
                Box::new(move |meta| Ok(header_id(meta, &name)))
            }
            ("json", pointer) if pointer.starts_with('/') => {
                let pointer = pointer.to_owned();
                Box::new(move |meta| Value::read(meta, |body| Key::of(&body.pointer(&pointer), None)))
            }
            _ => {
                return Err(format!(
                    "its `idempotent_by` is {place:?}. Write \"message-id\", \"correlation-id\", \"header:NAME\", \
                     \"json:/pointer\" or a closure."
                ));
            }
        };
        Ok(Self { place, read })
    }
}

fn header_id(meta: &Meta, name: &str) -> Result<Key, NoKey> {
    match meta.header::<&[u8]>(name) {
        Some(bytes) => Key::of_bytes(bytes, meta.part()),
        // The number 7 and the text "7" are one id, since producers differ in which they send.
        None => match meta.header::<String>(name) {
            None if meta.headers().contains_key(name) => Err(NoKey::Unsuitable),
            text => Key::of(&text, meta.part()),
        },
    }
}

impl IdSource<()> for &'static str {
    fn into_reader(self, expand: &dyn Fn(&str) -> Result<String, String>) -> Result<IdReader, String> {
        IdReader::named(expand(self)?)
    }
}

impl IdSource<()> for String {
    fn into_reader(self, expand: &dyn Fn(&str) -> Result<String, String>) -> Result<IdReader, String> {
        IdReader::named(expand(&self)?)
    }
}

#[diagnostic::do_not_recommend]
impl<F, Source, Id> IdSource<(Source, Id)> for F
where
    F: Fn(&Source) -> Id + Send + Sync + 'static,
    Source: KeySource,
    Id: Serialize,
{
    fn into_reader(self, _: &dyn Fn(&str) -> Result<String, String>) -> Result<IdReader, String> {
        let read =
            move |meta: &Meta| Source::read(meta, |source| Key::of(&self(source), part_unless_body::<Source>(meta)));
        Ok(IdReader { place: "the closure's result".into(), read: Box::new(read) })
    }
}
