//! One consumer's deliveries, between the transport and whoever reads them.

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    task::{Poll, Waker},
};

use futures_util::stream;
use parking_lot::Mutex;

use crate::{
    broker::{BrokerError, Deliveries},
    message::Delivery,
};

#[derive(Default)]
struct Shared {
    /// Bounded by the consumer's prefetch or, for direct replies, by the requests in flight.
    deliveries: VecDeque<Delivery>,
    ended: bool,
    error: Option<BrokerError>,
    reader: Option<Waker>,
}

/// The transport's end. Dropping it ends the stream.
pub(super) struct Arrivals {
    pub(super) queue: Arc<str>,
    shared: Arc<Mutex<Shared>>,
}

impl Arrivals {
    pub(super) fn new(queue: &str) -> (Self, Deliveries) {
        let shared = Arc::<Mutex<Shared>>::default();
        let arrivals = Self { queue: queue.into(), shared: shared.clone() };
        // The reader takes all that has arrived at once, so under load it locks once for many deliveries.
        let mut taken = VecDeque::new();
        let deliveries = stream::poll_fn(move |context| {
            if taken.is_empty() {
                let mut shared = shared.lock();
                mem::swap(&mut taken, &mut shared.deliveries);
                if taken.is_empty() {
                    if shared.ended {
                        return Poll::Ready(shared.error.take().map(Err));
                    }
                    shared.reader = Some(context.waker().clone());
                    return Poll::Pending;
                }
            }
            Poll::Ready(taken.pop_front().map(Ok))
        });
        (arrivals, Box::pin(deliveries))
    }

    /// Returns the reader if it is waiting, so that the caller can wake it once for a whole read.
    pub(super) fn push(&self, delivery: Delivery) -> Option<Waker> {
        let mut shared = self.shared.lock();
        shared.deliveries.push_back(delivery);
        shared.reader.take()
    }

    /// Makes `error` the last item of the stream.
    pub(super) fn fail(&self, error: BrokerError) {
        self.shared.lock().error = Some(error);
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        let mut shared = self.shared.lock();
        shared.ended = true;
        let reader = shared.reader.take();
        drop(shared);
        reader.into_iter().for_each(Waker::wake);
    }
}
