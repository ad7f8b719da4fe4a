use std::collections::HashMap;

use super::{
    Given, Scalar, Tree,
    scalar::{self, parse},
    tree::{Item, Items},
};
use crate::{
    Argument, Arguments, BindingSettings, ExchangeSettings, QueueSettings, QueueType, Topology,
    error::{Findings, quoted},
    keys::{BINDING, EXCHANGE, Key, Kind, QUEUE},
    source::{Entry, Expander},
    spelling::offer,
};

const EXCHANGE_TYPES: [&str; 4] = ["direct", "topic", "fanout", "headers"];
/// The broker refuses these as text, however they were quoted.
const WHOLE_ARGUMENTS: [&str; 8] = [
    "x-consumer-timeout",
    "x-message-ttl",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-delivery-limit",
    "x-quorum-initial-group-size",
];
/// Names, which stay text even when they look like a number or are empty.
const NAME_ARGUMENTS: [&str; 3] = ["x-dead-letter-exchange", "x-dead-letter-routing-key", "alternate-exchange"];

pub(super) fn argument(name: &str, entry: &Entry, expander: &Expander) -> Result<Option<Scalar>, String> {
    scalar::name(name).map_err(|remedy| format!("has too long a name. {remedy}"))?;
    let text = expander.entry(entry)?;
    if WHOLE_ARGUMENTS.contains(&name) {
        // A delivery limit of -1 is none.
        return parse(Kind::Whole(if name == "x-delivery-limit" { -1 } else { 0 }, i64::MAX), &text);
    }
    if NAME_ARGUMENTS.contains(&name) {
        return Ok(parse(Kind::Name, &text)?.or(entry.is_string.then(|| Scalar::Text(String::new()))));
    }
    let whole = text.parse().ok().filter(|number: &i64| number.to_string() == text).map(Scalar::Whole);
    let typed = whole.or(text.parse().ok().map(Scalar::Flag)).filter(|_| !entry.is_string || text != entry.text);
    let empty = (entry.is_string && text.is_empty()).then(|| Scalar::Text(String::new()));
    typed.or(empty).map_or_else(|| parse(Kind::Text, &text), |typed| Ok(Some(typed)))
}

pub(super) fn bind(tree: &mut Tree, findings: &mut Findings) -> Topology {
    let exchanges = named(tree.exchanges.get_or_insert_default(), "exchanges", EXCHANGE, findings);
    let exchanges = exchanges.into_iter().map(|(name, item)| exchange(name, item, findings)).collect();
    let queues = named(tree.queues.get_or_insert_default(), "queues", QUEUE, findings);
    Topology { exchanges, queues: queues.into_iter().map(|(name, item)| queue(name, item, findings)).collect() }
}

/// The items that have the key `required`, with its value.
fn complete<'a>(
    items: &'a mut Items,
    list: &str,
    table: &'static [Key],
    findings: &mut Findings,
) -> Vec<(String, &'a mut Item)> {
    let required = table[0].name;
    let mut complete = Vec::new();
    for (at, item) in items {
        item.values.settle(findings);
        item.values.add_defaults(table);
        match item.values.maybe(required) {
            Some(name) => complete.push((name, item)),
            None => findings.problems.push(format!("{}: {list}[{at}] has no {required}. Give it one.", item.origin)),
        }
    }
    complete
}

fn named<'a>(
    items: &'a mut Items,
    list: &str,
    table: &'static [Key],
    findings: &mut Findings,
) -> Vec<(String, &'a mut Item)> {
    let items = complete(items, &format!("topology.{list}"), table, findings);
    let mut seen = HashMap::new();
    for (name, item) in &items {
        let given = item.values.get("name");
        if let Some(first) = seen.insert(name, &given.origin) {
            findings.problems.push(format!("{} is `{name}`, as at {first}. Declare it once.", given.place()));
        }
    }
    items
}

fn exchange(name: String, item: &Item, findings: &mut Findings) -> ExchangeSettings {
    let values = &item.values;
    let kind = values.value::<String>("type").to_lowercase();
    if !EXCHANGE_TYPES.contains(&kind.as_str()) && !kind.starts_with("x-") {
        let (place, remedy) = (values.get("type").place(), offer(&kind, &EXCHANGE_TYPES));
        findings.problems.push(format!("{place} is {}, not a type of exchange. {remedy}", quoted(&kind)));
    }
    let (durable, auto_delete, internal) =
        (values.value("durable"), values.value("auto-delete"), values.value("internal"));
    ExchangeSettings { name, kind, durable, auto_delete, internal, arguments: arguments(item) }
}

fn queue(name: String, item: &mut Item, findings: &mut Findings) -> QueueSettings {
    for (argument, name) in [("x-queue-type", "type"), ("x-single-active-consumer", "single-active-consumer")] {
        let (Some(given), Some(key)) = (item.arguments.remove(argument), QUEUE.iter().find(|key| key.name == name))
        else {
            continue;
        };
        match (parse(key.kind, &given.shown()), item.values.given(name)) {
            (Err(fault), _) => findings.problems.push(format!("{} {fault}", given.place())),
            (Ok(value), Some(own)) if own.value() != value.as_ref() => {
                findings.problems.push(format!(
                    "{} disagrees with {name} at {}. Keep one of them.",
                    given.place(),
                    own.origin
                ));
            }
            (Ok(None), _) => {}
            (Ok(value), _) => item.values.set(name, Given::new(value, &given.origin, &given.label)),
        }
    }
    if !item.values.value::<bool>("durable") {
        let place = item.values.get("durable").place();
        findings.problems.push(format!(
            "{place} is false, but declared queues are durable. For a private queue, use `bind(..)` without a queue."
        ));
    }
    let bindings = complete(&mut item.bindings, &format!("queue {name}: bindings"), BINDING, findings);
    let binding = |(exchange, item): (String, &mut Item)| BindingSettings {
        exchange,
        key: item.values.maybe("key").unwrap_or_default(),
        arguments: arguments(item),
    };
    QueueSettings {
        name,
        bindings: bindings.into_iter().map(binding).collect(),
        kind: if item.values.is("type", "classic") { QueueType::Classic } else { QueueType::Quorum },
        single_active_consumer: item.values.value("single-active-consumer"),
        arguments: arguments(item),
    }
}

fn arguments(item: &Item) -> Arguments {
    let argument = |given: &Given| match given.value() {
        Some(Scalar::Flag(flag)) => Argument::Bool(*flag),
        Some(Scalar::Whole(number)) => Argument::Integer(*number),
        _ => Argument::Text(given.shown()),
    };
    item.arguments.iter().map(|(name, given)| (name.clone(), argument(given))).collect()
}
