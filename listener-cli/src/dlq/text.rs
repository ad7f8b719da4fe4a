//! Letters as people read them. All that comes from a letter passes through `printable`.

use std::io::{self, Write};

use listener_core::dead_letters::{ErrorCount, Group, Letter, Listing, printable};
use serde_json::Value;

/// The most of a body that is printed, as text and as escaped bytes.
const MOST_TEXT: usize = 16 << 10;
const MOST_BYTES: usize = 512;

pub(super) fn letters(count: u64) -> String {
    format!("{count} letter{}", if count == 1 { "" } else { "s" })
}

pub(super) fn listing(out: &mut impl Write, queue: &str, Listing { report, groups, .. }: &Listing) -> io::Result<()> {
    let selected =
        if report.matched == report.total { String::new() } else { format!(", {} selected", report.matched) };
    writeln!(out, "{}: {}{selected}", printable(queue), letters(report.total))?;
    for Group { cause, queue, listener, count, oldest, newest, errors, .. } in groups {
        let part = |label, name: &Option<String>| name.as_ref().map(|name| format!(" {label} {}", printable(name)));
        let place: String = [part("in queue", queue), part("at listener", listener)].into_iter().flatten().collect();
        let time = oldest.zip(*newest).map(|(oldest, newest)| format!(", from {oldest:.0} to {newest:.0}"));
        writeln!(out, "\n{count:>7}  {cause}{place}{}", time.unwrap_or_default())?;
        for ErrorCount { text, count, .. } in errors {
            writeln!(out, "{count:>14}  {}", printable(text))?;
        }
    }
    Ok(())
}

pub(super) fn letter(out: &mut impl Write, letter: &Letter) -> io::Result<()> {
    let mut json = serde_json::to_value(letter)?;
    let headers = json["properties"]["headers"].take();
    writeln!(out, "letter {}", letter.id())?;
    fields(out, "failure", &json["origin"], false)?;
    fields(out, "properties", &json["properties"], false)?;
    fields(out, "headers", &headers, true)?;
    writeln!(out, "  body, {} bytes", letter.body.len())?;
    let is_cut = match letter.text() {
        Some(text) => {
            let start = &text[..text.floor_char_boundary(MOST_TEXT)];
            start.lines().try_for_each(|line| writeln!(out, "    | {}", printable(line)))?;
            start.len() < text.len()
        }
        None => {
            writeln!(out, "    | {}", letter.body[..letter.body.len().min(MOST_BYTES)].escape_ascii())?;
            letter.body.len() > MOST_BYTES
        }
    };
    if is_cut {
        writeln!(out, "    … --json has the rest")?;
    }
    writeln!(out)
}

fn fields(out: &mut impl Write, title: &str, object: &Value, with_nulls: bool) -> io::Result<()> {
    writeln!(out, "  {title}")?;
    for (name, value) in object.as_object().into_iter().flatten().filter(|(_, value)| with_nulls || !value.is_null()) {
        let value = value.as_str().filter(|text| !text.is_empty()).map_or_else(|| value.to_string(), str::to_owned);
        writeln!(out, "    {}: {}", printable(name), printable(&value))?;
    }
    Ok(())
}
