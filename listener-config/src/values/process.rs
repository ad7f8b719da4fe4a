use std::{num::NonZeroU16, time::Duration};

use secrecy::SecretString;

use super::{Rate, RetrySettings};

/// A limit that the listeners of one process share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitSettings {
    /// The most calls at once.
    pub max_concurrency: Option<NonZeroU16>,
    /// The most calls in a period.
    pub rate_limit: Option<Rate>,
}

/// The admin server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdminSettings {
    /// `host:port` to listen on. `None` starts no server.
    pub address: Option<String>,
    /// The bearer token that guards all but health and metrics.
    pub token: Option<SecretString>,
}

/// Defaults for publishing: Spring's `template.*`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TemplateSettings {
    /// The exchange of a message that names none.
    pub exchange: String,
    /// The routing key of a message that names none.
    pub routing_key: String,
    /// Whether an unroutable message is an error.
    pub mandatory: bool,
    /// How long a request waits for its reply.
    pub reply_timeout: Duration,
    /// How long a publish waits for room, a connection and its confirm.
    pub confirm_timeout: Duration,
    /// Sending again after a lost connection. `None` when it is off.
    pub retry: Option<RetrySettings>,
}
