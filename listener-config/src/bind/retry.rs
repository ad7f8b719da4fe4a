use std::time::Duration;

use super::{Scalar, Values};
use crate::{RetrySettings, error::Findings};

/// The keys of a first and a longest wait.
pub(super) type Intervals = [&'static str; 2];

pub(super) const LISTENER: Intervals = ["retry.initial-interval", "retry.max-interval"];
pub(super) const BREAKER: Intervals = ["circuit-breaker.initial-interval", "circuit-breaker.max-interval"];
pub(super) const TEMPLATE: Intervals = ["template.retry.initial-interval", "template.retry.max-interval"];

/// Makes the longest wait no shorter than the first. A default gives way to what somebody wrote.
pub(super) fn reconcile(values: &mut Values, [first, longest]: Intervals, findings: &mut Findings) {
    if values.value::<Duration>(first) <= values.value(longest) {
        return;
    }
    match (values.given(first), values.given(longest)) {
        (Some(_), Some(_)) => findings.problems.push(values.inverted(first, longest)),
        (Some(given), None) => values.derive(longest, given.value().cloned(), first),
        (None, _) => values.derive(first, values.get(longest).value().cloned(), longest),
    }
}

/// Rewrites `retry.max-attempts` to the calls that a transient failure gets; unset is without limit.
pub(super) fn decide_attempts(values: &mut Values, findings: &mut Findings) {
    const REQUEUE: &str = "default-requeue-rejected";
    let has_retry_key = values.iter().any(|(name, _)| name.starts_with("retry.") && values.given(name).is_some());
    let (attempts, cause) = match (values.maybe(REQUEUE), values.maybe("retry.enabled")) {
        (Some(true), None | Some(false)) => (None, REQUEUE),
        (_, Some(false)) => (Some(Scalar::Whole(1)), "retry.enabled"),
        (Some(false), None) if !has_retry_key => (Some(Scalar::Whole(1)), REQUEUE),
        _ => return,
    };
    if let Some(unused) = values.given("retry.max-attempts") {
        let (place, given) = (unused.place(), values.get(cause));
        let reason = format!("{cause} is {} ({})", given.shown(), given.origin);
        findings.warnings.push(format!("{place} has no effect here: {reason}. Set retry.enabled to true."));
    }
    values.derive("retry.max-attempts", attempts, cause);
}

pub(super) fn settings(values: &Values, prefix: &str) -> RetrySettings {
    let key = |name| format!("{prefix}.{name}");
    RetrySettings {
        max_attempts: values.maybe(&key("max-attempts")),
        initial_interval: values.value(&key("initial-interval")),
        multiplier: values.value(&key("multiplier")),
        max_interval: values.value(&key("max-interval")),
        delay_queues: values.maybe(&key("delay-queues")).unwrap_or(false),
    }
}
