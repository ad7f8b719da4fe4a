use config::{Format, Map, Value, ValueKind};
use java_properties::{LineContent, PropertiesIter};

use super::{Parsed, by_document, origin, unquoted};

pub(super) struct JavaProperties;

impl Format for JavaProperties {
    fn parse(&self, file: Option<&String>, text: &str) -> Parsed {
        let (mut documents, mut current) = (Vec::new(), Vec::new());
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
