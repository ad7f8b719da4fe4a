use std::{any::type_name, ops::Deref};

use super::{Call, Failure, FromCall, Setup};
use crate::publish::Publisher;

/// A clone of the value of this type that was given to the factory. Put what calls must share behind an `Arc`.
#[derive(Clone, Copy, Debug, Default)]
pub struct State<T>(pub T);

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> FromCall for State<T> {
    fn setup(setup: &mut Setup<'_>) {
        setup.require_state::<T>();
    }

    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        let missing = || Failure::transient(format!("there is no state of type `{}`", type_name::<T>()));
        call.state().cloned().map(Self).ok_or_else(missing)
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl FromCall for Publisher {
    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        State::from_call(call).map(|State(publisher)| publisher)
    }
}
