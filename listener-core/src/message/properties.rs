use super::{
    Headers,
    stored::{RAW_CORRELATION_ID, RAW_MESSAGE_ID},
};

/// A message's AMQP properties. Their JSON is a stored format, in exports and in the outbox.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Properties {
    /// The body's media type, such as `application/json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// The body's compression or, from Spring, its charset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_encoding: Option<String>,
    /// Whether the broker writes it to disk.
    #[serde(default)]
    pub persistent: bool,
    /// Its priority in a priority queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// What ties a reply to its request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// Where a reply should go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    /// Its time to live, in milliseconds, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration: Option<String>,
    /// The producer's id for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// When it was made, in seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<u64>,
    /// The `type` property.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The user who published it, checked by the broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// The application that published it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<String>,
    /// The application's own headers.
    #[serde(default, with = "super::header_json")]
    pub headers: Headers,
}

impl Properties {
    /// Gives a reply its request's correlation id or else its message id, unless it has one of its own.
    pub(crate) fn correlate_with(&mut self, request: &Self) {
        if self.correlation_id.is_some() {
            return;
        }
        let raw_header = if request.correlation_id.is_some() { RAW_CORRELATION_ID } else { RAW_MESSAGE_ID };
        self.correlation_id = request.correlation_id.clone().or_else(|| request.message_id.clone());
        // A binary id goes back as the same bytes.
        self.headers.extend(request.headers.get(raw_header).map(|raw| (RAW_CORRELATION_ID.to_owned(), raw.clone())));
    }
}
