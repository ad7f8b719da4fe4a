use std::any::Any;

/// At most one value of each type. There are few, so a scan beats a hash.
#[derive(Default)]
pub(crate) struct ByType(Vec<Box<dyn Any + Send + Sync>>);

impl ByType {
    /// Gives back the value of that type that was there before.
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) -> Option<T> {
        let before = self.take();
        self.0.push(Box::new(value));
        before
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<&T> {
        self.0.iter().find_map(|value| value.downcast_ref())
    }

    pub(crate) fn take<T: 'static>(&mut self) -> Option<T> {
        let index = self.0.iter().position(|value| value.is::<T>())?;
        self.0.swap_remove(index).downcast().ok().map(|value| *value)
    }
}
