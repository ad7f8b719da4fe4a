use config::{Format, Map, Value, ValueKind};
use java_properties::{LineContent, PropertiesIter};

use super::{Parsed, by_document, origin, unquoted};

pub(super) struct JavaProperties;

impl Format for JavaProperties {
    fn parse(&self, file: Option<&String>, text: &str) -> Parsed {
        let (mut documents, mut current) = (Vec::new(), Vec::new());
        let text = join_surrogates(text);
        let lines: Vec<_> = text.lines().collect();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|error| {
                let origin = origin(file, error.line_number().unwrap_or(1));
                format!(
                    "{origin}: a `\\u` escape is malformed. Write the character itself, and `\\\\` for a backslash."
                )
            })?;
            let number = line.line_number();
            // The parser trims comments, and `# ---` is only a comment.
            let is_separator = lines.get(number - 1).is_some_and(|raw| matches!(raw.trim_end(), "#---" | "!---"));
            match line.consume_content() {
                LineContent::Comment(_) if is_separator => documents.push(std::mem::take(&mut current)),
                LineContent::Comment(_) => {}
                LineContent::KVPair(key, text) if text.is_empty() && matches!(&*key, "rabbitmq" | "[rabbitmq]") => {
                    let origin = origin(file, number);
                    return Err(format!("{origin}: a properties file has no headings. Write each key in full.").into());
                }
                LineContent::KVPair(key, text) => {
                    let value = Value::new(Some(&origin(file, number)), unquoted(&text));
                    current.push(Value::new(None, ValueKind::Table(Map::from_iter([(key, value)]))));
                }
            }
        }
        documents.push(current);
        Ok(by_document(documents))
    }
}

/// Java's tools write an emoji as `\uD83D\uDE00`, and the parser refuses either half.
fn join_surrogates(text: &str) -> String {
    let pair = |escape: &str| {
        let unit = |at: usize| u16::from_str_radix(escape.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        char::decode_utf16([unit(0)?, unit(6)?]).next()?.ok().filter(|character| character.len_utf16() == 2)
    };
    let (mut joined, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        joined += before;
        rest = if let Some(character) = pair(escape) {
            joined.push(character);
            &escape[12..]
        } else {
            let (backslashes, after) = escape.split_at(if escape.starts_with("\\\\") { 2 } else { 1 });
            joined += backslashes;
            after
        };
    }
    joined + rest
}
