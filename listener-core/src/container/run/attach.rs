//! What must exist on the broker before a listener consumes, checked at the start and after every loss.

use std::time::Duration;

use futures_util::future::join_all;
use listener_config::ListenerSettings;
use tokio::time::timeout;

use super::{
    declarations::{Declarer, Obstacle, Presence},
    standing::Sighting,
};
use crate::{
    broker::{BrokerErrorKind as Kind, Purpose},
    container::{
        commons::Commons,
        plan::{Layout, Place, delay_queue},
    },
    message::{Outgoing, stored},
    policy::retry::first_long_wait,
    publish::partition_queue,
};

/// Adds what stands in the way of these listeners to `problems`, and says whether the broker could be reached.
pub(in crate::container) async fn check_broker(
    commons: &Commons,
    listeners: Vec<(&str, &Layout, &ListenerSettings)>,
    problems: &mut Vec<String>,
) -> bool {
    let reached = async {
        commons.broker.channel(Purpose::Consume).await?;
        commons.declarations.ensure_topology().await
    };
    if let Err(obstacle) = reached.await {
        problems.extend(obstacle.is_lasting().then(|| obstacle.to_string()));
        return false;
    }
    let targets = listeners.iter().flat_map(|(_, layout, _)| &layout.places).filter_map(|it| it.dead_letters.as_ref());
    if targets.clone().any(|target| target.exchange.is_empty()) {
        problems.extend(check_default_exchange(commons).await);
    }
    let checks = listeners.iter().map(|&(id, layout, settings)| async move {
        check_listener(commons, layout, settings).await.map(|problem| format!("listener {id}: {problem}"))
    });
    problems.extend(join_all(checks).await.into_iter().flatten());
    true
}

async fn check_listener(commons: &Commons, layout: &Layout, settings: &ListenerSettings) -> Option<String> {
    let shared = layout.places.iter().filter(|place| !place.is_private).collect();
    match attach(commons, layout, shared, settings, true).await {
        Err(obstacle) => obstacle.is_lasting().then(|| obstacle.to_string()),
        Ok(sightings) => {
            let absences: Vec<_> = sightings.into_iter().map(|sighting| sighting.absence).collect::<Option<_>>()?;
            (settings.missing_queues_fatal && !absences.is_empty()).then(|| {
                let absences = absences.join("; ");
                format!("{absences}. Create it, add `declare` to the listener, or set missing-queues-fatal to false.")
            })
        }
    }
}

/// Publishes to a queue that does not exist, which only a missing permission can fail.
async fn check_default_exchange(commons: &Commons) -> Option<String> {
    // A memory alarm holds the confirm back, and must not hold the start back.
    const PATIENCE: Duration = Duration::from_secs(2);
    let probe = Outgoing { routing_key: format!("permission-check.{:016x}", fastrand::u64(..)), ..Default::default() };
    let error = timeout(PATIENCE, commons.publisher.send_confirmed(probe)).await.ok()?.err()?;
    let remedy = "Grant the user write permission on amq.default, or set dead-letter.mode to reject";
    let obstacle = Obstacle::while_trying("publish retries and dead letters", remedy, &error);
    (obstacle.kind == Kind::AccessRefused).then(|| obstacle.to_string())
}

/// Declares what is ours, and looks for each queue.
pub(super) async fn attach(
    commons: &Commons,
    layout: &Layout,
    places: Vec<&Place>,
    settings: &ListenerSettings,
    is_first: bool,
) -> Result<Vec<Sighting>, Obstacle> {
    commons.declarations.ensure_topology().await?;
    let _turn = commons.declarations.turns.acquire().await;
    let mut declarer = Declarer::new(&commons.broker);
    for (base, count) in layout.partitioned.iter().filter(|_| is_first) {
        check_partitions(&mut declarer, base, *count).await?;
    }
    let mut sightings = Vec::new();
    // Partition 0 is declared last, so that once it exists they all do.
    for place in places.into_iter().rev() {
        sightings.push(attach_place(&mut declarer, layout, place, settings).await?);
    }
    sightings.reverse();
    Ok(sightings)
}

pub(super) async fn attach_place(
    declarer: &mut Declarer,
    layout: &Layout,
    place: &Place,
    settings: &ListenerSettings,
) -> Result<Sighting, Obstacle> {
    declarer.run(&place.steps).await?;
    let ready = match declarer.inspect(&place.queue).await? {
        Presence::Seen(facts) => Some(facts.ready),
        Presence::Unknown => None,
        Presence::Missing => {
            let absence = Some(format!("the queue {:?} does not exist", place.queue));
            return Ok(Sighting { absence, ..Sighting::default() });
        }
    };
    if let Some(target) = &place.dead_letters {
        declarer.run(&target.steps).await?;
    }
    if let Some(wait) = first_long_wait(&settings.retry).filter(|_| place.may_wait_on_broker(layout, settings)) {
        declarer.run(&delay_queue(&place.queue, wait).steps).await?;
    }
    Ok(Sighting { ready, has_suspects: has_suspects(declarer, place).await?, ..Sighting::default() })
}

pub(super) async fn has_suspects(declarer: &mut Declarer, place: &Place) -> Result<bool, Obstacle> {
    Ok(!place.is_private && matches!(declarer.inspect(&stored::suspects_queue(&place.queue)).await?, Presence::Seen(_)))
}

async fn check_partitions(declarer: &mut Declarer, base: &str, count: u16) -> Result<(), Obstacle> {
    let mut look = async |partition| declarer.inspect(&partition_queue(base, partition)).await;
    let had = match (look(0).await?, look(count - 1).await?, look(count).await?) {
        (_, _, Presence::Seen(_)) => "more",
        (Presence::Seen(_), Presence::Missing, _) => "fewer",
        _ => return Ok(()),
    };
    let text = format!(
        "partitions is {count}, but the broker has {had} partitions of {base:?}. A changed count would move keys and \
         break their order. Keep the old count, or drain and delete the old queues first."
    );
    Err(Obstacle::new(Kind::Mismatch, text))
}
