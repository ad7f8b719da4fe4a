//! A listener's queues and its order: what is fixed from its start.

use std::sync::Arc;

use listener_config::{
    AcknowledgeMode, Argument, DeadLetterMode, DeadLetterSettings, ListenerSettings, OrderBy, Ordering, QueueSettings,
    QueueType,
};

use super::{Blueprint, Step, Target, Wish};
use crate::{message::stored, policy::redelivery::DEFAULT_DELIVERY_LIMIT, publish::partition_queue};

#[derive(Clone, Debug, PartialEq)]
pub(in crate::container) struct Layout {
    pub(in crate::container) places: Vec<Place>,
    pub(in crate::container) order: Order,
    /// One consumer per queue with a constant window, rather than one per worker.
    pub(in crate::container) single_consumer: bool,
    pub(in crate::container) exclusive: bool,
    pub(in crate::container) priority: Option<i32>,
    /// The base names of partitioned queues, each with its count.
    pub(in crate::container) partitioned: Vec<(String, u16)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::container) enum Order {
    None,
    Strict,
    ByClosure,
    By(OrderBy),
}

/// One queue of a listener.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::container) struct Place {
    /// Its position in the layout.
    pub(in crate::container) index: usize,
    pub(in crate::container) queue: Arc<str>,
    pub(in crate::container) is_private: bool,
    /// Empty for a queue that somebody else declares.
    pub(in crate::container) steps: Vec<Step>,
    /// `None` rejects, and leaves the rest to the broker.
    pub(in crate::container) dead_letters: Option<Target>,
    pub(in crate::container) delivery_limit: u32,
}

impl Layout {
    pub(in crate::container) fn new(
        wish: &Wish,
        settings: &ListenerSettings,
        blueprint: &Blueprint,
    ) -> Result<Self, String> {
        check(wish, settings)?;
        let (mut places, mut has_single_active) = (Vec::new(), false);
        for (index, (base, queue)) in queue_names(settings).enumerate() {
            let target = blueprint.dead_letter_target(&queue, base, &settings.dead_letter);
            let (entry, own) = (blueprint.entry(&queue), own_declaration(&queue, wish, settings));
            let declared = entry.or(own.as_ref());
            declared.map(|declared| check_declared(declared, settings)).transpose()?;
            has_single_active |= declared.is_some_and(|declared| declared.single_active_consumer);
            let mut steps = entry.map(|entry| blueprint.entry_steps(entry)).unwrap_or_default();
            steps
                .extend(own.iter().filter(|_| entry.is_none()).flat_map(|it| blueprint.queue_steps(it, Some(&target))));
            steps.extend(blueprint.binding_steps(&queue, wish));
            let delivery_limit = match declared.and_then(|declared| declared.arguments.get("x-delivery-limit")) {
                Some(&Argument::Integer(limit)) => limit.try_into().unwrap_or(u32::MAX),
                _ => DEFAULT_DELIVERY_LIMIT,
            };
            let dead_letters = republished(target, settings);
            places.push(Place { index, queue: queue.into(), is_private: false, steps, dead_letters, delivery_limit });
        }
        if places.is_empty() {
            places.push(Place::private(wish, settings, blueprint));
        }
        if let Some(place) =
            places.iter().find(|place| !place.is_private && place.dead_letter_queue() == Some(&place.queue))
        {
            let queue = &place.queue;
            return Err(format!(
                "it would dead-letter from {queue:?} into that same queue. Choose another dead-letter.queue."
            ));
        }

        let order = match (&settings.order_by, settings.ordering) {
            (Some(key), _) => Order::By(key.clone()),
            (None, Some(Ordering::None)) => Order::None,
            (None, None) if wish.request.has_order_closure => Order::ByClosure,
            (None, _) if settings.partitions.is_some() => Order::By(OrderBy::Queue),
            (None, None) if settings.max_concurrency.get() > 1 && !has_single_active => Order::None,
            (None, _) => Order::Strict,
        };
        let partitioned = settings.partitions.iter().flat_map(|n| settings.queues.iter().map(|q| (q.clone(), n.get())));
        Ok(Self {
            single_consumer: order != Order::None || settings.exclusive || has_single_active,
            places,
            order,
            exclusive: settings.exclusive,
            priority: settings.priority,
            partitioned: partitioned.collect(),
        })
    }

    pub(in crate::container) fn is_ordered(&self) -> bool {
        self.order != Order::None
    }

    /// What differs in `newer`, in words that follow "a change of".
    pub(in crate::container) fn difference(&self, newer: &Self) -> Option<&'static str> {
        let queues = |layout: &Self| layout.places.iter().map(|place| place.queue.clone()).collect::<Vec<_>>();
        if queues(self) != queues(newer) {
            Some("its queues")
        } else if self.order != newer.order {
            Some("its ordering (with one worker the default is strict, with more it is none)")
        } else if self.places != newer.places {
            Some("where its dead letters go")
        } else {
            (self != newer).then_some("exclusive or priority")
        }
    }
}

impl Place {
    /// Named for the listener, until [`Place::with_fresh_name`] gives it a name of this instance's own.
    fn private(wish: &Wish, settings: &ListenerSettings, blueprint: &Blueprint) -> Self {
        let id = wish.id();
        let target = blueprint.dead_letter_target("", id, &settings.dead_letter);
        let steps = [Blueprint::private_queue_steps(id, &target), blueprint.binding_steps(id, wish)].concat();
        let dead_letters = republished(target, settings);
        Self { index: 0, queue: id.into(), is_private: true, steps, dead_letters, delivery_limit: u32::MAX }
    }

    pub(in crate::container) fn with_fresh_name(&self) -> Self {
        let mut place = self.clone();
        if self.is_private {
            let name = stored::derived_name(&self.queue, &format!(".{:016x}", fastrand::u64(..)));
            for step in &mut place.steps {
                match step {
                    Step::Queue(queue) if queue.exclusive => queue.name.clone_from(&name),
                    Step::Bind(binding) if *binding.queue == *self.queue => binding.queue.clone_from(&name),
                    _ => {}
                }
            }
            place.queue = name.into();
        }
        place
    }

    pub(in crate::container) fn may_wait_on_broker(&self, layout: &Layout, settings: &ListenerSettings) -> bool {
        settings.retry.delay_queues && !layout.is_ordered() && !self.is_private
    }

    pub(in crate::container) fn dead_letter_queue(&self) -> Option<&str> {
        let target = self.dead_letters.as_ref()?;
        let bound =
            target.steps.iter().find_map(|step| if let Step::Bind(it) = step { Some(&*it.queue) } else { None });
        bound.or(target.routing_key.as_deref().filter(|_| target.exchange.is_empty()))
    }
}

/// Each queue, with the name that it has in the settings.
pub(super) fn queue_names(settings: &ListenerSettings) -> impl Iterator<Item = (&str, String)> {
    settings.queues.iter().flat_map(|base| {
        let partitions = settings.partitions.iter().flat_map(|count| 0..count.get());
        let names = partitions.map(|partition| partition_queue(base, partition));
        names.chain(settings.partitions.is_none().then(|| base.clone())).map(|name| (base.as_str(), name))
    })
}

fn republished(target: Target, settings: &ListenerSettings) -> Option<Target> {
    (settings.dead_letter.mode == DeadLetterMode::Republish).then_some(target)
}

fn own_declaration(queue: &str, wish: &Wish, settings: &ListenerSettings) -> Option<QueueSettings> {
    (wish.declare || settings.partitions.is_some()).then(|| QueueSettings {
        name: queue.to_owned(),
        kind: QueueType::Quorum,
        single_active_consumer: settings.partitions.is_some(),
        arguments: Default::default(),
        bindings: Vec::new(),
    })
}

fn check(wish: &Wish, settings: &ListenerSettings) -> Result<(), String> {
    let kinds = ["direct", "topic", "fanout", "headers"];
    let unknown = wish.exchanges.iter().find(|(_, kind)| !kinds.contains(&kind.as_str()) && !kind.starts_with("x-"));
    let DeadLetterSettings { queue, exchange, routing_key, .. } = &settings.dead_letter;
    let names_target = [queue, exchange, routing_key].iter().any(|name| name.is_some());
    let declares = wish.declare || settings.partitions.is_some();
    Err(if settings.queues.is_empty() && wish.bindings.is_empty() {
        format!("it has no queue. Give it `queue = \"..\"` or `bind(..)`, or set listeners.{}.queues.", wish.id())
    } else if settings.partitions.is_some() && !wish.bindings.is_empty() {
        "with `bind`, every partition would get every message. Publish with `Message::to_partition` instead.".to_owned()
    } else if wish.bindings.iter().any(|(exchange, _)| exchange.is_empty()) {
        "it binds to the default exchange, which takes no bindings. Name an exchange.".to_owned()
    } else if let Some((name, kind)) = unknown {
        format!("the exchange {name:?} has the unknown type {kind:?}. Use one of {}.", kinds.join(", "))
    } else if (settings.acknowledge_mode, settings.dead_letter.mode) == (AcknowledgeMode::None, DeadLetterMode::Reject)
    {
        "with acknowledge-mode none a message is acked before it fails, so dead-letter.mode reject would lose it. \
         Change one of them."
            .to_owned()
    } else if settings.dead_letter.mode == DeadLetterMode::Reject && names_target && !declares {
        "with dead-letter.mode reject the queue's own dead-letter exchange decides, so dead-letter.queue, exchange and \
         routing-key would have no effect. Remove them, or let the listener `declare` its queue."
            .to_owned()
    } else {
        return Ok(());
    })
}

fn check_declared(queue: &QueueSettings, settings: &ListenerSettings) -> Result<(), String> {
    let name = &queue.name;
    if settings.exclusive && (queue.kind == QueueType::Quorum || queue.single_active_consumer) {
        Err(format!(
            "it is exclusive, which only a classic queue without single-active-consumer obeys. Remove `exclusive` and \
             set single-active-consumer for {name:?} in topology.queues, or give it the type classic there."
        ))
    } else if settings.partitions.is_some() && !queue.single_active_consumer {
        Err(format!("the partition {name:?} needs single-active-consumer: true in topology.queues."))
    } else {
        Ok(())
    }
}
