//! Looks at a listener's queues while it consumes: how much waits there, and whether a missing one has appeared.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    Container,
    attach::{attach_place, has_suspects},
    declarations::{Declarer, Obstacle, Presence},
};
use crate::container::plan::Place;

const WHILE_MISSING: Duration = Duration::from_millis(1500);
const WHILE_PAUSED: Duration = Duration::from_secs(2);
const WHILE_IDLE: Duration = Duration::from_secs(30);

/// Another instance may have set messages aside and gone. The broker logs every look for a queue that is missing.
const FOR_SUSPECTS: Duration = Duration::from_secs(300);

/// It has a channel of its own, because a queue that elects a leader keeps the asking channel waiting.
pub(super) async fn survey(container: &Container, places: &[Arc<Place>], wanted: &Notify) -> Infallible {
    let broker = &container.commons.broker;
    let (mut declarer, mut looked_for_suspects) = (Declarer::new(broker), Instant::now());
    loop {
        if timeout(WHILE_MISSING, wanted.notified()).await.is_err() && container.standing.lock().absences().is_none() {
            declarer = Declarer::new(broker);
            let _ = timeout(WHILE_IDLE, wanted.notified()).await;
        }
        let for_suspects = looked_for_suspects.elapsed() >= FOR_SUSPECTS;
        if for_suspects {
            looked_for_suspects = Instant::now();
        }
        for place in places {
            // A lost connection also ends the consuming channel, and the supervisor deals with that.
            let _ = look(container, &mut declarer, place, for_suspects).await;
        }
    }
}

/// Keeps the count of ready messages current, since a pause is when a backlog grows.
pub(super) async fn survey_while_paused(container: &Container, places: &[Arc<Place>]) -> Infallible {
    let mut declarer = Declarer::new(&container.commons.broker);
    loop {
        sleep(WHILE_PAUSED).await;
        for place in places {
            let is_known = container.standing.lock().sightings[place.index].ready.is_some();
            if is_known && let Ok(presence) = declarer.inspect(&place.queue).await {
                let ready = if let Presence::Seen(facts) = presence { Some(facts.ready) } else { None };
                container.standing.lock().sightings[place.index].ready = ready;
            }
        }
    }
}

async fn look(
    container: &Container,
    declarer: &mut Declarer,
    place: &Place,
    for_suspects: bool,
) -> Result<(), Obstacle> {
    let mut sighting = container.standing.lock().sightings[place.index].clone();
    let before = (sighting.absence.clone(), sighting.has_suspects);
    if sighting.absence.is_some() {
        match attach_place(declarer, &container.layout, place, &container.orders().settings).await {
            Ok(found) => sighting = found,
            Err(obstacle) => sighting.absence = Some(obstacle.to_string()),
        }
    } else if sighting.ready.is_some() {
        if let Presence::Seen(facts) = declarer.inspect(&place.queue).await? {
            sighting.ready = Some(facts.ready);
        }
        sighting.has_suspects |= for_suspects && has_suspects(declarer, place).await?;
    }
    if before != (sighting.absence.clone(), sighting.has_suspects) {
        container.attention.notify_one();
    }
    let known = &mut container.standing.lock().sightings[place.index];
    (known.absence, known.ready) = (sighting.absence, sighting.ready);
    known.has_suspects |= sighting.has_suspects;
    Ok(())
}
