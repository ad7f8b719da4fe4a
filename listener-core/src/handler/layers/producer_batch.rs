use std::iter;

use bytes::Bytes;
use tower::{Layer, Service};

use crate::{
    handler::{Call, CallService, Deferred, Meta, Outcome, Outcomes, around, run_guarded},
    message::{BoxError, Failure, Properties},
};

const FORMAT: &str = "springBatchFormat";
const LENGTH_BEFORE_EACH_PART: &str = "lengthHeader4";

/// Splits what Spring's `BatchingRabbitTemplate` sent as one message. Its parts run in order, and the first that
/// does not succeed decides for the whole delivery.
pub(crate) fn split_producer_batches(inner: CallService, takes_batches: bool) -> CallService {
    let layer = around(move |call, inner| {
        if !call.settings().de_batching || !call.deliveries().iter().any(is_producer_batch) {
            return inner.call(call);
        }
        // The service that was made ready is the one to call.
        let ready = std::mem::replace(inner, inner.clone());
        Box::pin(run_parts(ready, call, takes_batches))
    });
    layer.layer(inner)
}

fn is_producer_batch(meta: &Meta) -> bool {
    meta.header(FORMAT) == Some(LENGTH_BEFORE_EACH_PART)
}

async fn run_parts(mut inner: CallService, call: Call, takes_batches: bool) -> Result<Outcomes, BoxError> {
    let parts_per_call = if takes_batches { call.settings().batch_size.get().into() } else { 1 };
    let mut outcomes: Outcomes = call.deliveries().iter().map(|_| Outcome::Again).collect();
    for (index, meta) in call.deliveries().iter().enumerate() {
        let is_held = |(earlier, outcome): (&Meta, &Outcome)| {
            meta.order_key().is_some() && earlier.order_key() == meta.order_key() && !outcome.is_finished()
        };
        if !call.deliveries().iter().zip(&outcomes[..index]).any(is_held) {
            outcomes[index] = run_one(&mut inner, &call, meta, parts_per_call).await.unwrap_or_else(Outcome::Failed);
        }
    }
    Ok(outcomes)
}

async fn run_one(inner: &mut CallService, call: &Call, whole: &Meta, per_call: usize) -> Result<Outcome, Failure> {
    let (mut parts, mut deferred) = (parts_of(whole)?.peekable(), Vec::new());
    while parts.peek().is_some() {
        let part = Call::new(parts.by_ref().take(per_call), call.surroundings.clone());
        let outcomes = run_guarded(inner, part, &call.surroundings).await?;
        let has_to_run_again = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Again));
        for outcome in outcomes {
            match outcome {
                Outcome::Failed(failure) => return Err(failure),
                Outcome::Deferred(_) => deferred.push(outcome),
                _ => {}
            }
        }
        if has_to_run_again {
            return Ok(Outcome::Again);
        }
    }
    Ok(if deferred.is_empty() { Outcome::Done } else { Outcome::Deferred(Deferred::new(first_failure(deferred))) })
}

async fn first_failure(deferred: Vec<Outcome>) -> Outcome {
    let mut first = Outcome::Done;
    for outcome in deferred {
        let outcome = outcome.resolved().await;
        if first.is_finished() && !outcome.is_finished() {
            first = outcome;
        }
    }
    first
}

/// Made one at a time, since a body of empty parts could hold millions.
fn parts_of(whole: &Meta) -> Result<Box<dyn Iterator<Item = Meta> + Send + '_>, Failure> {
    if !is_producer_batch(whole) {
        return Ok(Box::new(iter::once(whole.clone())));
    }
    let content = whole.content()?;
    // A corrupt batch runs none of its parts.
    content.spring_batch_parts().try_for_each(|part| part.map(drop)).map_err(Failure::undecodable)?;
    let content_encoding = content.remaining_encoding().map(str::to_owned);
    let mut properties = Properties { content_encoding, ..whole.properties().clone() };
    properties.headers.remove(FORMAT);
    let part = move |(body, number): (Bytes, u32)| whole.with_part(number, properties.clone(), body);
    Ok(Box::new(content.spring_batch_parts().flatten().zip(0..).map(part)))
}
