use std::sync::Arc;

use futures_util::FutureExt;
use tower::{Layer, Service};

use crate::{
    broker::{BrokerErrorKind, DIRECT_REPLY_TO},
    handler::{CallService, Deferred, Meta, Outcome, Stalls, around, outcome::Returned},
    message::{Failure, Outgoing},
    policy::backoff::Backoff,
    publish::{Publisher, reply_address},
};

/// A reply that the broker refuses is sent again this often. The handler never runs again for it.
const REFUSALS: u32 = 4;

/// Sends what a handler returned to the request's `reply_to`, else to `fallback`. The request is acked once the
/// reply is confirmed, and the worker does not wait for that.
pub(crate) fn send_replies(inner: CallService, publisher: Publisher, fallback: Option<String>) -> CallService {
    let replier = Arc::new(Replier { publisher, fallback });
    let layer = around(move |call, inner| {
        let (replier, request, surroundings) = (replier.clone(), call.meta().clone(), call.surroundings.clone());
        let running = inner.call(call);
        Box::pin(async move {
            let mut outcomes = running.await?;
            let is_handled = |outcome: &Outcome| !matches!(outcome, Outcome::Failed(_) | Outcome::Again);
            let reply = outcomes.reply.take().filter(|_| outcomes.iter().any(is_handled));
            let Some(reply) = reply.and_then(|reply| replier.address(reply, &request)) else {
                return Ok(outcomes);
            };
            let mut sending = replier.send(reply, surroundings.stalls.clone()).boxed().shared();
            // The first poll sends it, so replies leave in the order of their calls.
            tokio::task::unconstrained(&mut sending).now_or_never();
            for outcome in outcomes.iter_mut() {
                let (sending, handled) = (sending.clone(), outcome.clone());
                let sent = async move { sending.await.map_or_else(Outcome::Failed, |()| handled) };
                match outcome {
                    Outcome::Done | Outcome::Skipped(_) => *outcome = Outcome::Deferred(Deferred::ack_only(sent)),
                    Outcome::Deferred(_) => *outcome = Outcome::Deferred(Deferred::new(sent)),
                    Outcome::Failed(_) | Outcome::Again => {}
                }
            }
            Ok(outcomes)
        })
    });
    layer.layer(inner)
}

struct Replier {
    publisher: Publisher,
    fallback: Option<String>,
}

impl Replier {
    fn address(&self, Returned { message, answers_request }: Returned, request: &Meta) -> Option<Outgoing> {
        let (reply, asked) = (*message, request.reply_to().filter(|address| answers_request && !address.is_empty()));
        let reply = match asked.or(self.fallback.as_deref()).map(reply_address) {
            _ if reply.has_destination() => reply,
            // A requester that has gone is no fault of the request. A fixed address that reaches no queue is.
            Some((exchange, key)) => {
                let mandatory = asked.is_none() && !key.starts_with(DIRECT_REPLY_TO);
                reply.to(exchange, key).mandatory(mandatory)
            }
            None => {
                let listener = request.listener_id();
                tracing::debug!(target: "rabbit_listener", listener, "a reply was dropped: the request has no reply_to");
                return None;
            }
        };
        let mut reply = self.publisher.prepare(reply);
        if answers_request {
            reply.properties.correlate_with(request.properties());
        }
        Some(reply)
    }

    async fn send(self: Arc<Self>, reply: Outgoing, stalls: Stalls) -> Result<(), Failure> {
        use BrokerErrorKind::{AccessRefused, Invalid, NotFound, Refused, Unroutable};
        let (mut backoff, mut refusals, mut _stall) = (Backoff::default(), 0, None);
        loop {
            let Err(error) = self.publisher.send_confirmed(reply.clone()).await else { return Ok(()) };
            match error.kind() {
                AccessRefused | NotFound | Refused | Unroutable | Invalid => refusals += 1,
                _ => _stall = Some(stalls.begin(format!("a reply cannot be sent: {error}"))),
            }
            if refusals > REFUSALS || error.kind() == Invalid {
                return Err(Failure::permanent(format!("it was handled, but its reply could not be sent: {error}")));
            }
            tokio::time::sleep(backoff.next_wait(fastrand::f64())).await;
        }
    }
}
