//! Joins the handlers that share an id into one listener, and expands placeholders.

use listener_config::{ListenerRequest, Settings};

use crate::{
    container::{Listener, listener::Endpoint},
    handler::{BoxedLayer, KeyReader},
};

pub(in crate::container) struct Definition {
    pub(in crate::container) wish: Wish,
    pub(super) order_by: Option<KeyReader>,
    pub(super) layers: Vec<BoxedLayer>,
    pub(super) endpoints: Vec<Endpoint>,
    /// Reported only if this listener is selected.
    pub(super) problems: Vec<String>,
}

/// What the code says about a listener's queues and settings.
#[derive(Clone, Default)]
pub(in crate::container) struct Wish {
    pub(in crate::container) request: ListenerRequest,
    pub(super) declare: bool,
    pub(super) bindings: Vec<(String, String)>,
    pub(super) exchanges: Vec<(String, String)>,
}

impl Wish {
    pub(in crate::container) fn id(&self) -> &str {
        &self.request.id
    }
}

impl Definition {
    /// Sorted by id, because the order in which functions register is the linker's.
    pub(in crate::container) fn gather(
        listeners: Vec<Listener>,
        settings: &Settings,
        problems: &mut Vec<String>,
    ) -> Vec<Self> {
        let mut definitions = std::collections::BTreeMap::new();
        for listener in listeners {
            match settings.expand(&listener.id) {
                Ok(id) if id.is_empty() => problems.push("a listener's id is empty. Give it one.".to_owned()),
                Ok(id) => definitions.entry(id.clone()).or_insert_with(|| Self::new(id)).add(listener, settings),
                Err(error) => problems.push(format!("a listener's id: {error}")),
            }
        }
        definitions.into_values().collect()
    }

    fn new(id: String) -> Self {
        let wish = Wish { request: ListenerRequest { id, ..Default::default() }, ..Default::default() };
        Self { wish, order_by: None, layers: Vec::new(), endpoints: Vec::new(), problems: Vec::new() }
    }

    fn add(&mut self, mut listener: Listener, settings: &Settings) {
        let Endpoint { route, reply_to, .. } = &mut listener.endpoint;
        let pairs = listener.bindings.iter_mut().chain(&mut listener.exchanges).flat_map(|(a, b)| [a, b]);
        for text in pairs.chain([&mut route.on_type, &mut route.on_key, reply_to].into_iter().flatten()) {
            match settings.expand(text) {
                Ok(expanded) => *text = expanded,
                Err(error) => self.problems.push(error.to_string()),
            }
        }
        self.problems.extend(self.conflict_with(&listener));

        let Wish { request, declare, bindings, exchanges } = &mut self.wish;
        if request.queues.is_empty() {
            request.queues = listener.queues;
        }
        request.attribute.extend(listener.attribute);
        request.takes_ack |= listener.endpoint.takes_ack;
        request.has_order_closure |= listener.order_by.is_some();
        *declare |= listener.declare;
        bindings.extend(listener.bindings);
        exchanges.extend(listener.exchanges);
        self.order_by = self.order_by.take().or(listener.order_by);
        self.layers.extend(listener.layers);
        self.endpoints.push(listener.endpoint);
    }

    fn conflict_with(&self, other: &Listener) -> Option<String> {
        let (request, route) = (&self.wish.request, &other.endpoint.route);
        let mut routes = self.endpoints.iter().map(|endpoint| &endpoint.route);
        if route.fallback && (route.on_type.is_some() || route.on_key.is_some()) {
            return Some(format!("a handler has {route}, but a fallback takes no route. Remove one of them."));
        }
        if routes.clone().any(|earlier| earlier.takes_all() || route.takes_all()) {
            return Some(
                "two handlers have this id. Give one another `id`, or give each `on_type`, `on_key` or `fallback`."
                    .to_owned(),
            );
        }
        if let Some(earlier) = routes.find(|earlier| earlier.overlaps(route)) {
            return Some(format!("the routes ({earlier}) and ({route}) overlap. Make each message match only one."));
        }
        if !request.queues.is_empty() && !other.queues.is_empty() && request.queues != other.queues {
            let (first, second) = (&request.queues, &other.queues);
            return Some(format!("its handlers name different queues, {first:?} and {second:?}. Name them once."));
        }
        if self.order_by.is_some() && other.order_by.is_some() {
            return Some("two of its handlers have `order_by`. Give it once: it applies to them all.".to_owned());
        }
        other.attribute.iter().find_map(|(key, second)| {
            let (_, first) = request.attribute.iter().find(|(same, first)| same == key && first != second)?;
            Some(format!("its handlers set {key} to {first} and to {second}. Set it once."))
        })
    }
}
