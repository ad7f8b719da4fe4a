use std::{fmt, sync::Arc};

use listener_config::ListenerSettings;
use smallvec::SmallVec;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{ByType, Meta, Stalls};

/// One call of a handler: the request of a listener's tower service.
pub struct Call {
    deliveries: SmallVec<[Meta; 1]>,
    pub(crate) surroundings: Arc<Surroundings>,
    attached: ByType,
}

/// What one worker's calls have in common.
pub(crate) struct Surroundings {
    pub(crate) states: Arc<ByType>,
    pub(crate) settings: Arc<ListenerSettings>,
    /// Plain functions that still run, which dropping their call does not stop.
    pub(crate) blocking: TaskTracker,
    /// Cancelled once no further call may start: at a pause, at the end of a stop, or when the channel is lost.
    pub(crate) gate: CancellationToken,
    pub(crate) stalls: Stalls,
    /// Tells the process that a handler may still be running.
    pub(crate) _alive: TaskTrackerToken,
}

impl Call {
    pub(crate) fn new(deliveries: impl IntoIterator<Item = Meta>, surroundings: Arc<Surroundings>) -> Self {
        Self { deliveries: deliveries.into_iter().collect(), surroundings, attached: ByType::default() }
    }

    /// Its deliveries: one, unless the handler takes a `Batch`.
    pub fn deliveries(&self) -> &[Meta] {
        &self.deliveries
    }

    /// Its first delivery.
    pub fn meta(&self) -> &Meta {
        &self.deliveries[0]
    }

    /// A call for only those deliveries at whose index `keep` is true, if there are any. The layer that narrows
    /// a call supplies the outcomes of the others.
    pub fn narrowed(mut self, mut keep: impl FnMut(usize) -> bool) -> Option<Self> {
        let mut indexes = 0..;
        self.deliveries.retain(|_| indexes.next().is_some_and(&mut keep));
        (!self.deliveries.is_empty()).then_some(self)
    }

    /// The state of this type that was given to the factory.
    pub fn state<T: 'static>(&self) -> Option<&T> {
        self.surroundings.states.get()
    }

    /// Attaches a value for an inner layer or an extractor to find.
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.attached.insert(value);
    }

    /// The attached value of this type.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.attached.get()
    }

    /// Removes the attached value of this type.
    pub fn take<T: 'static>(&mut self) -> Option<T> {
        self.attached.take()
    }

    pub(crate) fn settings(&self) -> &ListenerSettings {
        &self.surroundings.settings
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("deliveries", &self.deliveries).finish_non_exhaustive()
    }
}
