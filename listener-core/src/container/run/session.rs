//! The life of one channel: steering while it consumes, then giving its messages back in good order.

use std::{
    future::pending,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    consumers::Consumers,
    declarations::Obstacle,
    floor::Floor,
    held::{Held, Stage},
    intake::{Intake, Overflow},
    item::{Feed, Item},
    link::Link,
    supervisor::Supervisor,
    survey::survey,
    tuner::Appetite,
};
use crate::{
    broker::Settlement,
    container::{EventKind, ListenerState},
    message::DeliveryTag,
    policy::{breaker::Circuit, redelivery::can_afford_return},
};

const SURVEY_WHILE_BUSY: Duration = Duration::from_secs(1);

/// Why a channel is given up.
#[derive(Debug)]
pub(super) enum End {
    Stop,
    Pause,
    Breaker,
    /// A single consumer's window has changed.
    Reshape,
    /// The broker cancelled the consumer of this queue. Deliveries that it still sends would go unseen.
    Cancelled(Arc<str>),
    Lost(Obstacle),
}

struct Session<'a> {
    supervisor: &'a mut Supervisor,
    link: &'a Arc<Link>,
    consumers: Consumers<'a>,
    overflow: &'a Overflow,
    /// Overflow that the tuner has seen.
    withheld: Vec<(Arc<Feed>, DeliveryTag)>,
    survey: &'a Notify,
    surveyed_at: Instant,
    idle_reported_at: Option<Instant>,
    /// From a start after losses that wore messages, until the channel is calm.
    is_wary: bool,
}

/// Ends a channel even if its session is dropped at `shutdown-timeout`: a handler's stored `Ack` would keep it open.
struct Ending<'a>(&'a Link);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        if self.0.channel.is_open() {
            self.0.flush();
            // The first poll sends the request.
            self.0.channel.close().now_or_never();
        }
        self.0.ended.cancel();
    }
}

pub(super) async fn run_session(supervisor: &mut Supervisor, link: Arc<Link>) -> End {
    let (container, places) = (supervisor.container.clone(), supervisor.places.clone());
    let ((feeds, new_feeds), overflow, wanted) = (mpsc::unbounded_channel(), Overflow::default(), Notify::new());
    let mut last_turn = supervisor.last_turn;
    let intake =
        Intake { container: &container, link: &link, new_feeds, overflow: &overflow, last_turn: &mut last_turn };
    let consumers = Consumers::new(&container, &link, feeds);
    let (surveyed_at, idle_reported_at, is_wary) = (Instant::now(), None, container.is_worn(supervisor.wear));
    let mut session = Session {
        supervisor,
        link: &link,
        consumers,
        overflow: &overflow,
        withheld: Vec::new(),
        survey: &wanted,
        surveyed_at,
        idle_reported_at,
        is_wary,
    };
    let ended = Ending(&link);
    let end = tokio::select! {
        biased;
        error = intake.run() => End::Lost(error.into()),
        never = link.flush_when_due() => match never {},
        end = session.run() => end,
        never = survey(&container, &places, &wanted) => match never {},
    };
    container.floor.lock().close();
    link.channel.close().await;
    drop(ended);

    supervisor.last_turn = last_turn;
    let mut floor = container.floor.lock();
    let _returned = floor.remove(|item| !item.is_acked);
    floor.window = 0;
    drop(floor);
    container.standing.lock().sightings.iter_mut().for_each(|sighting| sighting.consumers = 0);
    end
}

impl Session<'_> {
    async fn run(&mut self) -> End {
        match self.steer().await {
            Ok(end) => {
                self.wind_down(&end).await;
                end
            }
            Err(obstacle) => End::Lost(obstacle),
        }
    }

    async fn steer(&mut self) -> Result<End, Obstacle> {
        let (container, mut rested) = (self.supervisor.container.clone(), true);
        loop {
            let (orders, now) = (self.supervisor.read_orders(), Instant::now());
            let circuit = container.floor.lock().breaker.circuit(now);
            if orders.stop {
                return Ok(End::Stop);
            } else if orders.paused {
                if self.pause().await? {
                    return Ok(End::Pause);
                }
                rested = true;
                continue;
            } else if let Some(queue) = self.link.cancelled_on.get() {
                return Ok(End::Cancelled(queue.clone()));
            } else if matches!(circuit, Circuit::Open { .. }) && self.may_let_go() {
                return Ok(End::Breaker);
            }

            let (tuner, mut is_at_rest) = (&mut self.supervisor.tuner, false);
            if std::mem::take(&mut rested) {
                tuner.wake(now);
            }
            let withheld = self.withheld.len();
            self.withheld.append(&mut self.overflow.lock());
            if now >= tuner.next_tick() || self.withheld.len() > withheld {
                let round_trip = self.consumers.round_trip.unwrap_or_default();
                is_at_rest = tuner.measure(&container, &orders.settings, round_trip, now);
                if tuner.needs_survey || is_at_rest || now >= self.surveyed_at + SURVEY_WHILE_BUSY {
                    self.survey.notify_one();
                    self.surveyed_at = now;
                }
            }
            self.supervisor.staff();
            let Some(is_in_shape) = self.reshape(circuit).await? else { return Ok(End::Reshape) };
            self.return_overflow(orders.settings.max_buffered_bytes);
            self.return_stale(orders.settings.consumer_timeout / 2);
            self.open(circuit);

            let closed = is_at_rest && container.floor.lock().breaker.found_nothing(now);
            container.note_breaker_closed(closed);
            rested = is_at_rest && is_in_shape && circuit == Circuit::Closed && !self.is_wary && self.rest();
            let idle_due = orders.settings.idle_event_interval.and_then(|interval| self.report_idle(interval));
            let wake_at = if rested { idle_due } else { Some(self.supervisor.tuner.next_tick()) };
            tokio::select! {
                biased;
                _ = self.supervisor.orders.changed() => {}
                () = container.attention.notified() => {}
                () = async { if let Some(at) = wake_at { sleep_until(at).await } else { pending().await } } => {}
            }
        }
    }

    /// Says whether the channel can be closed. If not, the pause has ended first.
    async fn pause(&mut self) -> Result<bool, Obstacle> {
        let (container, mut orders) = (self.supervisor.container.clone(), self.supervisor.orders.clone());
        if !container.layout.single_consumer {
            self.consumers.cancel_all().await?;
        }
        let at_rest = async {
            // Closing under a running call would have its message handled twice.
            self.until(|floor| floor.meter.running() == 0).await;
            if !self.may_let_go() {
                container.set_state(ListenerState::Paused, None);
                sleep(container.orders().settings.consumer_timeout / 4).await;
            }
        };
        tokio::select! {
            biased;
            _ = orders.wait_for(|orders| orders.stop || !orders.paused) => Ok(false),
            () = at_rest => Ok(true),
        }
    }

    /// Whether a pause or an open breaker can close the channel. A constant window pays a delivery count each time.
    fn may_let_go(&self) -> bool {
        let layout = &self.supervisor.container.layout;
        let count = self.link.highest_count();
        !layout.single_consumer || layout.places.iter().all(|place| can_afford_return(count, place.delivery_limit))
    }

    /// Says whether the consumers are as they should be, or `None` if that takes a new channel.
    async fn reshape(&mut self, circuit: Circuit) -> Result<Option<bool>, Obstacle> {
        self.is_wary = self.is_wary && !self.link.is_calm();
        let appetite = match circuit {
            Circuit::Closed if self.is_wary => Appetite::Wary,
            Circuit::Closed => Appetite::Full,
            _ => Appetite::Probing,
        };
        let Supervisor { container, tuner, places, priorities, .. } = &mut *self.supervisor;
        let shape = tuner.shape(container, &container.orders().settings, appetite);
        let mut is_in_shape = true;
        for (place, &priority) in places.iter().zip(&*priorities) {
            let sighting = container.standing.lock().sightings[place.index].clone();
            if sighting.absence.is_some() {
                continue;
            }
            if container.layout.single_consumer && self.consumers.on(place).any(|it| it.prefetch != shape.prefetches[0])
            {
                return Ok(None);
            }
            is_in_shape &= self.consumers.reshape(place, &shape, priority).await?;
            if sighting.has_suspects {
                self.consumers.take_suspects(place).await?;
            }
            if sighting.ready.is_some() {
                self.link.witness.get_or_init(|| place.queue.clone());
            }
        }
        Ok(Some(is_in_shape))
    }

    /// A consumer that still has its credit would get them straight back, and overflow again.
    fn return_overflow(&mut self, max_buffered_bytes: u64) {
        let floor = self.supervisor.container.floor.lock();
        let has_room = floor.buffered_bytes <= max_buffered_bytes || floor.lacking() > 0;
        drop(floor);
        let due = self.withheld.extract_if(.., |(feed, _)| has_room || feed.is_cancelled.load(Relaxed));
        due.for_each(|(feed, tag)| feed.refuse(tag, Settlement::Requeue));
    }

    /// Gives back what has waited so long for a worker that the broker would soon close the channel over it.
    fn return_stale(&self, longest: Duration) {
        let container = &self.supervisor.container;
        let is_stale = |item: &Item| !item.is_acked && item.meta.attempt() == 1 && item.arrived.elapsed() > longest;
        let mut floor = container.floor.lock();
        if !container.layout.is_ordered() && floor.lanes.next().is_some_and(is_stale) {
            floor.remove(is_stale).iter().for_each(|item| item.feed.refuse(item.tag(), Settlement::Requeue));
        }
    }

    /// Lets calls start, and says so.
    fn open(&self, circuit: Circuit) {
        let container = &self.supervisor.container;
        let mut floor = container.floor.lock();
        // Read under the lock, so that a pause that has just closed the floor is not undone.
        let orders = container.orders();
        if !orders.paused && !orders.stop {
            floor.open();
        }
        drop(floor);
        let trouble = container.standing.lock().absences().or_else(|| container.stalls.reason());
        match (circuit, trouble) {
            (Circuit::Closed, None) => container.set_state(ListenerState::Consuming, None),
            (Circuit::Closed, trouble) => container.set_state(ListenerState::Degraded, trouble),
            _ => self.supervisor.report_breaker(),
        }
    }

    /// False if a delivery has come since the last measurement.
    fn rest(&self) -> bool {
        let mut floor = self.supervisor.container.floor.lock();
        floor.is_dormant = floor.meter.work.received == 0;
        floor.is_dormant
    }

    /// Says when the next idle event is due.
    fn report_idle(&mut self, interval: Duration) -> Option<Instant> {
        let (last_delivery, now) = (self.supervisor.tuner.last_delivery(), Instant::now());
        let due = self.idle_reported_at.unwrap_or(last_delivery).max(last_delivery).checked_add(interval)?;
        let container = &self.supervisor.container;
        if now < due {
            return Some(due);
        }
        self.idle_reported_at = Some(now);
        let floor = container.floor.lock();
        let has_work = floor.lanes.len() + floor.in_calls > 0 || floor.meter.work.received > 0;
        drop(floor);
        if !has_work {
            container.announce(EventKind::Idle { duration: now - last_delivery });
        }
        now.checked_add(interval)
    }

    async fn wind_down(&mut self, end: &End) {
        let container = self.supervisor.container.clone();
        let (settings, began) = (container.orders().settings, Instant::now());
        let drains = matches!(end, End::Stop) && container.drains(&settings);
        match end {
            End::Stop => container.set_state(ListenerState::Stopping, None),
            End::Breaker => self.supervisor.report_breaker(),
            End::Cancelled(queue) => self.supervisor.report_cancelled(queue),
            _ => {}
        }
        if !drains {
            container.floor.lock().close();
        }
        // Cancelling a single active consumer would promote the next one while we still hold messages.
        if !container.layout.single_consumer && self.consumers.cancel_all().await.is_err() {
            return;
        }
        if drains {
            container.floor.lock().drain();
            let is_blocked =
                |floor: &Floor| !floor.is_open() || floor.breaker.circuit(Instant::now()) != Circuit::Closed;
            let drained =
                self.until(|floor| self.consumers.have_ended() && floor.lanes.len() == 0 || is_blocked(floor));
            let _ = timeout((settings.shutdown_timeout / 2).saturating_sub(began.elapsed()), drained).await;
            container.floor.lock().close();
        }

        // Closing under a running call would have its message handled twice.
        if matches!(end, End::Reshape) {
            self.until(|floor| floor.meter.running() == 0).await;
        }
        let settled = async {
            self.until(|floor| floor.meter.running() == 0).await;
            // A suspect that never ran must not pay for this return.
            let suspects = container.floor.lock().remove(|item| item.feed.of_suspects && !item.is_acked);
            for item in suspects {
                Held::new(&container, item, false, Stage::Copying).send_on(Held::set_aside);
            }
            let is_settled = |floor: &Floor| floor.held.deferred + floor.held.copying == 0;
            loop {
                self.until(is_settled).await;
                self.link.land_acks().await;
                if is_settled(&container.floor.lock()) || !self.link.channel.is_open() {
                    break;
                }
            }
        };
        let _ = timeout(settings.shutdown_timeout, settled).await;
        self.link.flush();
    }

    /// Also returns when the channel has failed, since there is then nothing left to protect.
    async fn until(&self, holds: impl Fn(&Floor) -> bool) {
        self.supervisor.container.until(|floor| holds(floor) || !self.link.channel.is_open()).await;
    }
}
