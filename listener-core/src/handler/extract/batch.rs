use std::{fmt, ops::Deref, sync::Arc};

use parking_lot::Mutex;

use super::{Call, Failure, FromBody, FromCall, Meta, Setup};
use crate::handler::{Outcome, Outcomes, Skipped};

/// Up to `batch-size` messages in one call, in queue order. It is a slice of the decoded items, and never empty.
///
/// Returning an error fails the batch as a whole, and the handler is called again with halves of it until the
/// bad message is alone. A handler that knows which item is bad saves those calls with [`Batch::fail`].
pub struct Batch<T> {
    items: Vec<T>,
    /// For each item, its delivery and that delivery's place in the call.
    origins: Vec<(Meta, usize)>,
    outcomes: ItemOutcomes,
}

impl<T> Batch<T> {
    /// The properties of the item at this index.
    ///
    /// # Panics
    /// Like indexing, if there is no such item.
    pub fn meta(&self, index: usize) -> &Meta {
        &self.origins[index].0
    }

    /// Fails this item alone. The others are done when the handler succeeds, later ones of the same key too.
    pub fn fail(&self, index: usize, error: impl Into<Failure>) {
        self.set(index, Outcome::Failed(error.into()));
    }

    /// Fails this item, and hands back all after it unhandled. They come again and spend no attempt, so a handler
    /// that stops at the first failure keeps order.
    pub fn fail_and_return_rest(&self, index: usize, error: impl Into<Failure>) {
        self.fail(index, error);
        (index + 1..self.origins.len()).for_each(|later| self.set(later, Outcome::Again));
    }

    /// Counts this item as skipped rather than done.
    pub fn skip(&self, index: usize, why: Skipped) {
        self.set(index, Outcome::Skipped(why));
    }

    /// Moves the items out. Their indexes still work with the other methods.
    pub fn take_items(&mut self) -> Vec<T> {
        std::mem::take(&mut self.items)
    }

    fn set(&self, index: usize, outcome: Outcome) {
        self.outcomes.each.lock()[self.origins[index].1] = Some(outcome);
    }
}

#[diagnostic::do_not_recommend]
impl<T: FromBody> FromCall for Batch<T> {
    const IS_BODY: bool = true;

    fn setup(setup: &mut Setup<'_>) {
        setup.batches = true;
    }

    fn from_call(call: &mut Call) -> Result<Self, Failure> {
        let size = call.deliveries().len();
        let (mut items, mut origins, mut each) = (Vec::with_capacity(size), Vec::with_capacity(size), vec![None; size]);
        for (place, meta) in call.deliveries().iter().enumerate() {
            match T::from_body(meta) {
                Ok(item) => {
                    items.push(item);
                    origins.push((meta.clone(), place));
                }
                Err(failure) => each[place] = Some(Outcome::Failed(failure)),
            }
        }
        let outcomes = ItemOutcomes { each: Arc::new(Mutex::new(each)), none_decoded: items.is_empty() };
        call.insert(outcomes.clone());
        if items.is_empty() {
            return Err(Failure::undecodable("no item of the batch could be decoded"));
        }
        Ok(Self { items, origins, outcomes })
    }
}

impl<T> Deref for Batch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Batch<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Batch<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(f)
    }
}

/// What is known about single deliveries of a batch call.
#[derive(Clone)]
pub(crate) struct ItemOutcomes {
    each: Arc<Mutex<Vec<Option<Outcome>>>>,
    none_decoded: bool,
}

impl ItemOutcomes {
    /// Gives the other deliveries the outcome of the call as a whole, unless that is a failure.
    pub(crate) fn or(self, whole: Outcome) -> Result<Outcomes, Failure> {
        match whole {
            Outcome::Failed(failure) if !self.none_decoded => Err(failure),
            _ => Ok(self.each.lock().iter_mut().map(|own| own.take().unwrap_or_else(|| whole.clone())).collect()),
        }
    }
}
