use std::{error::Error, fmt, iter, sync::Arc, time::Duration};

/// Any error that can cross threads.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// Why a call failed, and whether another attempt could help.
///
/// `?` turns any error into a transient failure. `Failure` implements neither `Error` nor `Display`, so that
/// it cannot be wrapped in another error and lose its class unseen.
#[derive(Clone)]
pub struct Failure {
    class: Class,
    error: Arc<dyn Error + Send + Sync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Transient,
    RetryAfter { wait: Duration, holds_limit: bool },
    Permanent,
    Undecodable,
}

impl Failure {
    /// A failure that may pass: the message is retried with backoff.
    pub fn transient(error: impl Into<BoxError>) -> Self {
        Self::new(Class::Transient, error)
    }

    /// A failure that will not pass: the message is dead-lettered at once.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self::new(Class::Permanent, error)
    }

    /// A transient failure whose next attempt comes no sooner than `wait`. It counts as an attempt.
    pub fn retry_after(wait: Duration, error: impl Into<BoxError>) -> Self {
        Self::new(Class::RetryAfter { wait, holds_limit: false }, error)
    }

    /// Like [`Failure::retry_after`], and no call starts for `wait` in this listener or in any that shares
    /// its `limit`. For a remote service that has told the whole client to back off.
    pub fn back_off(wait: Duration, error: impl Into<BoxError>) -> Self {
        Self::new(Class::RetryAfter { wait, holds_limit: true }, error)
    }

    /// A body that cannot be read: the message is dead-lettered at once, as `undecodable`.
    pub fn undecodable(error: impl Into<BoxError>) -> Self {
        Self::new(Class::Undecodable, error)
    }

    fn new(class: Class, error: impl Into<BoxError>) -> Self {
        Self { class, error: error.into().into() }
    }

    /// Whether the message is retried while it has attempts left.
    pub fn is_transient(&self) -> bool {
        matches!(self.class, Class::Transient | Class::RetryAfter { .. })
    }

    /// The same error as a permanent failure.
    #[must_use]
    pub fn into_permanent(self) -> Self {
        Self { class: Class::Permanent, ..self }
    }

    /// The same error as a transient failure.
    #[must_use]
    pub fn into_transient(self) -> Self {
        Self { class: Class::Transient, ..self }
    }

    /// An error that turns back into this failure, class included, however it is wrapped on the way. This is
    /// how a failure passes through tower layers.
    pub fn into_error(self) -> ClassifiedError {
        ClassifiedError(Mark(self))
    }

    /// The first error of this type in the source chain.
    pub fn find<E: Error + 'static>(&self) -> Option<&E> {
        chain(&*self.error).find_map(<dyn Error>::downcast_ref)
    }

    /// The error and its sources, joined by colons.
    pub fn message(&self) -> String {
        describe(&*self.error)
    }

    pub(crate) fn class(&self) -> Class {
        self.class
    }

    /// For an error that cannot cross threads: only its text and its class are kept.
    pub(crate) fn from_local(error: &(dyn Error + 'static)) -> Self {
        Self::new(class_of(error), describe(error))
    }

    pub(crate) fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Self::transient(format!("panicked: {}", text.unwrap_or("(no message)")))
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        Self::new(class_of(&*error), error)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:?})", self.class, self.message())
    }
}

/// Marks an error as permanent in code that does not return [`Failure`].
pub trait PermanentExt<T> {
    /// The message is dead-lettered at once if this error, however wrapped, ends its call.
    fn permanent(self) -> Result<T, ClassifiedError>;
}

impl<T, E: Into<BoxError>> PermanentExt<T> for Result<T, E> {
    fn permanent(self) -> Result<T, ClassifiedError> {
        self.map_err(|error| Failure::permanent(error).into_error())
    }
}

/// An ordinary error that remembers the class of a [`Failure`].
// The mark is one link further down, because transparent wrappers (`anyhow`, `io::Error`) hide the error that
// they hold and show only its source.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClassifiedError(#[source] Mark);

#[derive(Debug)]
struct Mark(Failure);

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.error.fmt(f)
    }
}

impl Error for Mark {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0.error)
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // An error may name itself as its source.
    const LONGEST: usize = 256;
    iter::successors(Some(error), |&error| error.source()).take(LONGEST)
}

fn class_of(error: &(dyn Error + 'static)) -> Class {
    chain(error).find_map(<dyn Error>::downcast_ref::<Mark>).map_or(Class::Transient, |mark| mark.0.class)
}

fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in chain(error).skip(1).map(ToString::to_string) {
        // Many errors already end with their source's text.
        if !text.ends_with(&source) {
            text.push_str(": ");
            text.push_str(&source);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    fn marked() -> Result<u8, ClassifiedError> {
        "x".parse::<u8>().permanent()
    }

    #[test]
    fn an_ordinary_error_is_transient() {
        assert!(Failure::from(std::io::Error::other("reset")).is_transient());
        assert!(Failure::from(anyhow::anyhow!("reset")).is_transient());
    }

    #[test]
    fn the_permanent_mark_is_found_under_any_wrapping() {
        let wrappings: [BoxError; 4] = [
            marked().unwrap_err().into(),
            anyhow::Error::from(marked().unwrap_err()).into(),
            marked().context("reading").context("charging").unwrap_err().into(),
            std::io::Error::other(marked().unwrap_err()).into(),
        ];
        for error in wrappings {
            let failure = Failure::from(error);
            assert_eq!(failure.class(), Class::Permanent, "{failure:?}");
            assert!(failure.find::<std::num::ParseIntError>().is_some());
        }
    }

    #[test]
    fn the_message_names_each_cause_once() {
        let failure = Failure::from(marked().context("reading the amount").unwrap_err());
        assert_eq!(failure.message(), "reading the amount: invalid digit found in string");
    }

    #[test]
    fn a_wait_survives_the_trip_through_an_error() {
        let wait = Duration::from_secs(7);
        let back = Failure::from(Failure::retry_after(wait, "busy").into_error());
        assert_eq!(back.class(), Class::RetryAfter { wait, holds_limit: false });
    }
}
