use bytes::Bytes;

use super::{Call, Failure, FromCall, Meta};

/// A body format. A handler takes at most one, alone or in a `Batch`.
///
/// ```
/// use listener_core::{handler::{FromBody, Meta}, message::Failure};
///
/// struct Celsius(f64);
///
/// impl FromBody for Celsius {
///     fn from_body(meta: &Meta) -> Result<Self, Failure> {
///         String::from_body(meta)?.trim().parse().map(Self).map_err(Failure::undecodable)
///     }
/// }
/// ```
pub trait FromBody: Sized + Send + 'static {
    /// Decodes [`Meta::content`]. A body that never will decode is [`Failure::undecodable`].
    fn from_body(meta: &Meta) -> Result<Self, Failure>;
}

#[diagnostic::do_not_recommend]
impl<T: FromBody> FromCall for T {
    const IS_BODY: bool = true;

    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        T::from_body(call.meta())
    }
}

impl FromBody for Bytes {
    fn from_body(meta: &Meta) -> Result<Self, Failure> {
        Ok(meta.content()?.bytes())
    }
}

impl FromBody for String {
    fn from_body(meta: &Meta) -> Result<Self, Failure> {
        Ok(meta.content()?.text().map_err(Failure::undecodable)?.into_owned())
    }
}
