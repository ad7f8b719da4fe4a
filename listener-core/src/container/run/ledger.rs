//! Knows every delivery tag of one channel, and decides which settlements to send.

use std::collections::BTreeSet;

use crate::{broker::Settlement, message::DeliveryTag};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    highest: u64,
    /// Every tag up to `highest` that is not finished, including those that are still in a consumer's stream.
    open: BTreeSet<u64>,
    /// Finished, and not acked yet.
    finished: Vec<u64>,
}

impl Ledger {
    pub(super) fn received(&mut self, DeliveryTag(tag): DeliveryTag) {
        self.open.extend(self.highest + 1..=tag);
        self.highest = self.highest.max(tag);
    }

    pub(super) fn is_open(&self, tag: DeliveryTag) -> bool {
        self.open.contains(&tag.0)
    }

    /// The next flush acks it. False, and no effect, if it is settled already.
    pub(super) fn finish(&mut self, tag: DeliveryTag) -> bool {
        let was_open = self.withdraw(tag);
        self.finished.extend(was_open.then_some(tag.0));
        was_open
    }

    /// If true, the caller must reject or requeue it before the next flush.
    pub(super) fn withdraw(&mut self, tag: DeliveryTag) -> bool {
        self.open.remove(&tag.0)
    }

    pub(super) fn pending(&self) -> usize {
        self.finished.len()
    }

    /// One multiple-ack for all that come before the first open tag, and single acks past it.
    pub(super) fn flush(&mut self, mut send: impl FnMut(Settlement)) {
        let first_open = self.open.first().copied().unwrap_or(u64::MAX);
        self.finished.sort_unstable();
        let (covered, past) = self.finished.split_at(self.finished.partition_point(|&tag| tag < first_open));
        covered.last().into_iter().for_each(|&last| send(Settlement::AckThrough(DeliveryTag(last))));
        past.iter().for_each(|&tag| send(Settlement::Ack(DeliveryTag(tag))));
        self.finished.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn flushed(ledger: &mut Ledger) -> Vec<Settlement> {
        let mut sent = Vec::new();
        ledger.flush(|settlement| sent.push(settlement));
        sent
    }

    #[test]
    fn a_finished_prefix_is_one_ack_and_a_slow_message_is_acked_past() {
        let mut ledger = Ledger::default();
        ledger.received(DeliveryTag(6));
        assert!([3, 1, 2, 6, 5].iter().all(|&tag| ledger.finish(DeliveryTag(tag))));
        let [three, five, six] = [3, 5, 6].map(DeliveryTag);
        assert_eq!(flushed(&mut ledger), [Settlement::AckThrough(three), Settlement::Ack(five), Settlement::Ack(six)]);
    }

    proptest! {
        /// The broker has sent the tags 1 to 24, which reach the ledger in any order.
        #[test]
        fn nothing_unfinished_is_acked_and_nothing_is_settled_twice(
            steps in prop::collection::vec((0..8_u8, 1..=24_u64), 0..300),
        ) {
            let mut ledger = Ledger::default();
            let mut unsettled: BTreeSet<u64> = (1..=24).collect();
            let (mut seen, mut finished) = (BTreeSet::new(), BTreeSet::new());
            for (step, number) in steps.into_iter().chain([(7, 1)]) {
                let tag = DeliveryTag(number);
                match step {
                    0..3 if seen.insert(number) => ledger.received(tag),
                    3..6 if seen.contains(&number) => {
                        let is_first = unsettled.contains(&number) && finished.insert(number);
                        prop_assert_eq!(ledger.finish(tag), is_first);
                    }
                    6 if seen.contains(&number) && ledger.withdraw(tag) => {
                        prop_assert!(!finished.contains(&number) && unsettled.remove(&number));
                    }
                    7 => for settlement in flushed(&mut ledger) {
                        let (first, last) = match settlement {
                            Settlement::AckThrough(tag) => (0, tag.0),
                            Settlement::Ack(tag) => (tag.0, tag.0),
                            other => panic!("{other:?}"),
                        };
                        prop_assert!(unsettled.contains(&last), "{last} was settled twice");
                        prop_assert!(unsettled.range(first..=last).all(|tag| finished.contains(tag)));
                        unsettled.retain(|tag| !(first..=last).contains(tag));
                    },
                    _ => {}
                }
            }
            prop_assert!(unsettled.is_disjoint(&finished), "a finished message was never acked");
        }
    }
}
