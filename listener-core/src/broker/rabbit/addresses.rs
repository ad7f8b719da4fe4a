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
