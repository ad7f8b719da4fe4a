//! Owns one listener: its workers, and one channel after another until it is told to stop.

use std::{
    panic::resume_unwind,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use listener_config::ListenerSettings;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Container,
    attach::attach,
    container::Orders,
    declarations::Obstacle,
    floor::Floor,
    held::{Held, Stage},
    link::Link,
    session::{End, run_session},
    survey::survey_while_paused,
    tuner::Tuner,
    worker::work,
};
use crate::{
    broker::{self, BrokerErrorKind as Kind},
    container::{EventKind, ListenerState, plan::Place},
    handler::CallService,
    message::{DeadLetterReason, Failure},
    policy::{backoff::Backoff, breaker::Circuit, redelivery::wear_after_loss},
};

/// A channel that lasted this long, or finished a message, was a success: the waits start again from the shortest.
const STABLE: Duration = Duration::from_secs(2);

pub(super) struct Supervisor {
    pub(super) container: Arc<Container>,
    pub(super) orders: watch::Receiver<Orders>,
    pub(super) tuner: Tuner,
    /// The layout's, with the name that a private queue has now.
    pub(super) places: Vec<Arc<Place>>,
    /// For each place.
    pub(super) priorities: Vec<Option<i32>>,
    pub(super) last_turn: u64,
    announced: Arc<ListenerSettings>,
    service: CallService,
    workers: JoinSet<()>,
    workers_started: u64,
    links: u32,
    /// The highest delivery count that lost channels may have left on a message.
    pub(super) wear: u32,
}

/// Runs a listener until it has stopped, or `shutdown-timeout` after it was told to.
pub(in crate::container) async fn supervise(container: Arc<Container>, service: CallService) {
    let (orders, layout) = (container.orders.subscribe(), &container.layout);
    let settings = container.orders().settings;
    container.announce(EventKind::Started { settings: container.summary(&settings) });
    // Each instance ranks the partitions differently, and the broker gives each to the instance that ranks it highest.
    let priority = |_| layout.priority.or_else(|| (!layout.partitioned.is_empty()).then(|| fastrand::i32(0..i32::MAX)));
    let mut supervisor = Supervisor {
        container: container.clone(),
        orders,
        tuner: Tuner::new(&settings),
        places: fresh_places(&container),
        priorities: layout.places.iter().map(priority).collect(),
        last_turn: 0,
        announced: settings,
        service,
        workers: JoinSet::new(),
        workers_started: 0,
        links: 0,
        wear: 0,
    };
    let out_of_time = async {
        container.stopping.cancelled().await;
        sleep(container.orders().settings.shutdown_timeout).await;
    };
    tokio::select! {
        biased;
        () = async { supervisor.run().await; supervisor.leave().await } => {}
        () = out_of_time => container.floor.lock().close(),
    }
}

fn fresh_places(container: &Container) -> Vec<Arc<Place>> {
    container.layout.places.iter().map(|place| Arc::new(place.with_fresh_name())).collect()
}

impl Container {
    /// Waits for a condition on the floor. Only winding down does, so looking now and then costs nothing.
    pub(super) async fn until(&self, holds: impl Fn(&Floor) -> bool) {
        while !holds(&self.floor.lock()) {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

impl Supervisor {
    async fn run(&mut self) {
        let (container, mut backoff) = (self.container.clone(), Backoff::default());
        loop {
            let (orders, now) = (self.read_orders(), Instant::now());
            let circuit = container.floor.lock().breaker.circuit(now);
            if orders.stop {
                return;
            } else if orders.paused {
                container.set_state(ListenerState::Paused, None);
                tokio::select! {
                    _ = self.orders.changed() => {}
                    never = survey_while_paused(&container, &self.places) => match never {},
                }
                continue;
            } else if let Circuit::Open { until } = circuit {
                self.report_breaker();
                self.unless_told_otherwise(sleep_until(until)).await;
                continue;
            }

            let progress = || container.floor.lock().meter.calls;
            let before = progress();
            let end = match self.unless_told_otherwise(self.open(&orders.settings)).await {
                None => continue,
                Some(Err(obstacle)) => End::Lost(obstacle),
                Some(Ok(link)) => {
                    let opened = Instant::now();
                    self.links = self.links.saturating_add(1);
                    let end = run_session(self, link.clone()).await;
                    self.wear = match end {
                        End::Lost(_) => wear_after_loss(self.wear, link.highest_count(), link.is_calm()),
                        _ => 0,
                    };
                    if opened.elapsed() >= STABLE || progress() > before {
                        backoff = Backoff::default();
                    }
                    let had_consumed = !matches!(container.state(), ListenerState::Starting | ListenerState::Standby);
                    container.standing.lock().reconnects += u64::from(had_consumed && matches!(end, End::Lost(_)));
                    end
                }
            };
            match end {
                End::Stop | End::Pause | End::Breaker | End::Reshape => continue,
                End::Cancelled(_) => {}
                End::Lost(obstacle) => self.report(&obstacle),
            }
            self.unless_told_otherwise(sleep(backoff.next_wait(fastrand::f64()))).await;
        }
    }

    async fn unless_told_otherwise<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut orders = self.orders.clone();
        tokio::select! {
            biased;
            _ = orders.wait_for(|orders| orders.stop || orders.paused) => None,
            result = work => Some(result),
        }
    }

    async fn open(&self, settings: &ListenerSettings) -> Result<Arc<Link>, Obstacle> {
        let (container, commons) = (&self.container, &self.container.commons);
        let channel = commons.broker.channel(broker::Purpose::Consume).await?;
        let places: Vec<&Place> = self.places.iter().map(Arc::as_ref).collect();
        let sightings = attach(commons, &container.layout, places, settings, self.links == 0).await?;
        let is_any_there = sightings.iter().any(|sighting| sighting.absence.is_none());
        let mut standing = container.standing.lock();
        standing.sightings = sightings;
        match standing.absences() {
            Some(absences) if !is_any_there => Err(Obstacle::new(Kind::Unroutable, absences)),
            _ => Ok(Arc::new(Link::new(channel, self.links))),
        }
    }

    fn report(&mut self, obstacle: &Obstacle) {
        let container = &self.container;
        match obstacle.kind {
            // The broker has not noticed yet that the connection which owns it is dead.
            Kind::InUse if self.places.iter().any(|place| place.is_private) => self.places = fresh_places(container),
            Kind::InUse if container.layout.exclusive => return container.set_state(ListenerState::Standby, None),
            Kind::ConsumerLimit(most) => drop(container.commons.consumers_per_channel.fetch_min(most, Relaxed)),
            _ if obstacle.is_lasting() && container.state() == ListenerState::Starting => {
                container.standing.lock().refusal = Some(obstacle.to_string());
            }
            _ => {}
        }
        container.set_state(ListenerState::Unavailable, Some(obstacle.to_string()));
    }

    pub(super) fn report_breaker(&self) {
        self.container.set_state(ListenerState::BreakerOpen, Some("its calls keep failing".to_owned()));
    }

    pub(super) fn report_cancelled(&self, queue: &str) {
        let reason = format!(
            "the broker cancelled the consumer of {queue:?}: the queue is gone, or consumer-timeout has passed"
        );
        self.container.set_state(ListenerState::Unavailable, Some(reason));
    }

    pub(super) fn read_orders(&mut self) -> Orders {
        let orders = self.orders.borrow_and_update().clone();
        if !Arc::ptr_eq(&std::mem::replace(&mut self.announced, orders.settings.clone()), &orders.settings) {
            self.container.announce(EventKind::Retuned { settings: self.container.summary(&orders.settings) });
        }
        orders
    }

    /// Starts or retires workers, to have as many as the tuner says.
    pub(super) fn staff(&mut self) {
        while let Some(ended) = self.workers.try_join_next() {
            // Handlers' panics are caught where they are called, so this one is ours, and stops the service.
            if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                resume_unwind(panic);
            }
        }
        let missing = self.container.floor.lock().set_workers(self.tuner.workers());
        for _ in 0..missing {
            self.workers_started += 1;
            self.workers.spawn(work(self.container.clone(), self.workers_started, self.service.clone()));
        }
    }

    /// Waits for calls that outlived their channel, and returns to the broker what was acked before it failed.
    async fn leave(&self) {
        let container = &self.container;
        container.set_state(ListenerState::Stopping, None);
        container.leaving.cancel();
        container.until(|floor| floor.meter.running() == 0 && floor.held.waiting + floor.held.copying == 0).await;
        let acked = container.floor.lock().remove(|item| item.is_acked);
        let returns = acked.into_iter().map(|item| async {
            let held = Held::new(container, item, false, Stage::Copying);
            if held.item.feed.place.is_private || held.move_to_tail().await.is_err() {
                let failure = Failure::transient("the listener stopped before its next attempt");
                held.condemn(DeadLetterReason::Exhausted, failure).await;
            }
        });
        join_all(returns).await;
    }
}
