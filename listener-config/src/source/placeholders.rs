use std::{cell::Cell, collections::HashMap, rc::Rc, sync::Arc};

use super::{Entry, Environment, Layer, MAX_DEPTH, MAX_EXPANDED_BYTES, MAX_FILE_BYTES, Medium};
use crate::spelling::{path, words};

/// Charged for each look-up, so that placeholders that multiply to nothing are bounded too.
const LOOK_UP_BYTES: usize = 256;

/// Every key of every layer, the application's own included, as a placeholder finds it.
#[derive(Clone)]
pub(crate) struct Properties {
    /// The strongest layer's value, or its items if it is a list.
    by_key: HashMap<String, (usize, Vec<Arc<Entry>>)>,
    environment: Environment,
}

impl Properties {
    pub(crate) fn new(layers: &[Layer], environment: &Environment) -> Self {
        let mut properties = Self { by_key: HashMap::new(), environment: environment.clone() };
        layers.iter().enumerate().for_each(|(rank, layer)| properties.add(rank, layer));
        properties
    }

    pub(super) fn add(&mut self, rank: usize, layer: &Layer) {
        for entry in layer.iter().filter(|entry| entry.medium != Medium::Environment) {
            self.by_key.insert(path(&entry.words), (rank, vec![entry.clone()]));
            if let Some((_, list)) = entry.words.split_last().filter(|_| entry.key.ends_with(']'))
                && entry.words[list.len()].index().is_some()
            {
                let (held_rank, items) = self.by_key.entry(path(list)).or_default();
                if std::mem::replace(held_rank, rank) != rank {
                    items.clear();
                }
                items.push(entry.clone());
            }
        }
    }

    /// The unexpanded value of a key or variable. A list is joined with commas.
    pub(crate) fn get(&self, name: &str) -> Option<Entry> {
        // `db_host: ${DB_HOST}` means the variable, not itself.
        let is_variable = !name.contains(char::is_lowercase);
        let items = self.by_key.get(&path(&words(name))).map(|(_, items)| items.as_slice());
        let written = items.filter(|items| !is_variable || items[0].key == name).map(|items| Entry {
            text: items.iter().map(|item| item.text.as_str()).collect::<Vec<_>>().join(","),
            ..Entry::clone(&items[0])
        });
        match self.environment.get(name) {
            Some(text) if written.as_ref().is_none_or(|entry| entry.medium != Medium::Code) => {
                Some(Entry::new(name, text, "the environment", Medium::Environment))
            }
            _ => written,
        }
    }

    pub(crate) fn expander(&self) -> Expander<'_> {
        Expander { properties: self, spent: Rc::default() }
    }

    /// One that goes on with the budget of earlier ones.
    pub(super) fn expander_within(&self, spent: &Rc<Cell<usize>>) -> Expander<'_> {
        Expander { properties: self, spent: spent.clone() }
    }
}

/// Replaces `${name:default}`, within one budget for all its calls. An error is the rest of a sentence about the key.
pub(crate) struct Expander<'a> {
    pub(crate) properties: &'a Properties,
    spent: Rc<Cell<usize>>,
}

impl Expander<'_> {
    pub(crate) fn entry(&self, entry: &Entry) -> Result<String, String> {
        if entry.takes_placeholders() { self.text(&entry.text) } else { Ok(entry.text.clone()) }
    }

    pub(crate) fn text(&self, text: &str) -> Result<String, String> {
        self.expand(text, &mut Vec::new(), 0)
    }

    /// The items of a comma list. Here an error is a whole message.
    pub(super) fn items(&self, entry: &Entry) -> Result<Vec<String>, String> {
        let text = self.entry(entry).map_err(|fault| format!("{}: {} {fault}", entry.origin, entry.key))?;
        Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect())
    }

    fn expand(&self, text: &str, open: &mut Vec<String>, depth: usize) -> Result<String, String> {
        if depth > MAX_DEPTH {
            return Err(format!("nests placeholders deeper than {MAX_DEPTH} levels. Flatten them."));
        }
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, from_name)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                expanded.extend([before, "${"]);
                rest = from_name;
                continue;
            }
            // As in Spring, what is never closed is plain text.
            let Some(end) = outside_braces(from_name, b'}') else { break };
            let is_whole = end + 3 == text.len();
            let value = self.resolve(&from_name[..end], is_whole, open, depth + 1)?;
            expanded.extend([before, &value]);
            self.charge(value.len(), expanded.len())?;
            rest = &from_name[end + 1..];
        }
        Ok(expanded + rest)
    }

    fn resolve(&self, inside: &str, is_whole: bool, open: &mut Vec<String>, depth: usize) -> Result<String, String> {
        self.charge(LOOK_UP_BYTES + inside.len(), 0)?;
        let (name, default) = match outside_braces(inside, b':') {
            Some(colon) => (&inside[..colon], Some(&inside[colon + 1..])),
            None => (inside, None),
        };
        let name = self.expand(name.trim(), open, depth)?;
        if open.contains(&name) {
            return Err(format!("has a placeholder cycle: {} -> {name}. Give one of them a value.", open.join(" -> ")));
        }
        match (self.properties.get(&name), default) {
            (Some(entry), _) if entry.takes_placeholders() => {
                open.push(name);
                let value = self.expand(&entry.text, open, depth);
                open.pop();
                value
            }
            (Some(entry), _) => Ok(entry.text),
            (None, Some(default)) => self.expand(default, open, depth),
            // Braces in the middle of a password are not a name, and must not be shown.
            (None, None) if !is_whole && !looks_like_a_name(&name) => {
                Err("holds a `${…}` that is not set. Set it, or write `\\${` for the characters themselves.".into())
            }
            (None, None) => Err(format!("needs ${{{name}}}, which is not set. Set it, or write ${{{name}:default}}.")),
        }
    }

    fn charge(&self, bytes: usize, length: usize) -> Result<(), String> {
        self.spent.set(self.spent.get() + bytes);
        if self.spent.get() > MAX_EXPANDED_BYTES || length > MAX_FILE_BYTES {
            return Err("has placeholders that multiply to too much text. Use fewer of them.".into());
        }
        Ok(())
    }
}

/// The names that the placeholders of this text start with.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|inside| inside.split([':', '}']).next()).map(str::trim)
}

fn looks_like_a_name(name: &str) -> bool {
    name.contains(['.', '_', '-']) || name.chars().all(|character| character.is_ascii_uppercase())
}

fn outside_braces(text: &str, wanted: u8) -> Option<usize> {
    let mut depth = 0_usize;
    text.bytes().position(|byte| {
        let found = depth == 0 && byte == wanted;
        match byte {
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        found
    })
}
