use std::error::Error;

use serde::Serialize;

use super::{Json, Skipped};
use crate::{message::Failure, publish::Message};

/// How a handler succeeded.
#[derive(Debug)]
#[non_exhaustive]
pub enum Success {
    /// It did its work.
    Done,
    /// It had nothing to do.
    Skipped(Skipped),
    /// It did its work, and answers with this.
    Reply(Box<Message>),
}

/// What a handler may return. `Kind` only keeps the implementations apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "not a handler's result",
    note = "return `()`, `Skipped`, `Json<T>` or `Message` for a reply, an `Option` of one, or a `Result` of those",
    note = "the error may be `Failure`, `anyhow::Error`, a string, or any `std::error::Error + Send + Sync`"
)]
pub trait HandlerResult<Kind> {
    /// What it means for the delivery.
    fn into_success(self) -> Result<Success, Failure>;
}

impl HandlerResult<()> for () {
    fn into_success(self) -> Result<Success, Failure> {
        Ok(Success::Done)
    }
}

impl HandlerResult<()> for Skipped {
    fn into_success(self) -> Result<Success, Failure> {
        Ok(Success::Skipped(self))
    }
}

impl HandlerResult<()> for Message {
    fn into_success(self) -> Result<Success, Failure> {
        Ok(Success::Reply(Box::new(self)))
    }
}

impl<T: Serialize> HandlerResult<()> for Json<T> {
    fn into_success(self) -> Result<Success, Failure> {
        Message::json(&self.0).map_err(Failure::permanent)?.into_success()
    }
}

#[diagnostic::do_not_recommend]
impl<T: HandlerResult<()>> HandlerResult<()> for Option<T> {
    fn into_success(self) -> Result<Success, Failure> {
        self.map_or(Ok(Success::Done), T::into_success)
    }
}

#[diagnostic::do_not_recommend]
impl<T: HandlerResult<()>, E: Into<Failure>> HandlerResult<Failure> for Result<T, E> {
    fn into_success(self) -> Result<Success, Failure> {
        self.map_err(Into::into)?.into_success()
    }
}

#[diagnostic::do_not_recommend]
impl<T: HandlerResult<()>> HandlerResult<Box<dyn Error>> for Result<T, Box<dyn Error>> {
    fn into_success(self) -> Result<Success, Failure> {
        self.map_err(|error| Failure::from_local(&*error))?.into_success()
    }
}
