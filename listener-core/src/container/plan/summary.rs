//! The one line that says what is in force for a listener.

use listener_config::{AcknowledgeMode, ListenerSettings, OrderBy, Prefetch};

use super::{Layout, Order, Target};

pub(in crate::container) fn summary(layout: &Layout, settings: &ListenerSettings, takes_batches: bool) -> String {
    let (fewest, most) = (settings.concurrency, settings.max_concurrency);
    let retry = &settings.retry;
    let waits =
        format!("waits {:?} to {:?} growing by {}", retry.initial_interval, retry.max_interval, retry.multiplier);
    let parts = [
        Some(match (&settings.queues[..], settings.partitions) {
            ([], _) => "a private queue".to_owned(),
            (queues, None) => format!("queues {queues:?}"),
            (queues, Some(count)) => format!("queues {queues:?} in {count} partitions"),
        }),
        settings.factory.as_ref().map(|name| format!("factory {name}")),
        Some(if fewest == most { format!("concurrency {most}") } else { format!("concurrency {fewest}-{most}") }),
        Some(match settings.prefetch {
            Prefetch::Auto => "prefetch auto".to_owned(),
            Prefetch::Fixed(prefetch) => format!("prefetch {prefetch}"),
        }),
        takes_batches.then(|| format!("batches of {} within {:?}", settings.batch_size, settings.batch_timeout)),
        Some(match settings.acknowledge_mode {
            AcknowledgeMode::Auto => "acknowledge-mode auto".to_owned(),
            AcknowledgeMode::Manual => "acknowledge-mode manual".to_owned(),
            AcknowledgeMode::None => "acknowledge-mode none".to_owned(),
        }),
        Some(order(&layout.order)),
        layout.exclusive.then(|| "exclusive".to_owned()),
        layout.priority.map(|priority| format!("priority {priority}")),
        settings.handler_timeout.map(|limit| format!("handler-timeout {limit:?}")),
        Some(match retry.max_attempts.map(|most| most.get()) {
            Some(1) => "no retry".to_owned(),
            Some(most) => format!("{most} attempts, {waits}"),
            None => format!("attempts without limit, {waits}"),
        }),
        Some(dead_letters(layout)),
        settings.circuit_breaker.map(|breaker| format!("circuit breaker at {} failures", breaker.failure_threshold)),
        settings.rate_limit.map(|rate| format!("rate-limit {} in {:?} per process", rate.count, rate.period)),
        settings.limit.as_ref().map(|name| format!("limit {name} per process")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn order(order: &Order) -> String {
    match order {
        Order::None => "ordering none".to_owned(),
        Order::Strict => "ordering strict".to_owned(),
        Order::ByClosure => "ordered by the key in its code".to_owned(),
        Order::By(OrderBy::RoutingKey) => "order-by routing-key".to_owned(),
        Order::By(OrderBy::Queue) => "order-by queue".to_owned(),
        Order::By(OrderBy::Header(name)) => format!("order-by header:{name}"),
        Order::By(OrderBy::Json(pointer)) => format!("order-by json:{pointer}"),
    }
}

fn dead_letters(layout: &Layout) -> String {
    let name = |target: &Target| match (target.exchange.as_str(), &target.routing_key) {
        ("", Some(queue)) => format!("{queue:?}"),
        (exchange, _) => format!("the exchange {exchange:?}"),
    };
    let mut targets: Vec<_> = layout.places.iter().filter_map(|place| place.dead_letters.as_ref()).map(name).collect();
    targets.dedup();
    if targets.is_empty() {
        return "dead letters are rejected: to the queue's dead-letter exchange, or dropped if it has none".to_owned();
    }
    format!("dead letters are republished to {}", targets.join(", "))
}
