//! Text from a letter, made harmless for a terminal.

use serde::Serialize;

/// `text` with escapes in place of the characters that drive a terminal, break a line or turn text around.
pub fn printable(text: &str) -> String {
    escape(text, |character| character.escape_default().to_string())
}

/// One line of JSON in which those characters are escaped. JSON itself demands that for only some of them.
pub fn printable_json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(escape(&serde_json::to_string(value)?, |character| format!("\\u{:04x}", u32::from(character))))
}

fn escape(text: &str, escaped: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let shapes_lines = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || shapes_lines { safe.push_str(&escaped(character)) } else { safe.push(character) }
    }
    safe
}
