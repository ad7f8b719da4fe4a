//! A handler of each style. What a call does follows from the seed, the message, and how often it was called before.

use std::{panic::resume_unwind, time::Duration};

use fastrand::Rng;
use rabbit_listener::prelude::*;
use tokio::time::sleep;

use super::{
    record::{Record, Running},
    scenario::{HANDLER_TIMEOUT, ID, Nature, Style, pick},
};

pub(super) fn listener(record: &Record, instance: usize) -> Listener {
    let (scenario, record) = (record.scenario.clone(), record.clone());
    let listener = match scenario.shape.style {
        Style::Auto | Style::AckFirst => Listener::without_queue(ID, move |Json(id): Json<usize>, meta: Meta| {
            auto(record.call_starts(instance, &[(id, &meta)]))
        }),
        Style::Manual => Listener::without_queue(ID, move |Json(id): Json<usize>, meta: Meta, ack: Ack| {
            manual(record.call_starts(instance, &[(id, &meta)]), ack)
        }),
        Style::Batches => Listener::without_queue(ID, move |batch: Batch<Json<usize>>| {
            let items: Vec<_> = batch.iter().enumerate().map(|(index, Json(id))| (*id, batch.meta(index))).collect();
            batches(record.call_starts(instance, &items), batch)
        }),
    };
    scenario.queues().fold(listener, Listener::queue)
}

/// Takes the call's time, and returns the source of its further choices.
async fn work(call: &Running) -> Rng {
    let mut rng = Rng::with_seed(call.seed);
    let usual = call.record.scenario.call_time;
    let millis = if rng.u8(..50) == 0 { rng.u64(..3000) } else { rng.u64(..=2 * usual) };
    if millis > 0 {
        sleep(Duration::from_millis(millis)).await;
    }
    rng
}

fn failure(call: &Running, item: usize, rng: &mut Rng) -> Option<Failure> {
    match call.nature(item) {
        Nature::Good => None,
        Nature::Permanent | Nature::Torn => Some(Failure::permanent("it is bad")),
        Nature::Flaky(_) if rng.u8(..6) == 0 => {
            Some(Failure::retry_after(Duration::from_millis(pick(rng, [0, 500, 12_000])), "not now"))
        }
        Nature::Flaky(_) => Some(Failure::transient("it failed")),
    }
}

/// Ends a call with this failure, or with a panic or a timeout, which are transient too.
async fn fail(failure: Failure, rng: &mut Rng) -> Result<(), Failure> {
    match rng.u8(..10) {
        // Unlike `panic!`, this prints nothing.
        0 if failure.is_transient() => resume_unwind(Box::new("it panicked")),
        1 if failure.is_transient() => sleep(2 * HANDLER_TIMEOUT).await,
        _ => {}
    }
    Err(failure)
}

async fn auto(mut call: Running) -> Result<(), Failure> {
    let mut rng = work(&call).await;
    if let Some(failure) = failure(&call, 0, &mut rng) {
        return fail(failure, &mut rng).await;
    }
    call.succeeded(0);
    Ok(())
}

async fn manual(mut call: Running, ack: Ack) {
    let mut rng = work(&call).await;
    let (later, drops) = (rng.bool().then(|| Duration::from_millis(rng.u64(..500))), rng.u8(..4) == 0);
    if later.is_some() {
        call.frees_its_worker();
    }
    let settle = move || match failure(&call, 0, &mut rng) {
        None => {
            call.succeeded(0);
            ack.ack();
        }
        Some(failure) if !failure.is_transient() => ack.dead_letter(failure),
        Some(_) if drops => drop(ack),
        Some(failure) => ack.retry(failure),
    };
    match later {
        Some(wait) => drop(tokio::spawn(async move {
            sleep(wait).await;
            settle();
        })),
        None => settle(),
    }
}

async fn batches(mut call: Running, batch: Batch<Json<usize>>) -> Result<(), Failure> {
    let mut rng = work(&call).await;
    let first_bad = (0..batch.len()).find_map(|item| Some((item, failure(&call, item, &mut rng)?)));
    let good = first_bad.as_ref().map_or(batch.len(), |(item, _)| *item);
    if let Some((item, failure)) = first_bad {
        if rng.bool() {
            return fail(failure, &mut rng).await;
        }
        call.returns_from(item + 1);
        batch.fail_and_return_rest(item, failure);
    }
    (0..good).for_each(|item| call.succeeded(item));
    Ok(())
}
