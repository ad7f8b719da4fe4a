//! The order in which addresses are tried.

use std::sync::atomic::{AtomicUsize, Ordering};

use listener_config::{Address, AddressShuffle};
use parking_lot::Mutex;

pub(super) struct Addresses {
    all: Vec<Address>,
    shuffle: AddressShuffle,
    attempts: AtomicUsize,
    /// Trying one of these costs a whole timeout, so they come last: the longest silent first.
    silent: Mutex<Vec<Address>>,
}

impl Addresses {
    pub(super) fn new(all: Vec<Address>, shuffle: AddressShuffle) -> Self {
        Self { all, shuffle, attempts: 0.into(), silent: Mutex::default() }
    }

    pub(super) fn next_order(&self) -> Vec<Address> {
        let mut order = self.all.clone();
        match self.shuffle {
            AddressShuffle::None => {}
            AddressShuffle::Random => fastrand::shuffle(&mut order),
            AddressShuffle::InOrder => {
                let attempts = self.attempts.fetch_add(1, Ordering::Relaxed);
                order.rotate_left(attempts.checked_rem(self.all.len()).unwrap_or(0));
            }
        }
        let silent = self.silent.lock();
        order.sort_by_key(|address| silent.iter().position(|silent| silent == address));
        order
    }

    pub(super) fn went_silent(&self, address: &Address) {
        let mut silent = self.silent.lock();
        silent.retain(|silent| silent != address);
        silent.push(address.clone());
    }

    pub(super) fn answered(&self, address: &Address) {
        self.silent.lock().retain(|silent| silent != address);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn three(shuffle: AddressShuffle) -> Addresses {
        Addresses::new((1..=3).map(|port| Address { host: "node".to_owned(), port }).collect(), shuffle)
    }

    fn ports(addresses: &Addresses) -> Vec<u16> {
        addresses.next_order().iter().map(|address| address.port).collect()
    }

    #[test]
    fn in_order_starts_one_further_each_time() {
        let addresses = three(AddressShuffle::InOrder);
        assert_eq!([(); 4].map(|()| ports(&addresses)), [[1, 2, 3], [2, 3, 1], [3, 1, 2], [1, 2, 3]]);
    }

    #[test]
    fn random_gives_every_order() {
        let addresses = three(AddressShuffle::Random);
        assert_eq!((0..500).map(|_| ports(&addresses)).collect::<BTreeSet<_>>().len(), 6);
    }

    #[test]
    fn a_silent_address_comes_last_until_it_answers() {
        let addresses = three(AddressShuffle::None);
        addresses.went_silent(&addresses.all[1]);
        addresses.went_silent(&addresses.all[0]);
        assert_eq!(ports(&addresses), [3, 2, 1]);
        addresses.answered(&addresses.all[0]);
        assert_eq!(ports(&addresses), [1, 3, 2]);
    }
}
