use std::io;

use super::Report;
use crate::broker::BrokerError;

/// Why work on a dead-letter queue did not start, or did not finish. No letter is lost by it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct DeadLetterError {
    kind: DeadLetterErrorKind,
    text: String,
    report: Option<Box<Report>>,
}

/// The kinds of [`DeadLetterError`] that call for different responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeadLetterErrorKind {
    /// The dead-letter queue, or the queue to replay to, does not exist.
    NoSuchQueue,
    /// Looking could delete letters, and [`Selection::accept_risk`](super::Selection::accept_risk) is off.
    Risky,
    /// What was asked makes no sense, or a line to import is not a letter.
    Invalid,
    /// The broker is away, or refused.
    Broker,
    /// Reading or writing letters failed.
    Io(io::ErrorKind),
}

impl DeadLetterError {
    pub(super) fn new(kind: DeadLetterErrorKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), report: None }
    }

    pub(super) fn after(self, report: Report) -> Self {
        Self { report: Some(report.into()), ..self }
    }

    /// What a caller can act on.
    pub fn kind(&self) -> DeadLetterErrorKind {
        self.kind
    }

    /// What had been done by then, if the work had started.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_deref()
    }
}

impl From<BrokerError> for DeadLetterError {
    fn from(error: BrokerError) -> Self {
        Self::new(DeadLetterErrorKind::Broker, error.to_string())
    }
}

impl From<io::Error> for DeadLetterError {
    fn from(error: io::Error) -> Self {
        Self::new(DeadLetterErrorKind::Io(error.kind()), error.to_string())
    }
}
