//! Finds the message that crashes the process, without blaming its neighbours. `policy::redelivery` has the rules.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    Container,
    held::Held,
    item::{Care, Item},
    notes::fingerprint,
};
use crate::{
    broker::Queue,
    container::{
        EventKind,
        plan::{Step, Target},
    },
    handler::Meta,
    message::{DeadLetterReason, Failure, stored},
    policy::redelivery::{STRIKES_IN_PLACE, Treatment, is_worn, treatment, treatment_of_suspect},
};

/// The last suspects that this process has had.
#[derive(Default)]
pub(super) struct Survived(Mutex<VecDeque<u32>>);

impl Survived {
    fn has_had(&self, meta: &Meta) -> bool {
        const REMEMBERED: usize = 64;
        let (mut seen, fingerprint) = (self.0.lock(), fingerprint(meta));
        let has_had = seen.contains(&fingerprint);
        seen.push_front(fingerprint);
        seen.truncate(REMEMBERED);
        has_had
    }
}

impl Container {
    /// Whether this count is half of the delivery limit of any of its queues.
    pub(super) fn is_worn(&self, count: u32) -> bool {
        self.layout.places.iter().any(|place| is_worn(count, place.delivery_limit))
    }

    pub(super) fn treatment(&self, item: &Item) -> Treatment {
        let count = item.meta.delivery_count();
        if item.feed.of_suspects {
            treatment_of_suspect(count, self.survived.has_had(&item.meta))
        } else {
            in_place_if_rejecting(
                item,
                treatment(
                    count,
                    item.feed.link.earlier_links,
                    item.feed.place.delivery_limit,
                    self.layout.is_ordered(),
                ),
            )
        }
    }

    /// Makes a crash during the next call cost nothing but that call. The error says why it must not be made.
    pub(super) async fn clear_the_way(&self, item: &Item) -> Result<(), Failure> {
        if item.care == Care::AloneAfterNote {
            // Without notes the message still runs alone, and is dead-lettered near the broker's limit.
            let note = self.read_note(item).await.ok().flatten();
            // A note that this process left before it lost its channel tells of no crash.
            let note = if self.survived.has_had(&item.meta) { None } else { note };
            let strikes = note.filter(|&(named, _)| named == fingerprint(&item.meta)).map_or(0, |(_, strikes)| strikes);
            if strikes >= STRIKES_IN_PLACE {
                self.write_note(item, 0).await;
                return Err(Failure::permanent(format!(
                    "the process ended {strikes} times while only this message ran"
                )));
            }
            self.write_note(item, strikes + 1).await;
        }
        let is_copying = || self.floor.lock().held.copying > 0;
        loop {
            while is_copying() {
                sleep(Duration::from_millis(5)).await;
            }
            let link = &item.feed.link;
            let flushed = link.flush();
            link.round_trip().await;
            if !is_copying() && link.flush() == flushed {
                return Ok(());
            }
        }
    }
}

/// With `dead-letter.mode: reject` nothing may be published, and the broker's own limit dead-letters.
fn in_place_if_rejecting(item: &Item, treatment: Treatment) -> Treatment {
    if treatment != Treatment::Run && item.feed.place.dead_letters.is_none() { Treatment::RunAlone } else { treatment }
}

impl Held {
    /// Moves it to the suspects queue, where its count starts again.
    pub(super) async fn set_aside(self) {
        let (container, meta, place) = (self.container.clone(), &self.item.meta, &self.item.feed.place);
        let name = stored::suspects_queue(meta.queue());
        let target = Target::queue(&name, vec![Step::SideQueueIfMissing(Queue::keeping(&name))]);
        let delivery_count = meta.delivery_count();
        match self.move_to(&target, self.stamp(meta.attempt() - 1, None, None)).await {
            Ok(true) if !self.item.feed.of_suspects => {
                container.announce(EventKind::SetAside { queue: meta.queue().to_owned(), delivery_count });
                if !std::mem::replace(&mut container.standing.lock().sightings[place.index].has_suspects, true) {
                    container.attention.notify_one();
                }
            }
            Ok(_) => {}
            Err(_) => self.stay(Care::Alone).await,
        }
    }

    pub(super) async fn reset_count(self) {
        if self.move_to_tail().await.is_err() {
            self.stay(Care::None).await;
        }
    }

    /// It could not be moved, so it is treated as in an ordered listener.
    async fn stay(mut self, care: Care) {
        if self.item.is_nearly_dropped() {
            return self.give_up().await;
        }
        self.item.care = care;
        self.put_back();
    }

    pub(super) async fn give_up(self) {
        let count = self.item.meta.delivery_count();
        let failure = Failure::permanent(match self.item.feed.of_suspects {
            true => format!("the process ended {count} times while only this message ran"),
            false => format!("it came back {count} times unsettled, and the broker was about to drop it"),
        });
        self.condemn(DeadLetterReason::RedeliveryLimit, failure).await;
    }
}
