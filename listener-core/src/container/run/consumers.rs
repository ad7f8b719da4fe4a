//! Keeps a channel's consumers in the shape that the supervisor wants.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::{Container, declarations::Obstacle, item::Feed, link::Link};
use crate::{
    broker::{ConsumerSpec, Deliveries},
    container::plan::Place,
    handler::Source,
    message::stored,
};

/// The consumers that each queue should have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) prefetches: Vec<u16>,
    /// Messages that cancelled consumers still hold count towards this too.
    pub(super) most_unsettled: usize,
}

pub(super) struct Consumers<'a> {
    container: &'a Container,
    link: &'a Arc<Link>,
    intake: UnboundedSender<(Arc<Feed>, Deliveries)>,
    live: Vec<Arc<Feed>>,
    cancelled: Vec<Arc<Feed>>,
    started: u64,
    /// The least that half of a `consume` has taken, which is two requests.
    pub(super) round_trip: Option<Duration>,
}

impl<'a> Consumers<'a> {
    pub(super) fn new(
        container: &'a Container,
        link: &'a Arc<Link>,
        intake: UnboundedSender<(Arc<Feed>, Deliveries)>,
    ) -> Self {
        Self { container, link, intake, live: Vec::new(), cancelled: Vec::new(), started: 0, round_trip: None }
    }

    pub(super) fn window(&self) -> usize {
        self.live.iter().map(|feed| usize::from(feed.prefetch)).sum()
    }

    pub(super) fn on<'b>(&'b self, place: &'b Place) -> impl Iterator<Item = &'b Arc<Feed>> {
        self.live.iter().filter(|feed| feed.place.index == place.index && !feed.of_suspects)
    }

    /// Says whether the shape was reached. If not, cancelled consumers still hold the room.
    pub(super) async fn reshape(
        &mut self,
        place: &Arc<Place>,
        shape: &Shape,
        priority: Option<i32>,
    ) -> Result<bool, Obstacle> {
        let (mut surplus, mut missing) = (Vec::new(), shape.prefetches.clone());
        for feed in self.on(place) {
            match missing.iter().position(|&prefetch| prefetch == feed.prefetch) {
                Some(index) => drop(missing.remove(index)),
                None => surplus.push(feed.clone()),
            }
        }
        loop {
            self.cancelled.retain(|feed| feed.most_unsettled() > 0);
            let all = self.on(place).chain(self.cancelled.iter().filter(|feed| feed.place.index == place.index));
            let room = shape.most_unsettled.saturating_sub(all.map(|feed| feed.most_unsettled()).sum());
            let fits = missing.last().is_some_and(|&prefetch| usize::from(prefetch) <= room);
            // The last consumer is never cancelled first: the broker would delete an auto-delete queue.
            let is_last = self.on(place).count() == 1 && !surplus.is_empty();
            if let Some(prefetch) = missing.pop_if(|_| is_last).or_else(|| {
                let grows = missing.len() > surplus.len();
                missing.pop_if(|_| fits && grows)
            }) {
                self.link.flush();
                self.consume(place, prefetch, priority, false).await?;
            } else if let Some(feed) = surplus.pop() {
                self.cancel(feed).await?;
            } else {
                return Ok(missing.is_empty());
            }
        }
    }

    pub(super) async fn take_suspects(&mut self, place: &Arc<Place>) -> Result<(), Obstacle> {
        if !self.live.iter().any(|feed| feed.of_suspects && feed.place.index == place.index) {
            self.consume(place, 1, None, true).await?;
        }
        Ok(())
    }

    pub(super) async fn cancel_all(&mut self) -> Result<(), Obstacle> {
        while let Some(feed) = self.live.last().cloned() {
            self.cancel(feed).await?;
        }
        Ok(())
    }

    /// Whether the intake has everything that the cancelled consumers were sent.
    pub(super) fn have_ended(&self) -> bool {
        self.cancelled.iter().all(|feed| feed.has_ended.load(Relaxed))
    }

    async fn consume(
        &mut self,
        place: &Arc<Place>,
        prefetch: u16,
        priority: Option<i32>,
        of_suspects: bool,
    ) -> Result<(), Obstacle> {
        let container = self.container;
        self.started += 1;
        let spec = ConsumerSpec {
            queue: if of_suspects { stored::suspects_queue(&place.queue) } else { place.queue.to_string() },
            tag: stored::derived_name(&container.id, &format!("-{}", self.started)),
            prefetch,
            exclusive: container.layout.exclusive && !of_suspects,
            priority,
            no_ack: false,
        };
        let asked = Instant::now();
        let deliveries = self.link.channel.consume(&spec).await.map_err(|error| {
            Obstacle::while_trying(&format!("consume {:?}", spec.queue), "Grant the user read permission on it", &error)
        })?;
        self.round_trip = Some(self.round_trip.unwrap_or(Duration::MAX).min(asked.elapsed() / 2));

        let max_inflated_size = container.orders().settings.max_inflated_size;
        let (listener, queue) = (container.id.clone(), place.queue.clone());
        let source = Arc::new(Source { listener, queue, consumer_tag: spec.tag, max_inflated_size });
        let (unsettled, is_cancelled, has_ended, note) = Default::default();
        let (link, place) = (self.link.clone(), place.clone());
        let feed =
            Arc::new(Feed { link, place, source, prefetch, of_suspects, unsettled, is_cancelled, has_ended, note });
        self.live.push(feed.clone());
        self.publish(&feed.place);
        let _ = self.intake.send((feed, deliveries));
        Ok(())
    }

    async fn cancel(&mut self, feed: Arc<Feed>) -> Result<(), Obstacle> {
        feed.is_cancelled.store(true, Relaxed);
        self.live.retain(|other| !Arc::ptr_eq(other, &feed));
        self.cancelled.push(feed.clone());
        self.link.channel.cancel(&feed.source.consumer_tag).await?;
        self.publish(&feed.place);
        Ok(())
    }

    fn publish(&self, place: &Place) {
        self.container.standing.lock().sightings[place.index].consumers = self.on(place).count();
        if !self.live.is_empty() {
            self.container.floor.lock().window = self.window();
            self.link.set_window(self.window());
        }
    }
}
