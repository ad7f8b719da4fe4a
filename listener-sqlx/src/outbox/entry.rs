//! A message as a row. Every later release must read these rows.

use listener_core::{broker::check_sendable, message::Outgoing};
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
        check_sendable(&message).map_err(|error| DatabaseError::Unsendable(error.to_string()))?;
        let properties = serde_json::to_string(&message.properties)
            .map_err(|error| DatabaseError::Unsendable(format!("its properties cannot be stored: {error}")))?;
        Ok(Self { key, message, properties })
    }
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
