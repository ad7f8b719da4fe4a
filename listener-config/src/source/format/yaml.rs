use std::{borrow::Cow, collections::HashMap};

use config::{Format, Map, Value, ValueKind};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Parsed, by_document, origin, unquoted};
use crate::source::{MAX_DEPTH, MAX_EXPANDED_BYTES, entry::too_deep};

/// Roughly what a node takes in memory, besides its text.
const NODE_BYTES: usize = 128;
const QUOTE_IT: &str = "If it is text, put it in quotes.";

pub(super) struct Yaml;

impl Format for Yaml {
    fn parse(&self, file: Option<&String>, text: &str) -> Parsed {
        let text: String = text.split_inclusive('\n').map(quote_maven_token).collect();
        let mut reader = Reader { parser: Parser::new_from_str(&text), file, anchors: HashMap::new(), copied: 0 };
        let mut documents = Vec::new();
        loop {
            match reader.next()? {
                (Event::StreamEnd, _) => return Ok(by_document(documents)),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, origin) => match reader.node(event, &origin, 0)?.value {
                    Value { kind: ValueKind::Nil, .. } => {}
                    table @ Value { kind: ValueKind::Table(_), .. } => documents.push(vec![table]),
                    _ => return Err(format!("{origin}: this is not a map of settings. Write `key: value`.").into()),
                },
            }
        }
    }
}

/// Maven fills in `version: @project.version@` at build time. Until then it is not YAML, unless it gets quotes.
fn quote_maven_token(line: &str) -> Cow<'_, str> {
    let quoted = || {
        let (key, value) = line.split_at(line.find(" @")?);
        let name = key.trim().strip_suffix([':', '-'])?;
        let value = value.split(" #").next()?.trim();
        let is_token = value.matches('@').count() > 1 && !value.contains('\'');
        (is_token && !name.contains([' ', '"', '\''])).then(|| format!("{key} '{value}'\n"))
    };
    quoted().map_or(line.into(), Cow::Owned)
}

#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: Option<&'a String>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, String), String> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, origin(self.file, span.start.line()))),
            Some(Err(error)) => {
                let origin = origin(self.file, error.marker().line());
                // What follows a backtick is a character of the line, which may be a password's.
                let cause = error.info().split('`').next().unwrap_or_default().trim_end_matches([':', ' ']);
                Err(format!("{origin}: this is not valid YAML: {cause}. Check the indentation and the quotes."))
            }
            None => Ok((Event::StreamEnd, String::new())),
        }
    }

    fn node(&mut self, event: Event<'a>, origin: &String, depth: usize) -> Result<Node, String> {
        if depth > MAX_DEPTH {
            return Err(too_deep(origin));
        }
        let mut node = Node { value: Value::new(Some(origin), ValueKind::Nil), bytes: NODE_BYTES, height: 0 };
        let anchor = match event {
            Event::Alias(anchor) => {
                let anchored = self.anchors.get(&anchor).cloned();
                node = anchored.ok_or_else(|| format!("{origin}: this alias is inside its own anchor. Move it."))?;
                if depth + node.height > MAX_DEPTH {
                    return Err(too_deep(origin));
                }
                return self.copy(&node, origin).map(|()| node);
            }
            Event::Scalar(_, _, _, Some(tag)) if !tag.is_yaml_core_schema() => {
                return Err(format!("{origin}: a value that starts with `!` is a YAML tag. {QUOTE_IT}"));
            }
            Event::Scalar(text, ScalarStyle::Plain, 1.., _) if text.is_empty() => {
                return Err(format!("{origin}: a value that starts with `&` is a YAML anchor. {QUOTE_IT}"));
            }
            Event::Scalar(text, style, anchor, tag) => {
                node.bytes += text.len();
                node.value.kind = match text.as_ref() {
                    text if style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str") => text.into(),
                    "" | "~" | "null" | "Null" | "NULL" => ValueKind::Nil,
                    text => unquoted(text),
                };
                anchor
            }
            Event::SequenceStart(anchor, _) => {
                node.value.kind = ValueKind::Array(self.children(&mut node, depth)?);
                anchor
            }
            Event::MappingStart(anchor, _) => {
                node.value.kind = ValueKind::Table(table(self.children(&mut node, depth)?)?);
                anchor
            }
            _ => return Err(format!("{origin}: this is not valid YAML: a value is missing.")),
        };
        if anchor != 0 {
            self.copy(&node, origin)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn children(&mut self, parent: &mut Node, depth: usize) -> Result<Vec<Value>, String> {
        let mut children = Vec::new();
        loop {
            let (event, origin) = self.next()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                return Ok(children);
            }
            let child = self.node(event, &origin, depth + 1)?;
            parent.bytes += child.bytes;
            parent.height = parent.height.max(child.height + 1);
            children.push(child.value);
        }
    }

    fn copy(&mut self, node: &Node, origin: &str) -> Result<(), String> {
        self.copied += node.bytes;
        if self.copied > MAX_EXPANDED_BYTES {
            return Err(format!("{origin}: the aliases multiply to more than 32 MB. Use fewer of them."));
        }
        Ok(())
    }
}

/// Pairs keys with values, and applies `<<` merges beneath them.
fn table(children: Vec<Value>) -> Result<Map<String, Value>, String> {
    let (mut table, mut merged) = (Map::<String, Value>::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let origin = key.origin().unwrap_or_default().to_owned();
        let name = match key.kind {
            ValueKind::Table(_) | ValueKind::Array(_) => {
                return Err(format!("{origin}: a key is a list or a map, as in an unfilled template. {QUOTE_IT}"));
            }
            scalar => scalar.to_string(),
        };
        // Text that was pasted from a web page. YAML takes such a space for a letter, so the key would lose its parent.
        if name.starts_with(|first: char| first.is_whitespace() && !first.is_ascii()) {
            return Err(format!("{origin}: the line is indented with a no-break or wide space. Use ordinary spaces."));
        }
        if name == "<<" {
            let sources = if let ValueKind::Array(items) = value.kind { items } else { vec![value] };
            for source in sources {
                merged
                    .extend(source.into_table().map_err(|_| format!("{origin}: `<<` takes a map or a list of maps."))?);
            }
            continue;
        }
        // The parser places an empty value at whatever follows it.
        let value = if value.kind == ValueKind::Nil { Value::new(Some(&origin), ValueKind::Nil) } else { value };
        if let Some(first) = table.insert(name.clone(), value) {
            let first = first.origin().unwrap_or_default();
            return Err(format!("{origin}: `{name}` is a duplicate key, also set at {first}. Keep one of them."));
        }
    }
    for (name, value) in merged {
        table.entry(name).or_insert(value);
    }
    Ok(table)
}
