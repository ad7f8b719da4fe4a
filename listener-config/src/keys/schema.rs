use serde_json::{Map, Value, json};

use super::{BINDING, EXCHANGE, GENERAL, Key, Kind, LIMIT, LISTENER, QUEUE, per_listener, reference::about};

/// A JSON Schema of a settings file, for editors.
///
/// It completes and checks the canonical spelling of each key. It allows other keys, because those may be other
/// spellings or the application's own; `rabbit-listener config show` is the full check.
pub fn json_schema() -> Value {
    let named = |entry: Value| json!({ "type": ["object", "null"], "additionalProperties": entry });
    let list = |item: Value| json!({ "type": ["array", "null"], "items": item });
    let declaration = |keys: &'static [Key], required: &str| {
        let mut item = object(keys);
        item["required"] = json!([required]);
        item["properties"]["arguments"] = json!({ "type": ["object", "null"] });
        item
    };
    let shared = json!({ "$ref": "#/definitions/listener" });
    let mut queue = declaration(QUEUE, "name");
    queue["properties"]["bindings"] = list(declaration(BINDING, "exchange"));

    let mut root = object(GENERAL);
    let keys = &mut root["properties"];
    keys["listener"]["properties"]["simple"] = shared.clone();
    keys["listener"]["properties"]["direct"] = shared.clone();
    keys["factories"] = named(shared);
    keys["listeners"] = named(object(per_listener()));
    keys["limits"] = named(object(LIMIT));
    keys["topology"] = group();
    keys["topology"]["properties"] = json!({ "exchanges": list(declaration(EXCHANGE, "name")), "queues": list(queue) });

    let rabbitmq = json!({ "rabbitmq": { "$ref": "#/definitions/rabbitmq" } });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rabbit-listener settings",
        "type": "object",
        "properties": { "rabbitmq": rabbitmq["rabbitmq"], "spring": { "properties": rabbitmq } },
        "definitions": { "rabbitmq": root, "listener": object(LISTENER) },
    })
}

fn group() -> Value {
    json!({ "type": ["object", "null"], "properties": {} })
}

fn object(keys: impl IntoIterator<Item = &'static Key>) -> Value {
    let mut root = group();
    for key in keys {
        let slot = key.name.split('.').fold(&mut root, |parent, part| {
            if parent.is_null() {
                *parent = group();
            }
            &mut parent["properties"][part]
        });
        *slot = property(key);
    }
    root
}

fn property(key: &Key) -> Value {
    let mut property = Map::from_iter([("description".into(), about(key).into())]);
    if !key.default.is_empty() {
        property.insert("default".into(), serde_json::from_str(key.default).unwrap_or_else(|_| key.default.into()));
    }
    let whole = |least: i64, most: i64| json!({ "type": "integer", "minimum": least, "maximum": most });
    let text = |pattern: &str| json!({ "type": "string", "pattern": pattern });
    let count = whole(1, u16::MAX.into());
    let mut forms = match key.kind {
        Kind::Text | Kind::Name | Kind::Secret => vec![json!({ "type": ["string", "number", "boolean"] })],
        Kind::Flag => vec![json!({ "type": "boolean" }), text(&any_case(&["true", "false", "yes", "no", "on", "off"]))],
        Kind::Whole(least, most) => vec![whole(least, most), text(r"^-?\d+$")],
        Kind::Retries(_) => vec![whole(0, i64::from(u32::MAX) - 1), text(r"^\d+$")],
        Kind::Duration | Kind::Period | Kind::Seconds | Kind::Size => {
            vec![json!({ "type": "integer", "minimum": 0 }), text(r"^(\d+[A-Za-z]{0,3}|[Pp].+)$")]
        }
        Kind::Multiplier => vec![json!({ "type": "number", "minimum": 1 }), text(r"^\d+(\.\d+)?$")],
        Kind::Choice(choices) => vec![json!({ "enum": choices }), text(&any_case(choices))],
        Kind::Addresses | Kind::Names => vec![json!({ "type": ["string", "array"], "items": { "type": "string" } })],
        Kind::Concurrency => vec![count, text(r"^\d+( *- *\d+)?$")],
        Kind::Prefetch => vec![count, json!({ "enum": ["auto"] }), text(r"^(\d+|AUTO)$")],
        Kind::Rate => vec![text(r"^\d+ */.+$")],
        Kind::OrderBy => vec![json!({ "enum": ["routing-key", "queue"] }), text("^(header|json):")],
        Kind::Alias(_) | Kind::NoEffect => return property.into(),
    };
    forms.extend([json!({ "type": "null" }), text(r"^$|\$\{")]);
    property.insert("anyOf".into(), forms.into());
    property.into()
}

/// JSON Schema's patterns have no flag for this.
fn any_case(choices: &[&str]) -> String {
    let either = |letter: char| format!("[{}{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase());
    let choices: Vec<String> = choices.iter().map(|choice| choice.chars().map(either).collect()).collect();
    format!("^({})$", choices.join("|"))
}
