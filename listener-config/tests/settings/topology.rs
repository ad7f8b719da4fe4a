//! Exchanges, queues and bindings.

use listener_config::{Argument, QueueType, Settings};

use crate::folder::{assert_refused, assert_warned_once, yaml};

#[test]
fn arguments_keep_their_names_and_types() {
    let settings = yaml(
        "rabbitmq.topology:
          exchanges: [{name: a.b, type: HEADERS}]
          queues:
            - name: q.1
              arguments: {x-queue-type: classic, x-max-length: '5', x-dead-letter-exchange: ''}
              bindings: [{exchange: a.b, arguments: {x-match: any, Order_Id: 7, zip: '7', app.paid: true, none: ''}}]",
    );
    let topology = settings.topology();
    let (exchange, queue) = (&topology.exchanges[0], &topology.queues[0]);
    assert_eq!((&*exchange.kind, exchange.durable, queue.kind), ("headers", true, QueueType::Classic));
    let text = |text: &str| Argument::Text(text.into());
    let expected = [("x-max-length", Argument::Integer(5)), ("x-dead-letter-exchange", text(""))];
    assert_eq!(queue.arguments, expected.map(|(name, value)| (name.into(), value)).into());
    let expected = [
        ("x-match", text("any")),
        ("Order_Id", Argument::Integer(7)),
        ("zip", text("7")),
        ("app.paid", Argument::Bool(true)),
        ("none", text("")),
    ];
    assert_eq!(queue.bindings[0].arguments, expected.map(|(name, value)| (name.into(), value)).into());
}

#[test]
fn a_stronger_layer_replaces_a_whole_list() {
    let settings = yaml("rabbitmq.topology.queues: [{name: a}, {name: b}]\n---\nrabbitmq.topology.queues: [{name: c}]");
    let queues: Vec<_> = settings.topology().queues.iter().map(|queue| (&*queue.name, queue.kind)).collect();
    assert_eq!(queues, [("c", QueueType::Quorum)]);
}

#[test]
fn faulty_declarations_are_refused() {
    for (keys, word) in [
        ("queues: [{type: classic}]", "no name"),
        ("queues: [{name: a}, {name: a}]", "once"),
        ("queues: [{name: a, durable: false}]", "durable"),
        ("queues: [{name: a, bindings: [{key: b}]}]", "no exchange"),
        ("queues: [{name: a, arguments: {x-message-ttl: 5s}}]", "whole number"),
        ("queues: [{name: a, arguments: {x-list: [b]}}]", "x-list"),
        ("queues: [{name: a, type: quorum, arguments: {x-queue-type: classic}}]", "disagrees"),
        ("exchanges: [{name: a, type: topics}]", "`topic`"),
    ] {
        assert_refused(Settings::from_yaml(&format!("spring.rabbitmq.topology: {{{keys}}}")), &[word]);
    }
}

#[test]
fn a_pattern_that_yaml_takes_for_a_comment_is_pointed_out() {
    let settings = yaml("rabbitmq.topology.queues:\n- name: a\n  bindings:\n  - exchange: b\n    key: #\n");
    assert_warned_once(&settings, &[":5:", "quotes"]);
}
