//! The one buffer of a listener, for no key, one key or many. Any free worker takes the oldest message whose key
//! nobody holds.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque, hash_map::Entry},
};

use smallvec::SmallVec;

use crate::handler::OrderKey;

pub(super) trait Queued {
    /// Lower turns are taken first.
    fn turn(&self) -> u64;
    fn key(&self) -> Option<OrderKey>;
}

pub(super) type Taken<T> = SmallVec<[T; 1]>;

/// The window bounds its size. A lane exists only while it has messages or is held.
pub(super) struct Lanes<T> {
    loose: VecDeque<T>,
    lanes: HashMap<OrderKey, Lane<T>>,
    /// The lanes that have messages and are not held, by the turn of their first.
    free: BinaryHeap<Reverse<(u64, OrderKey)>>,
    in_free_lanes: usize,
    len: usize,
}

struct Lane<T> {
    items: VecDeque<T>,
    /// Its messages that were taken and have not been released.
    holds: usize,
}

impl<T: Queued> Lanes<T> {
    pub(super) fn new() -> Self {
        Self { loose: VecDeque::new(), lanes: HashMap::new(), free: BinaryHeap::new(), in_free_lanes: 0, len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Messages whose key nobody holds.
    pub(super) fn available(&self) -> usize {
        self.loose.len() + self.in_free_lanes
    }

    /// The most workers that could take something now.
    pub(super) fn takers(&self) -> usize {
        self.loose.len() + self.free.len()
    }

    /// Adds a message. One that was taken goes back to its old place, and must still be released.
    pub(super) fn push(&mut self, item: T) {
        self.len += 1;
        let Some(key) = item.key() else { return insert(&mut self.loose, item) };
        let lane = self.lanes.entry(key).or_insert_with(|| Lane { items: VecDeque::new(), holds: 0 });
        if lane.holds == 0 {
            self.in_free_lanes += 1;
            if lane.items.is_empty() {
                self.free.push(Reverse((item.turn(), key)));
            }
        }
        insert(&mut lane.items, item);
    }

    /// The message that would be taken first.
    pub(super) fn next(&self) -> Option<&T> {
        self.loose.front().or_else(|| self.lanes.get(&self.free.peek()?.0.1)?.items.front())
    }

    /// Takes up to `most` messages that fit, in their turns. Each holds its key until it is released.
    pub(super) fn take(&mut self, most: usize, fits: impl Fn(&T) -> bool) -> Taken<T> {
        let mut taken = Taken::new();
        let mut take_from = |items: &mut VecDeque<T>| {
            let before = taken.len();
            taken.extend(std::iter::from_fn(|| items.pop_front_if(|item| fits(item))).take(most - before));
            (taken.len() - before, taken.len() == most)
        };
        let (_, mut is_full) = take_from(&mut self.loose);
        while let Some(lane) = self.free.peek().filter(|_| !is_full).and_then(|first| self.lanes.get_mut(&first.0.1)) {
            let len = lane.items.len();
            (lane.holds, is_full) = take_from(&mut lane.items);
            if lane.holds == 0 {
                break;
            }
            self.in_free_lanes -= len;
            self.free.pop();
        }
        self.len -= taken.len();
        taken.sort_by_key(T::turn);
        taken
    }

    /// Ends the hold of one message that was taken.
    pub(super) fn release(&mut self, key: Option<OrderKey>) {
        let Some(Entry::Occupied(mut entry)) = key.map(|key| self.lanes.entry(key)) else { return };
        let lane = entry.get_mut();
        lane.holds -= 1;
        match (lane.holds, lane.items.front().map(T::turn)) {
            (0, None) => drop(entry.remove()),
            (0, Some(turn)) => {
                self.in_free_lanes += lane.items.len();
                self.free.push(Reverse((turn, *entry.key())));
            }
            _ => {}
        }
    }

    /// Removes the messages that match, in their turns. Holds stay.
    pub(super) fn remove(&mut self, matches: impl Fn(&T) -> bool) -> Vec<T> {
        let in_lanes = self.lanes.values_mut().flat_map(|lane| std::mem::take(&mut lane.items));
        let mut all: Vec<T> = std::mem::take(&mut self.loose).into_iter().chain(in_lanes).collect();
        all.sort_by_key(T::turn);
        self.lanes.retain(|_, lane| lane.holds > 0);
        self.free.clear();
        (self.len, self.in_free_lanes) = (0, 0);
        let (removed, kept): (Vec<T>, Vec<T>) = all.into_iter().partition(matches);
        kept.into_iter().for_each(|item| self.push(item));
        removed
    }

    /// The first message of each lane, held or not.
    pub(super) fn heads(&self) -> impl Iterator<Item = &T> {
        self.loose.front().into_iter().chain(self.lanes.values().filter_map(|lane| lane.items.front()))
    }
}

fn insert<T: Queued>(items: &mut VecDeque<T>, item: T) {
    if items.back().is_none_or(|last| last.turn() <= item.turn()) {
        items.push_back(item);
    } else {
        items.insert(items.partition_point(|other| other.turn() <= item.turn()), item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Queued for (u64, char) {
        fn turn(&self) -> u64 {
            self.0
        }

        fn key(&self) -> Option<OrderKey> {
            (self.1 != '-').then(|| OrderKey::of(self.1))
        }
    }

    fn lanes(keys: &str) -> Lanes<(u64, char)> {
        let mut lanes = Lanes::new();
        (0..).zip(keys.chars()).for_each(|item| lanes.push(item));
        lanes
    }

    fn take(lanes: &mut Lanes<(u64, char)>, most: usize) -> Vec<u64> {
        lanes.take(most, |_| true).iter().map(|item| item.0).collect()
    }

    #[test]
    fn a_held_key_blocks_only_itself_and_a_retry_keeps_its_place() {
        let mut lanes = lanes("aabc");
        assert_eq!([1; 4].map(|most| take(&mut lanes, most)), [vec![0], vec![2], vec![3], vec![]]);
        lanes.push((0, 'a'));
        lanes.release(Some(OrderKey::of('a')));
        assert_eq!((take(&mut lanes, 1), lanes.len(), lanes.available()), (vec![0], 1, 0));
    }

    #[test]
    fn a_batch_holds_a_key_until_all_of_its_messages_are_released() {
        let mut lanes = lanes("abaa");
        assert_eq!(take(&mut lanes, 2), [0, 2]);
        lanes.release(Some(OrderKey::of('a')));
        assert_eq!(take(&mut lanes, 9), [1]);
        lanes.release(Some(OrderKey::of('a')));
        assert_eq!(take(&mut lanes, 9), [3]);
    }

    #[test]
    fn a_hold_outlasts_the_messages_of_a_dead_channel_and_then_the_key_is_forgotten() {
        let mut lanes = lanes("aa");
        take(&mut lanes, 1);
        assert_eq!(lanes.remove(|_| true), [(1, 'a')]);
        lanes.push((2, 'a'));
        assert!(take(&mut lanes, 1).is_empty());
        lanes.release(Some(OrderKey::of('a')));
        assert_eq!(take(&mut lanes, 1), [2]);
        lanes.release(Some(OrderKey::of('a')));
        assert!(lanes.lanes.is_empty());
    }

    #[test]
    fn messages_without_a_key_hold_nothing() {
        let mut lanes = lanes("---");
        assert_eq!([1, 2].map(|most| take(&mut lanes, most)), [vec![0], vec![1, 2]]);
    }
}
