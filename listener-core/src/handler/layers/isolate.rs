use std::{collections::HashSet, ops::Range};

use tower::ServiceExt;

use crate::{
    handler::{Call, CallService, Meta, Outcome, Outcomes, run_guarded},
    message::{BoxError, Class},
};

/// When a batch fails as a whole, halves it until each bad delivery is alone, so that only those are charged.
pub(crate) fn isolate_failures(inner: CallService) -> CallService {
    CallService::new(tower::service_fn(move |call| isolate(inner.clone(), call)).map_err(BoxError::from))
}

async fn isolate(mut inner: CallService, call: Call) -> Result<Outcomes, std::convert::Infallible> {
    let (deliveries, surroundings) = (call.deliveries(), &call.surroundings);
    let mut outcomes: Outcomes = deliveries.iter().map(|_| Outcome::Again).collect();
    let mut held_keys = HashSet::new();
    let mut to_run = first_groups(deliveries);
    while let Some(group) = to_run.pop() {
        let is_free = |&index: &usize| deliveries[index].order_key().is_none_or(|key| !held_keys.contains(&key));
        let members: Vec<usize> = group.clone().filter(is_free).collect();
        if members.is_empty() {
            continue;
        }
        let part = Call::new(members.iter().map(|&index| deliveries[index].clone()), surroundings.clone());
        let result = match run_guarded(&mut inner, part, surroundings).await {
            Ok(result) => result,
            // A request to wait is about the whole call, and more calls are what it asks not to get.
            Err(failure) if members.len() == 1 || matches!(failure.class(), Class::RetryAfter { .. }) => {
                members.iter().map(|_| Outcome::Failed(failure.clone())).collect()
            }
            Err(_) => {
                let middle = members[members.len() / 2];
                to_run.extend([middle..group.end, group.start..middle]);
                Outcomes::default()
            }
        };
        for (index, outcome) in members.into_iter().zip(result) {
            held_keys.extend(deliveries[index].order_key().filter(|_| !outcome.is_finished()));
            outcomes[index] = outcome;
        }
        if surroundings.gate.is_cancelled() {
            break;
        }
    }
    Ok(outcomes)
}

/// Last first. A delivery that has failed before runs alone, so that it does not fail its neighbours again.
fn first_groups(deliveries: &[Meta]) -> Vec<Range<usize>> {
    let mut end = deliveries.len();
    let groups = deliveries.chunk_by(|a, b| a.attempt() == 1 && b.attempt() == 1).rev().map(|group| {
        end -= group.len();
        end..end + group.len()
    });
    groups.collect()
}
