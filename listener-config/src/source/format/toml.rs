use config::{Format, Value, ValueKind};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Parsed, by_document, origin, unquoted};

pub(super) struct Toml;

impl Format for Toml {
    fn parse(&self, file: Option<&String>, text: &str) -> Parsed {
        let source = Source { file, text, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        // The error's `Display` quotes the line, which may hold a password. The parser bounds the nesting.
        let table = DeTable::parse(text).map_err(|error| {
            let origin = source.origin(error.span().map_or(0, |span| span.start));
            format!("{origin}: this is not valid TOML: {}.", error.message())
        })?;
        Ok(by_document([vec![Value::new(None, source.table(table.get_ref()))]]))
    }
}

struct Source<'a> {
    file: Option<&'a String>,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    fn origin(&self, offset: usize) -> String {
        origin(self.file, self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    fn table(&self, table: &DeTable) -> ValueKind {
        ValueKind::Table(table.iter().map(|(key, value)| (key.get_ref().to_string(), self.value(value))).collect())
    }

    fn value(&self, value: &Spanned<DeValue>) -> Value {
        let kind = match value.get_ref() {
            DeValue::Table(table) => self.table(table),
            DeValue::Array(items) => ValueKind::Array(items.iter().map(|item| self.value(item)).collect()),
            DeValue::String(text) => text.as_ref().into(),
            _ => unquoted(&self.text[value.span()]),
        };
        Value::new(Some(&self.origin(value.span().start)), kind)
    }
}
