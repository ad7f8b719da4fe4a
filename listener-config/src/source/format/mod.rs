//! Formats for the `config` crate that keep text as written, note each value's line and never quote one.
//!
//! `config` expects one table per file. Here it has an array per `---` document, of tables that apply in order.

mod properties;
mod toml;
mod yaml;

use config::{Format, Map, Value, ValueKind};

use super::{Layer, MAX_FILE_BYTES, Medium, entry::flatten};

/// Weakest first, as in Spring.
pub(super) const EXTENSIONS: [&str; 4] = ["toml", "yaml", "yml", "properties"];

type Parsed = Result<Map<String, Value>, Box<dyn std::error::Error + Send + Sync>>;

pub(super) fn parse(extension: &str, name: &str, text: &str) -> Result<Vec<Layer>, String> {
    check_size(name, text.len())?;
    let (format, medium): (&dyn Format, _) = match extension {
        "yml" | "yaml" => (&yaml::Yaml, Medium::Document),
        "toml" => (&toml::Toml, Medium::Document),
        "properties" => (&properties::JavaProperties, Medium::Properties),
        _ => return Err(format!("{name}: its format is unknown. End its name in .yml, .yaml, .toml or .properties.")),
    };
    if text.contains('\0') {
        return Err(format!("{name}: it is not UTF-8 text. Save it as UTF-8."));
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let documents =
        format.parse(Some(&name.into()), &text).map_err(|error| format!("{error}{}", pasting_hint(&text)))?;
    flatten(documents.into_values().flat_map(Value::into_array).collect(), medium)
}

/// What text that was copied from a web page or a chat brings along, and a parser's message does not name.
fn pasting_hint(text: &str) -> String {
    let hint = |(at, line): (usize, &str)| match line {
        _ if line.starts_with("```") => Some(format!(" Line {} is a Markdown fence.", at + 1)),
        _ if line.contains('\u{a0}') => Some(format!(" Line {} has a no-break space.", at + 1)),
        _ => None,
    };
    text.lines().enumerate().find_map(hint).unwrap_or_default()
}

pub(super) fn check_size(name: &str, bytes: usize) -> Result<(), String> {
    if bytes > MAX_FILE_BYTES { Err(format!("{name}: it is larger than 1 MB. Split it up.")) } else { Ok(()) }
}

fn by_document(documents: impl IntoIterator<Item = Vec<Value>>) -> Map<String, Value> {
    let array = |tables| Value::new(None, ValueKind::Array(tables));
    documents.into_iter().enumerate().map(|(at, tables)| (at.to_string(), array(tables))).collect()
}

fn origin(file: Option<&String>, line: usize) -> String {
    format!("{}:{line}", file.map_or("", String::as_str))
}

/// A value without quotes. It takes a type only if that prints back as the same text, so `007` stays as it is.
fn unquoted(text: &str) -> ValueKind {
    let whole = text.parse().ok().filter(|number: &i64| number.to_string() == text).map(ValueKind::I64);
    whole.or(text.parse().ok().map(ValueKind::Boolean)).unwrap_or_else(|| text.into())
}
