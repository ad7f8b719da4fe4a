use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future};
use tower::Service;

use crate::{
    handler::{Call, CallFuture, CallService, Meta, Outcomes},
    message::{BoxError, Failure, topic_matches, topics_overlap},
};

/// Which of a listener's messages one handler gets. With nothing set it gets them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) on_type: Option<String>,
    pub(crate) on_key: Option<String>,
    pub(crate) fallback: bool,
}

impl Route {
    pub(crate) fn takes_all(&self) -> bool {
        *self == Self::default()
    }

    /// Whether some message would go to both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let both = |a: &Option<String>, b: &Option<String>, overlap: fn(&str, &str) -> bool| {
            a.as_deref().zip(b.as_deref()).is_none_or(|(a, b)| overlap(a, b))
        };
        self.fallback == other.fallback
            && both(&self.on_type, &other.on_type, |a, b| a == b)
            && both(&self.on_key, &other.on_key, topics_overlap)
    }

    fn matches(&self, message_type: Option<&str>, routing_key: &str) -> bool {
        !self.fallback
            && self.on_type.as_deref().is_none_or(|wanted| Some(wanted) == message_type)
            && self.on_key.as_deref().is_none_or(|pattern| topic_matches(pattern, routing_key))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on_type = self.on_type.iter().map(|name| format!("on_type = {name:?}"));
        let on_key = self.on_key.iter().map(|pattern| format!("on_key = {pattern:?}"));
        let options: Vec<_> = on_type.chain(on_key).chain(self.fallback.then(|| "fallback".into())).collect();
        f.write_str(&options.join(", "))
    }
}

/// Sends each call to the handler whose route it matches. The routes must not overlap.
pub(crate) fn dispatch(handlers: Vec<(Route, CallService)>) -> CallService {
    let (routes, services): (Vec<_>, _) = handlers.into_iter().unzip();
    CallService::new(Dispatch { routes: routes.into(), services })
}

#[derive(Clone)]
struct Dispatch {
    routes: Arc<[Route]>,
    services: Vec<CallService>,
}

impl Dispatch {
    fn choose(&self, meta: &Meta) -> Option<usize> {
        let routing_key = meta.routing_key();
        let mut types = meta.type_names().map(Some).chain([None]);
        let matching = types.find_map(|name| self.routes.iter().position(|route| route.matches(name, routing_key)));
        matching.or_else(|| self.routes.iter().position(|route| route.fallback))
    }
}

impl Service<Call> for Dispatch {
    type Response = Outcomes;
    type Error = BoxError;
    type Future = CallFuture;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        for service in &mut self.services {
            ready!(service.poll_ready(context))?;
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> CallFuture {
        if let Some(index) = self.choose(call.meta()) {
            return self.services[index].call(call);
        }
        let kind = call.meta().message_type().map_or("no type".into(), |name| format!("type {name:?}"));
        let text = format!("no handler takes a message with {kind} and routing key {:?}", call.meta().routing_key());
        future::err(Failure::permanent(text).into_error().into()).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(on_type: &str, on_key: &str) -> Route {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Route { on_type: given(on_type), on_key: given(on_key), fallback: false }
    }

    #[test]
    fn routes_overlap_when_one_message_could_match_both() {
        assert!(route("A", "").overlaps(&route("A", "x")));
        assert!(route("A", "").overlaps(&route("", "x")));
        assert!(route("", "order.*").overlaps(&route("", "*.created")));
        assert!(!route("A", "x").overlaps(&route("B", "x")));
        assert!(!route("A", "order.*").overlaps(&route("A", "invoice.#")));
    }

    #[test]
    fn a_fallback_overlaps_only_another_fallback() {
        let fallback = Route { fallback: true, ..Route::default() };
        assert!(fallback.overlaps(&fallback));
        assert!(!fallback.overlaps(&route("A", "")));
    }
}
