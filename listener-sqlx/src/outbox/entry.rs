//! A message as a row. Every later release must read these rows.

use listener_core::message::{Outgoing, Properties};
use serde::Serialize;

use crate::{Database, DatabaseError, database::Parameter, key::Key};

/// A message that is about to be stored.
pub(crate) struct Entry {
    key: Key,
    message: Outgoing,
    properties: String,
}

/// A message that was read back.
pub(super) struct Stored {
    pub(super) id: i64,
    pub(super) attempts: i64,
    pub(super) key: String,
    /// The error is for that row alone, so that one which was edited badly holds up only its own key.
    pub(super) message: Result<Outgoing, serde_json::Error>,
}

impl Entry {
    pub(crate) fn new(key: &impl Serialize, message: Outgoing) -> Result<Self, DatabaseError> {
        let key = Key::of(key, None).map_err(|fault| DatabaseError::Unsendable(format!("its key {fault}")))?;
        if let Some(name) = short_strings(&message).find(|text| text.len() > 255 || text.contains('\0')) {
            let start: String = name.chars().take(40).collect();
            let text = format!("the name or property that starts {start:?} is over 255 bytes or has a NUL");
            return Err(DatabaseError::Unsendable(text));
        }
        let properties = serde_json::to_string(&message.properties)
            .map_err(|error| DatabaseError::Unsendable(format!("its properties cannot be stored: {error}")))?;
        Ok(Self { key, message, properties })
    }
}

fn short_strings(message: &Outgoing) -> impl Iterator<Item = &String> {
    let Properties { content_type, content_encoding, correlation_id, reply_to, message_id, kind, .. } =
        &message.properties;
    let Properties { user_id, app_id, headers, .. } = &message.properties;
    let properties = [content_type, content_encoding, correlation_id, reply_to, message_id, kind, user_id, app_id];
    [&message.exchange, &message.routing_key].into_iter().chain(properties.into_iter().flatten()).chain(headers.keys())
}

pub(crate) async fn add_entries<Db: Database>(connection: &mut Db::Connection, entries: &[Entry]) -> sqlx::Result<()> {
    let texts = |text: fn(&Entry) -> &str| Parameter::Texts(entries.iter().map(text).collect());
    let parameters = [
        texts(|entry| entry.key.as_str()),
        texts(|entry| &entry.message.exchange),
        texts(|entry| &entry.message.routing_key),
        Parameter::Numbers(entries.iter().map(|entry| entry.message.mandatory.into()).collect()),
        texts(|entry| &entry.properties),
        Parameter::Blobs(entries.iter().map(|entry| &*entry.message.body).collect()),
    ];
    Db::fetch(connection, Db::SQL.add_messages, &parameters).await.map(drop)
}

impl Stored {
    pub(super) fn read<Db: Database>(row: &Db::Row) -> sqlx::Result<Self> {
        let (exchange, routing_key) = (Db::text(row, 3)?.to_owned(), Db::text(row, 4)?.to_owned());
        let (mandatory, body) = (Db::number(row, 5)? != 0, Db::bytes(row, 7)?.into());
        let message = serde_json::from_str(Db::text(row, 6)?);
        let message = message.map(|properties| Outgoing { exchange, routing_key, mandatory, properties, body });
        Ok(Self { id: Db::number(row, 0)?, attempts: Db::number(row, 1)?, key: Db::text(row, 2)?.to_owned(), message })
    }
}
