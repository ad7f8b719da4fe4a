use std::{collections::HashSet, num::NonZeroU16};

use super::{
    Given, Scalar, Tree, Values, retry,
    route::{Group, Leaf, leaf},
    scalar,
    tree::Named,
    unknown::similar_key,
};
use crate::{
    AcknowledgeMode, BreakerSettings, DeadLetterMode, DeadLetterSettings, ListenerSettings, Ordering, Prefetch,
    error::{Findings, quoted},
    keys::per_listener,
    source::{Entry, Expander, Medium},
    spelling::offer,
};

/// What the code says about one listener.
#[derive(Clone, Debug, Default)]
pub struct ListenerRequest {
    /// Selects `listeners.<id>`, whatever the case and separators.
    pub id: String,
    /// Per-listener keys and their text, which may hold `${..}`. A later one wins.
    pub attribute: Vec<(String, String)>,
    /// Each may hold `${..}`, which may expand to a comma list. `listeners.<id>.queues` beats them.
    pub queues: Vec<String>,
    /// Keys set while running: the strongest layer. A later one wins.
    pub retuned: Vec<(String, String)>,
    /// Whether the handler takes `Ack`.
    pub takes_ack: bool,
    /// Whether the code computes an ordering key. `ordering` and `order-by` then resolve to `None`, unless
    /// `listeners.<id>` or a retune sets them.
    pub has_order_closure: bool,
}

/// Every key of one listener, with the value in force.
pub(crate) struct Resolved(pub(crate) Values);

pub(crate) fn resolve(
    tree: &Tree,
    request: &ListenerRequest,
    expander: &Expander,
    findings: &mut Findings,
) -> Resolved {
    let ListenerRequest { id, takes_ack, .. } = request;
    let origin = format!("the code of listener {id}");
    let mut attribute = from_code(&request.attribute, &origin, expander, findings);
    let mut stronger = tree.find(Group::Listeners, id).map(|own| own.values.clone()).unwrap_or_default();
    let mut retuned = from_code(&request.retuned, &format!("the retune of listener {id}"), expander, findings);
    retuned.settle(findings);
    stronger.overlay(retuned);
    if stronger.given("queues").is_none() && !request.queues.is_empty() {
        let queues = queues(&request.queues, expander)
            .map_err(|fault| findings.problems.push(format!("{origin}: queue {fault}")));
        attribute.set("queues", Given::new(queues.ok().map(Scalar::List), &origin, "queues"));
    }
    let mut own = attribute.clone();
    own.overlay(stronger.clone());
    own.settle(findings);
    attribute.settle(&mut Findings::default());

    if let Some(given) = own.given("acknowledge-mode").filter(|_| own.is("acknowledge-mode", "manual") != *takes_ack) {
        let (fact, remedy) = if *takes_ack { ("takes", "stop taking") } else { ("does not take", "take") };
        let (place, mode) = (given.place(), given.shown());
        findings.problems.push(format!(
            "{place} is {mode}, but the handler of {id} {fact} `Ack`. Remove the key, or {remedy} `Ack`."
        ));
    }
    let left_to_closure = ["ordering", "order-by"].map(|key| stronger.given(key).is_none().then_some(key));
    let Resolved(mut values) = Resolved::from_layers(tree, vec![attribute, stronger], findings);
    for key in left_to_closure.into_iter().flatten().filter(|_| request.has_order_closure) {
        values.set(key, Given::new(None, &format!("{origin} (order_by)"), key));
    }
    if values.is("acknowledge-mode", "manual") != *takes_ack {
        let mode = Scalar::Text(if *takes_ack { "manual" } else { "auto" }.into());
        values.set("acknowledge-mode", Given::new(Some(mode), "the handler's arguments", "acknowledge-mode"));
    }
    Resolved(values)
}

/// The checks that no attribute could change the result of.
pub(super) fn check_without_code(tree: &Tree, findings: &mut Findings) {
    Resolved::from_layers(tree, Vec::new(), findings);
    let scopes = || tree.factories().chain(tree.listeners()).map(|named| &named.values).chain([&tree.shared]);
    if scopes().all(|values| values.given("circuit-breaker.enabled").is_none()) {
        scopes().for_each(|values| values.check_switch("circuit-breaker", findings));
    }
    for Named { values, .. } in tree.factories().chain(tree.listeners()) {
        referent(tree, values, "factory", Group::Factories, findings);
        referent(tree, values, "limit", Group::Limits, findings);
        check_concurrency(values, findings);
        if !findings.problems.is_empty() {
            continue;
        }
        // An attribute may yet settle a contradiction between layers, so only the warnings count.
        let mut across_layers = Findings::default();
        Resolved::from_layers(tree, vec![values.clone()], &mut across_layers);
        findings.warnings.append(&mut across_layers.warnings);
    }
}

fn from_code(pairs: &[(String, String)], origin: &str, expander: &Expander, findings: &mut Findings) -> Values {
    let mut values = Values::default();
    for (name, text) in pairs {
        let entry = Entry::new(name, text, origin, Medium::Document);
        if let Some(Leaf::Key { table, key, .. }) = leaf(&entry.words, &Group::Listeners.tables()) {
            let mut one = Values::default();
            one.read((table, key), &entry, false, expander, findings);
            values.overlay(one);
        } else {
            let near = similar_key(name, &per_listener().map(|key| key.name).collect::<Vec<_>>());
            let remedy = near.map_or("Check the settings reference.".into(), |near| format!("Did you mean `{near}`?"));
            findings.problems.push(format!("{origin}: {} is not a listener's setting. {remedy}", quoted(name)));
        }
    }
    values
}

fn queues(written: &[String], expander: &Expander) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for text in written {
        let expanded = expander.text(text)?;
        let items = if expanded == *text { vec![text.as_str()] } else { expanded.split(',').map(str::trim).collect() };
        if items.iter().all(|item| item.is_empty()) {
            return Err(format!("{} is empty. Name a queue.", quoted(text)));
        }
        for item in items.into_iter().filter(|item| !item.is_empty()) {
            names.push(scalar::name(item).map_err(|remedy| format!("{} is too long. {remedy}", quoted(item)))?);
        }
    }
    Ok(names)
}

/// The factory or limit that `key` names.
fn referent<'a>(
    tree: &'a Tree,
    values: &Values,
    key: &str,
    group: Group,
    findings: &mut Findings,
) -> Option<&'a Named> {
    let name: String = values.maybe(key)?;
    let found = tree.find(group, &name);
    if found.is_none() {
        let names: Vec<_> = tree.all(group).take(200).map(|named| named.name.as_str()).collect();
        let (place, remedy) = (values.get(key).place(), offer(&name, &names));
        findings.problems.push(format!(
            "{place} is {}, which is not defined under `{}`. {remedy}",
            quoted(&name),
            group.name()
        ));
    }
    found
}

fn check_concurrency(values: &Values, findings: &mut Findings) {
    let count = |key| values.maybe::<NonZeroU16>(key);
    if count("max-concurrency").is_some_and(|most| Some(most) < count("concurrency")) {
        findings.problems.push(values.inverted("concurrency", "max-concurrency"));
    }
}

impl Resolved {
    /// Stacks `layers`, weakest first, on the shared defaults and on the factory that they name.
    pub(crate) fn from_layers(tree: &Tree, layers: Vec<Values>, findings: &mut Findings) -> Self {
        let naming = layers.iter().rfind(|layer| layer.given("factory").is_some());
        let factory = naming.and_then(|layer| referent(tree, layer, "factory", Group::Factories, findings));
        let weaker = [Some(tree.shared.clone()), factory.map(|factory| factory.values.clone())];
        let mut values = Values::default();
        for layer in weaker.into_iter().flatten().chain(layers) {
            stack(&mut values, layer, findings);
        }
        values.add_defaults(per_listener());

        let limit = referent(tree, &values, "limit", Group::Limits, findings);
        for (key, named) in [("factory", factory), ("limit", limit)] {
            let Given { origin, label, .. } = values.get(key);
            values.set(key, Given::new(named.map(|named| Scalar::Text(named.name.clone())), origin, label));
        }
        check_concurrency(&values, findings);
        if values.given("max-concurrency").is_none() {
            values.derive("max-concurrency", values.get("concurrency").value().cloned(), "concurrency");
        }
        if values.given("max-body-size").is_none() {
            values.set("max-body-size", tree.general.get("max-inbound-message-body-size").clone());
        }
        if values.given("missing-queues-fatal").is_none() && tree.general.is("listener.type", "direct") {
            let origin = format!("{} (listener.type)", tree.general.get("listener.type").origin);
            values.set("missing-queues-fatal", Given::new(Some(Scalar::Flag(false)), &origin, "missing-queues-fatal"));
        }
        retry::decide_attempts(&mut values, findings);
        retry::reconcile(&mut values, retry::LISTENER, findings);
        retry::reconcile(&mut values, retry::BREAKER, findings);
        if values.is("dead-letter.mode", "reject") {
            if let Some(asked) = values.given("retry.delay-queues").filter(|_| values.value("retry.delay-queues")) {
                findings.warnings.push(format!("{} has no effect here: dead-letter.mode is reject.", asked.place()));
            }
            values.derive("retry.delay-queues", Some(Scalar::Flag(false)), "dead-letter.mode");
        }
        Self(values)
    }

    pub(crate) fn settings(&self) -> ListenerSettings {
        let values = &self.0;
        let mut queues: Vec<String> = values.maybe("queues").unwrap_or_default();
        let mut seen = HashSet::new();
        queues.retain(|queue| seen.insert(queue.clone()));
        ListenerSettings {
            queues,
            factory: values.maybe("factory"),
            concurrency: values.value("concurrency"),
            max_concurrency: values.value("max-concurrency"),
            scale_down_delay: values.value("scale-down-delay"),
            prefetch: values.maybe("prefetch").map_or(Prefetch::Auto, Prefetch::Fixed),
            max_buffered_bytes: values.value("max-buffered-bytes"),
            acknowledge_mode: match values.value::<String>("acknowledge-mode").as_str() {
                "manual" => AcknowledgeMode::Manual,
                "none" => AcknowledgeMode::None,
                _ => AcknowledgeMode::Auto,
            },
            retry: retry::settings(values, "retry"),
            dead_letter: DeadLetterSettings {
                mode: if values.is("dead-letter.mode", "reject") {
                    DeadLetterMode::Reject
                } else {
                    DeadLetterMode::Republish
                },
                queue: values.maybe("dead-letter.queue"),
                exchange: values.maybe("dead-letter.exchange"),
                routing_key: values.maybe("dead-letter.routing-key"),
            },
            ordering: values
                .maybe("ordering")
                .map(|mode: String| if mode == "strict" { Ordering::Strict } else { Ordering::None }),
            order_by: values.maybe("order-by"),
            exclusive: values.value("exclusive"),
            priority: values.maybe("priority"),
            partitions: values.maybe("partitions"),
            handler_timeout: values.time_limit("handler-timeout"),
            shutdown_timeout: values.value("shutdown-timeout"),
            force_stop: values.value("force-stop"),
            auto_startup: values.value("auto-startup"),
            missing_queues_fatal: values.value("missing-queues-fatal"),
            idle_event_interval: values.time_limit("idle-event-interval"),
            de_batching: values.value("de-batching-enabled"),
            rate_limit: values.maybe("rate-limit"),
            limit: values.maybe("limit"),
            circuit_breaker: values.value::<bool>("circuit-breaker.enabled").then(|| BreakerSettings {
                failure_threshold: values.value("circuit-breaker.failure-threshold"),
                initial_interval: values.value("circuit-breaker.initial-interval"),
                max_interval: values.value("circuit-breaker.max-interval"),
            }),
            batch_size: values.value("batch-size"),
            batch_timeout: values.value("batch-timeout"),
            consumer_timeout: values.value("consumer-timeout"),
            max_body_size: values.value("max-body-size"),
            max_inflated_size: values.value("max-inflated-size"),
            inbox_retention: values.value("inbox-retention"),
        }
    }
}

/// `ordering` and `order-by` answer one question, so the stronger layer's answer replaces the other.
fn stack(values: &mut Values, layer: Values, findings: &mut Findings) {
    let (ordering, key) = (layer.given("ordering").cloned(), layer.given("order-by").cloned());
    values.overlay(layer);
    match (ordering, key) {
        (Some(ordering), Some(key)) => findings.problems.push(format!(
            "{} is set, but ordering is {} ({}). Remove one of them: order-by alone keeps the order within each key.",
            key.place(),
            ordering.shown(),
            ordering.origin
        )),
        (Some(_), None) if values.given("order-by").is_some() => values.derive("order-by", None, "ordering"),
        (None, Some(_)) if values.given("ordering").is_some() => values.derive("ordering", None, "order-by"),
        _ => {}
    }
}
