use std::{collections::BTreeMap, sync::Arc};

use config::{Value, ValueKind};

use super::{MAX_DEPTH, MAX_EXPANDED_BYTES};
use crate::spelling::{Word, path, words};

/// The entries of one document, folder or environment. None of them outranks another.
pub(crate) type Layer = Vec<Arc<Entry>>;

/// One value, as text. It has no `Debug`, because it may be a password.
#[derive(Clone)]
pub(crate) struct Entry {
    /// In full, as written.
    pub(crate) key: String,
    pub(crate) words: Vec<Word>,
    pub(crate) text: String,
    /// Whether the format says that it is text, whatever it looks like. `[]` and `{}` count as the empty text.
    pub(crate) is_string: bool,
    pub(crate) origin: String,
    pub(crate) medium: Medium,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Medium {
    Document,
    /// A repeated key is legal here, and the last one counts.
    Properties,
    ConfigTree,
    Environment,
    Code,
}

impl Entry {
    pub(crate) fn new(key: &str, text: &str, origin: &str, medium: Medium) -> Self {
        let (words, text, origin) = (words(key), text.into(), origin.into());
        Self { key: key.into(), words, text, is_string: false, origin, medium }
    }

    /// Mounted secrets and values from code are taken as they are, `${` and all.
    pub(crate) fn takes_placeholders(&self) -> bool {
        !matches!(self.medium, Medium::ConfigTree | Medium::Code)
    }

    /// Its place in a list, if it is an item of one.
    pub(crate) fn index(&self) -> Option<usize> {
        self.words.last()?.index()
    }
}

/// Where each item is a line, a variable or a file of its own, `[1]` may come before `[0]`, or come twice.
pub(super) fn in_list_order(layer: Layer) -> Layer {
    let (items, mut ordered): (Layer, Layer) = layer.into_iter().partition(|entry| entry.index().is_some());
    let by_place: BTreeMap<_, _> = items.into_iter().map(|item| ((item.index(), path(&item.words)), item)).collect();
    ordered.extend(by_place.into_values());
    ordered
}

/// Turns the documents of one file into layers.
pub(super) fn flatten(documents: Vec<Vec<Value>>, medium: Medium) -> Result<Vec<Layer>, String> {
    let mut walk = Walk { entries: Vec::new(), medium, bytes: 0 };
    let mut layers = Vec::new();
    for document in documents {
        document.iter().try_for_each(|table| walk.visit("", table))?;
        let layer = std::mem::take(&mut walk.entries);
        layers.push(if medium == Medium::Properties { in_list_order(layer) } else { layer });
    }
    Ok(layers)
}

struct Walk {
    entries: Layer,
    medium: Medium,
    bytes: usize,
}

impl Walk {
    fn visit(&mut self, key: &str, value: &Value) -> Result<(), String> {
        let origin = value.origin().unwrap_or_default();
        self.bytes += key.len();
        if self.bytes > MAX_EXPANDED_BYTES {
            return Err(format!("{origin}: the keys add up to more than 32 MB when written out. Shorten them."));
        }
        let text = match &value.kind {
            ValueKind::Table(table) if !table.is_empty() => {
                let dot = if key.is_empty() { "" } else { "." };
                return table.iter().try_for_each(|(name, value)| self.visit(&format!("{key}{dot}{name}"), value));
            }
            ValueKind::Array(items) if !items.is_empty() => {
                return items.iter().enumerate().try_for_each(|(at, item)| self.visit(&format!("{key}[{at}]"), item));
            }
            ValueKind::Table(_) | ValueKind::Array(_) | ValueKind::Nil => String::new(),
            scalar => scalar.to_string(),
        };
        let is_string = matches!(value.kind, ValueKind::String(_) | ValueKind::Table(_) | ValueKind::Array(_));
        let entry = Entry { is_string, ..Entry::new(key, &text, origin, self.medium) };
        if entry.words.len() > MAX_DEPTH {
            return Err(too_deep(origin));
        }
        self.entries.push(entry.into());
        Ok(())
    }
}

pub(super) fn too_deep(origin: &str) -> String {
    format!("{origin}: the nesting is deeper than {MAX_DEPTH} levels. Flatten it.")
}
