use super::{
    Headers,
    stored::{RAW_CORRELATION_ID, RAW_MESSAGE_ID},
};

/// A message's AMQP properties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties {
    /// The body's media type, such as `application/json`.
    pub content_type: Option<String>,
    /// The body's compression or, from Spring, its charset.
    pub content_encoding: Option<String>,
    /// The application's own headers.
    pub headers: Headers,
    /// Whether the broker writes it to disk.
    pub persistent: bool,
    /// Its priority in a priority queue.
    pub priority: Option<u8>,
    /// What ties a reply to its request.
    pub correlation_id: Option<String>,
    /// Where a reply should go.
    pub reply_to: Option<String>,
    /// Its time to live, in milliseconds, as text.
    pub expiration: Option<String>,
    /// The producer's id for it.
    pub message_id: Option<String>,
    /// When it was made, in seconds since 1970.
    pub timestamp: Option<u64>,
    /// The `type` property.
    pub kind: Option<String>,
    /// The user who published it, checked by the broker.
    pub user_id: Option<String>,
    /// The application that published it.
    pub app_id: Option<String>,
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
