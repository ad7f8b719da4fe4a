//! The service itself. All else in this crate only sends it messages and narrates.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use rabbit_listener::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) const QUEUE: &str = "demo.payments";

#[derive(Serialize, Deserialize)]
pub(crate) struct Payment {
    pub(crate) id: String,
    pub(crate) cents: u64,
}

#[rabbit_listener(queue = QUEUE, declare)]
async fn charge(Json(payment): Json<Payment>, meta: Meta, State(bank): State<Bank>) -> Result<(), Failure> {
    if payment.cents == 0 {
        return Err(Failure::permanent(format!("payment {} has no amount", payment.id)));
    }
    bank.charge(&payment, meta.attempt()).await?;
    Ok(())
}

/// Takes 40 ms for each payment, and is busy at the first try of one whose id starts with `unlucky`.
#[derive(Clone, Default)]
pub(crate) struct Bank {
    cents: Arc<AtomicU64>,
    is_freezing: Arc<AtomicBool>,
}

impl Bank {
    async fn charge(&self, payment: &Payment, attempt: u32) -> anyhow::Result<()> {
        tokio::time::sleep(Duration::from_millis(40)).await;
        anyhow::ensure!(attempt > 1 || !payment.id.starts_with("unlucky"), "the bank is busy");
        anyhow::ensure!(!(self.is_freezing.load(Relaxed) && payment.id.starts_with("frozen")), "the account is frozen");
        self.cents.fetch_add(payment.cents, Relaxed);
        Ok(())
    }

    /// Whether payments whose id starts with `frozen` are refused.
    pub(crate) fn freeze(&self, is_freezing: bool) {
        self.is_freezing.store(is_freezing, Relaxed);
    }

    pub(crate) fn cents(&self) -> u64 {
        self.cents.load(Relaxed)
    }
}
