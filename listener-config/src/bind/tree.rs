use std::collections::{BTreeMap, HashSet};

use super::{
    Given, Scalar, Values,
    route::{Group, Leaf, Scope, is_heading, route},
    topology, unknown,
};
use crate::{
    error::Findings,
    source::{Entry, Expander, Layer, Medium, names_in},
    spelling::{Word, after, fold, spells},
};

/// Finding a suggestion is slow enough to need a bound.
const MAX_UNKNOWN_KEYS: usize = 500;
/// A shared key is copied into every listener.
const MAX_KEY_BYTES: usize = 1024;

/// Our keys, sorted into their scopes.
#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) general: Values,
    /// `listener.simple`, or after merging whichever `listener.type` selects.
    pub(super) shared: Values,
    direct: Values,
    /// By folded name.
    named: BTreeMap<(Group, String), Named>,
    pub(crate) exchanges: Option<Items>,
    pub(crate) queues: Option<Items>,
    pub(super) unread_tls_requests: Vec<String>,
    /// Whether the last key of this layer under a root was the root itself, with no value.
    after_bare_root: bool,
}

pub(crate) struct Named {
    /// As first written.
    pub(crate) name: String,
    pub(crate) origin: String,
    pub(crate) values: Values,
}

pub(crate) type Items = BTreeMap<usize, Item>;

/// An exchange, a queue or a binding.
#[derive(Default)]
pub(crate) struct Item {
    pub(super) origin: String,
    pub(crate) values: Values,
    pub(crate) arguments: BTreeMap<String, Given>,
    pub(crate) bindings: Items,
}

/// The words after the root, and whether that is Spring's.
pub(crate) fn below_root(entry: &Entry) -> Option<(&[Word], bool)> {
    let below_spring = after(&entry.words, "spring.rabbitmq");
    Some((below_spring.or_else(|| after(&entry.words, "rabbitmq"))?, below_spring.is_some()))
}

impl Tree {
    pub(super) fn build(layers: &[Layer], expander: &Expander, findings: &mut Findings) -> Self {
        let mut merged = Self::default();
        let mut unknown_keys = 0;
        let written = layers.iter().flatten().filter(|entry| entry.medium != Medium::Environment);
        let in_placeholders: HashSet<_> = written.flat_map(|entry| names_in(&entry.text)).collect();
        for layer in layers {
            let mut tree = Self::default();
            // `${SPRING_RABBITMQ_USER}` gives a variable a use, although it is not a setting.
            let serves_a_placeholder = |entry: &Entry| {
                entry.medium == Medium::Environment
                    && in_placeholders.contains(entry.key.as_str())
                    && below_root(entry).is_none_or(|(words, _)| route(words, entry.medium).is_none())
            };
            for entry in layer.iter().filter(|entry| !serves_a_placeholder(entry)) {
                tree.read(entry, expander, &mut unknown_keys, findings);
            }
            if layer.first().is_some_and(|entry| entry.medium == Medium::Environment) {
                merged.general.check_emptied(&tree.general, findings);
                merged.shared.check_emptied(&tree.shared, findings);
            }
            merged.overlay(tree);
        }
        merged.general.settle(findings);
        merged.select_listener_type(findings);
        merged.shared.settle(findings);
        merged.named.values_mut().for_each(|named| named.values.settle(findings));
        merged
    }

    pub(crate) fn factories(&self) -> impl Iterator<Item = &Named> {
        self.all(Group::Factories)
    }

    pub(crate) fn listeners(&self) -> impl Iterator<Item = &Named> {
        self.all(Group::Listeners)
    }

    pub(crate) fn limits(&self) -> impl Iterator<Item = &Named> {
        self.all(Group::Limits)
    }

    pub(super) fn all(&self, group: Group) -> impl Iterator<Item = &Named> {
        self.named.range((group, String::new())..).take_while(move |((of, _), _)| *of == group).map(|(_, named)| named)
    }

    pub(super) fn find(&self, group: Group, name: &str) -> Option<&Named> {
        self.named.get(&(group, fold(name)))
    }

    fn read(&mut self, entry: &Entry, expander: &Expander, unknown_keys: &mut usize, findings: &mut Findings) {
        let Some((words, is_spring)) = below_root(entry) else {
            return unknown::outside_root(entry, self.after_bare_root, findings);
        };
        self.after_bare_root = words.is_empty() && !entry.is_string;
        if entry.key.len() > MAX_KEY_BYTES {
            let problem = format!("a key is longer than {MAX_KEY_BYTES} bytes. Shorten it.");
            return findings.problems.push(format!("{}: {problem}", entry.origin));
        }
        match route(words, entry.medium) {
            Some((scope, Leaf::Key { table, key, is_item })) => {
                if matches!(scope, Scope::Binding(..)) && entry.text.is_empty() && !entry.is_string {
                    let Entry { origin, key, .. } = entry;
                    findings.warnings.push(format!("{origin}: {key} is empty. In YAML a pattern `#` needs quotes."));
                }
                self.values(scope, entry).read((table, key), entry, is_item, expander, findings);
            }
            Some((scope, Leaf::Argument(name))) => match topology::argument(&name, entry, expander) {
                Ok(None) => {}
                Ok(value) => {
                    let given = Given::new(value, &entry.origin, &entry.key);
                    self.item(&scope, entry).arguments.insert(name, given);
                }
                Err(fault) => findings.problems.push(format!("{}: {} {fault}", entry.origin, entry.key)),
            },
            None if entry.text.is_empty() && is_heading(words) => {
                if let Some([name]) = after(words, "factories") {
                    self.values(Scope::Named(Group::Factories, name.written.clone()), entry);
                } else if spells(words, "topology.queues") {
                    self.queues.get_or_insert_default();
                } else if spells(words, "topology.exchanges") {
                    self.exchanges.get_or_insert_default();
                }
            }
            None => {
                *unknown_keys += usize::from(entry.medium != Medium::Environment);
                if *unknown_keys <= MAX_UNKNOWN_KEYS {
                    unknown::under_root(entry, words, is_spring, findings);
                    self.unread_tls_requests.extend(unknown::tls_request(entry, words));
                } else if *unknown_keys == MAX_UNKNOWN_KEYS + 1 {
                    let problem = format!("more than {MAX_UNKNOWN_KEYS} keys are not settings. Move them elsewhere.");
                    findings.problems.push(format!("{}: {problem}", entry.origin));
                }
            }
        }
    }

    fn values(&mut self, scope: Scope, entry: &Entry) -> &mut Values {
        match scope {
            Scope::General => &mut self.general,
            Scope::Simple => &mut self.shared,
            Scope::Direct => &mut self.direct,
            Scope::Named(group, name) => {
                let slot = self.named.entry((group, fold(&name)));
                &mut slot
                    .or_insert_with(|| Named { name, origin: entry.origin.clone(), values: Values::default() })
                    .values
            }
            declaration => &mut self.item(&declaration, entry).values,
        }
    }

    fn item(&mut self, scope: &Scope, entry: &Entry) -> &mut Item {
        let new = || Item { origin: entry.origin.clone(), ..Item::default() };
        let (list, at) = match *scope {
            Scope::Exchange(at) => (self.exchanges.get_or_insert_default(), at),
            Scope::Queue(at) => (self.queues.get_or_insert_default(), at),
            Scope::Binding(queue, at) => (&mut self.item(&Scope::Queue(queue), entry).bindings, at),
            _ => unreachable!("only declarations are items"),
        };
        list.entry(at).or_insert_with(new)
    }

    /// Maps merge by key, and a list is replaced whole.
    fn overlay(&mut self, stronger: Self) {
        self.general.overlay(stronger.general);
        self.shared.overlay(stronger.shared);
        self.direct.overlay(stronger.direct);
        for (key, mut named) in stronger.named {
            let values = std::mem::take(&mut named.values);
            self.named.entry(key).or_insert(named).values.overlay(values);
        }
        self.exchanges = stronger.exchanges.or(self.exchanges.take());
        self.queues = stronger.queues.or(self.queues.take());
        self.unread_tls_requests.extend(stronger.unread_tls_requests);
    }

    fn select_listener_type(&mut self, findings: &mut Findings) {
        let mut unused = std::mem::take(&mut self.direct);
        let is_direct = self.general.is("listener.type", "direct");
        if is_direct {
            std::mem::swap(&mut self.shared, &mut unused);
        }
        let selected = if is_direct { "direct" } else { "simple" };
        for (_, given) in unused.iter().filter(|(_, given)| !given.is_empty()) {
            let reason = format!("listener.type is {selected}, so listener.{selected} is read instead");
            findings.warnings.push(format!("{} has no effect here: {reason}.", given.place()));
        }
        if let Some(given) = self.general.given("listener.type")
            && given.value() == Some(&Scalar::Text("stream".into()))
        {
            let reason = "the stream protocol is not supported, so listener.simple is read";
            findings.warnings.push(format!("{} has no effect here: {reason}.", given.place()));
        }
    }
}
