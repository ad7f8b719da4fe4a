//! Endless waves of payments, so that the console has something to show.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use rabbit_listener::prelude::*;
use tokio::time::sleep;

use crate::{
    CENTS, charge,
    payments::{Bank, Payment},
    send, until,
};

/// From then on events are left to the console, so that its address stays on the screen.
pub(crate) static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

pub(crate) async fn keep_busy(containers: &Containers, bank: &Bank, console: &str) -> Result<Infallible> {
    HAS_BEGUN.store(true, Relaxed);
    println!("4. Five accounts are frozen for a while. Replay their dead letters in the console, and they succeed.");
    let before = charge(containers).counts.dead_lettered();
    bank.freeze(true);
    send(containers, (0..5).map(|number| Payment { id: format!("frozen-{number}"), cents: CENTS })).await?;
    until(containers, |status| status.counts.dead_lettered() >= before + 5).await;
    bank.freeze(false);

    println!("\n5. Payments now come in waves, until Ctrl-C.\n\nThe console is at http://{console}/");
    let mut tick = 0_u64;
    loop {
        tick += 1;
        let wave = 1.0 - (tick as f64 / 40.0).cos();
        let kind = |number| if number == 0 && tick.is_multiple_of(150) { "unlucky" } else { "p" };
        let payment = |number| Payment { id: format!("{}-{tick}-{number}", kind(number)), cents: CENTS };
        send(containers, (0..2 + (12.0 * wave) as u64).map(payment)).await?;
        sleep(Duration::from_millis(100)).await;
    }
}
