use super::Headers;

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
