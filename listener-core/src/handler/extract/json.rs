use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;

use super::{Failure, FromBody, Meta};

/// A JSON body as an argument, or a JSON reply as a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

impl<T: DeserializeOwned + Send + 'static> FromBody for Json<T> {
    fn from_body(meta: &Meta) -> Result<Self, Failure> {
        meta.take_json().map(Self)
    }
}

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Json<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
