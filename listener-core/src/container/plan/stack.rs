//! Builds a listener's tower service. From the outside in: the span, producer batches, batch isolation, users'
//! layers and dispatch; then for each handler its replies, the timeout, and the layers of its arguments.

use listener_config::{ListenerSettings, OrderBy, Settings};

use super::{Definition, Layout, Order, Wish};
use crate::{
    container::{containers::Process, listener::Endpoint},
    handler::{
        BoxedLayer, CallService, KeyReader, Preparation, Setup, Task,
        layers::{dispatch, isolate_failures, send_replies, split_producer_batches, time_out, trace},
    },
};

/// Users' layers, innermost first, each for the listener with that id or for all.
pub(in crate::container) type Layers = Vec<(Option<String>, BoxedLayer)>;

/// A listener that is ready to run.
pub(in crate::container) struct Plan {
    pub(in crate::container) wish: Wish,
    pub(in crate::container) settings: ListenerSettings,
    pub(in crate::container) layout: Layout,
    pub(in crate::container) keys: Option<KeyReader>,
    pub(in crate::container) takes_batches: bool,
    pub(in crate::container) service: CallService,
    pub(in crate::container) preparations: Vec<Preparation>,
    pub(in crate::container) tasks: Vec<Task>,
}

impl Plan {
    /// `None` only if it has added to `problems`.
    pub(in crate::container) fn new(
        definition: Definition,
        all_settings: &Settings,
        process: &Process,
        problems: &mut Vec<String>,
    ) -> Option<Self> {
        let Definition { wish, order_by, layers, endpoints, problems: mut own_problems } = definition;
        let id = wish.id();
        let resolved = all_settings.listener(&wish.request).inspect_err(|it| problems.extend_from_slice(it.problems()));
        let layout = resolved.as_ref().ok().and_then(|settings| {
            Layout::new(&wish, settings, &process.blueprint).map_err(|problem| own_problems.push(problem)).ok()
        });
        // With wrong settings the handlers are still set up, on the defaults, so that their problems are told too.
        let settings = resolved.or_else(|_| Settings::default().listener(&Default::default())).ok()?;

        let (mut routed, mut preparations, mut tasks, mut takes_batches) = (Vec::new(), Vec::new(), Vec::new(), false);
        for Endpoint { route, reply_to, hooks, service, .. } in endpoints {
            let mut setup = Setup::new(id, &settings, all_settings, &process.commons.states);
            hooks.into_iter().for_each(|hook| hook(&mut setup));
            if setup.bodies > 1 {
                setup.problem("its handler takes the body twice. Take it once, and `Meta` for the raw bytes.");
            }
            if setup.batches && !route.takes_all() {
                setup.problem("a handler that takes `Batch` cannot have a route. Give it a queue of its own.");
            }
            takes_batches |= setup.batches;
            own_problems.append(&mut setup.problems);
            preparations.append(&mut setup.preparations);
            tasks.append(&mut setup.tasks);
            let service = time_out(wrap(service, &setup.layers));
            routed.push((route, send_replies(service, process.commons.publisher.clone(), reply_to)));
        }
        problems.extend(own_problems.iter().map(|problem| format!("listener {id}: {problem}")));

        let service =
            if routed.iter().all(|(route, _)| route.takes_all()) { routed.pop()?.1 } else { dispatch(routed) };
        let shared = process.layers.iter().filter(|(only, _)| only.as_deref().is_none_or(|only| only == id));
        let service = wrap(service, layers.iter().chain(shared.map(|(_, layer)| layer)));
        let service = if takes_batches { isolate_failures(service) } else { service };
        let service = trace(split_producer_batches(service, takes_batches));
        let layout = layout?;
        let keys = match &layout.order {
            Order::ByClosure => order_by,
            Order::By(key) => Some(KeyReader::setting(OrderBy::clone(key))),
            Order::None | Order::Strict => None,
        };
        Some(Self { wish, settings, layout, keys, takes_batches, service, preparations, tasks })
    }
}

fn wrap<'a>(service: CallService, layers: impl IntoIterator<Item = &'a BoxedLayer>) -> CallService {
    layers.into_iter().fold(service, |service, layer| layer(service))
}
