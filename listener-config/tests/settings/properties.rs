//! Seeded property tests. A failure names its seed.

use std::collections::BTreeMap;

use fastrand::Rng;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::folder::{file, shown, yaml, yaml_with};

fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    (0..300).map(|seed| (seed, Rng::with_seed(seed)))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Text made of what means something to one of the formats, with no placeholder and no white space at its ends.
fn awkward_text(rng: &mut Rng) -> String {
    let signs: Vec<_> = "aZ07 #:=!&*'\"\\/@%,[]{}|>?-é消😀".chars().collect();
    let middle: String = (0..rng.usize(..10)).map(|_| pick(rng, &signs)).collect();
    format!("{}{middle}{}", pick(rng, &['0', 'a', '#', '*']), pick(rng, &['7', 'z', '\\', ':']))
}

/// A canonical key, what is written for it, and what must be in force.
fn random_settings(rng: &mut Rng) -> Vec<(String, Value, Value)> {
    let mut all = Vec::new();
    let mut same = |key: &str, value: Value| all.push((key.to_owned(), value.clone(), value));
    same("username", awkward_text(rng).into());
    same("virtual-host", awkward_text(rng).into());
    same("connection-name", format!("00{}", rng.u8(..)).into());
    same("addresses", (0..rng.usize(1..13)).map(|at| format!("mq{at}:{}", rng.u16(1..))).collect());
    same("ssl.enabled", rng.bool().into());
    same("limits.database.max-concurrency", rng.u16(1..).into());
    for scope in ["listener.simple", "factories.payment", "listeners.charge"] {
        let (seconds, kilobytes, retries) = (rng.u64(1..9000), rng.u64(1..9000), rng.u32(..99));
        let mode = pick(rng, &["auto", "manual", "none"]);
        let time = [json!(seconds * 1000), json!(format!("{seconds}s")), json!(format!("PT{seconds}S"))];
        let (count, flag, multiplier) = (json!(rng.u16(1..)), json!(rng.bool()), json!(f64::from(rng.u8(4..)) / 4.0));
        let keys = [
            ("prefetch", count.clone(), count),
            ("force-stop", flag.clone(), flag),
            ("retry.multiplier", multiplier.clone(), multiplier),
            ("acknowledge-mode", mode.to_uppercase().into(), mode.into()),
            ("handler-timeout", time[rng.usize(..3)].clone(), (seconds * 1000).into()),
            ("max-buffered-bytes", format!("{kilobytes}KB").into(), (kilobytes * 1024).into()),
            ("retry.max-retries", retries.into(), (retries + 1).into()),
        ];
        all.extend(keys.map(|(key, written, expected)| (format!("{scope}.{key}"), written, expected)));
    }
    all.retain(|_| rng.u8(..3) > 0);
    rng.shuffle(&mut all);
    all
}

fn respell(rng: &mut Rng, key: &str) -> String {
    let key = format!("{}.{key}", pick(rng, &["rabbitmq", "spring.rabbitmq"]));
    let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
    match rng.u8(..3) {
        0 => key,
        1 => key.replace('-', "_"),
        _ => key.split('-').map(String::from).reduce(|key, word| key + &capitalise(&word)).unwrap(),
    }
}

/// Each key is cut at a random dot into a heading and a key below it.
fn as_yaml(rng: &mut Rng, settings: &[(String, Value, Value)]) -> String {
    let mut headings = BTreeMap::<String, String>::new();
    for (key, value, _) in settings {
        let key = respell(rng, key);
        let cut = pick(rng, &key.match_indices('.').map(|(at, _)| at).collect::<Vec<_>>());
        let text = match value {
            Value::String(text) if text.chars().all(|character| character.is_ascii_alphanumeric()) => text.clone(),
            Value::String(text) if rng.bool() => format!("'{}'", text.replace('\'', "''")),
            Value::Bool(true) => pick(rng, &["true", "yes", "On"]).into(),
            Value::Bool(false) => pick(rng, &["false", "NO", "off"]).into(),
            other => other.to_string(),
        };
        *headings.entry(key[..cut].into()).or_default() += &format!("  {}: {text} # note\n", &key[cut + 1..]);
    }
    headings.iter().map(|(heading, lines)| format!("{heading}:\n{lines}")).collect()
}

fn as_toml(rng: &mut Rng, settings: &[(String, Value, Value)]) -> String {
    settings.iter().map(|(key, value, _)| format!("{} = {value}\n", respell(rng, key))).collect()
}

fn as_properties(rng: &mut Rng, settings: &[(String, Value, Value)]) -> String {
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(character) if character.is_ascii() && character != '\\' => character.to_string(),
        _ => format!("\\u{unit:04X}"),
    };
    let text =
        |value: &Value| value.as_str().map_or(value.to_string(), |text| text.encode_utf16().map(escape).collect());
    let mut lines = Vec::new();
    for (key, value, _) in settings {
        let (key, sign) = (respell(rng, key), pick(rng, &["=", " = ", ": "]));
        match value.as_array() {
            Some(items) => lines.extend((0..items.len()).map(|at| format!("{key}[{at}]{sign}{}", text(&items[at])))),
            None => lines.push(format!("{key}{sign}{}", text(value))),
        }
    }
    rng.shuffle(&mut lines);
    lines.join("\r\n")
}

#[test]
fn the_same_settings_in_three_formats_give_the_same_result() {
    for (seed, mut rng) in seeds() {
        let settings = random_settings(&mut rng);
        let files = [
            ("a.yml", as_yaml(&mut rng, &settings)),
            ("a.toml", as_toml(&mut rng, &settings)),
            ("a.properties", as_properties(&mut rng, &settings)),
        ];
        let [from_yaml, from_toml, from_properties] = files.map(|(name, text)| {
            let overview = file(name, &text).and_then(|settings| settings.overview());
            overview.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}")).json
        });
        assert_eq!(from_yaml, from_toml, "seed {seed}");
        assert_eq!(from_yaml, from_properties, "seed {seed}");
        for (key, _, expected) in &settings {
            assert_eq!(&from_yaml[&key.replace("max-retries", "max-attempts")], expected, "seed {seed}: {key}");
        }
    }
}

#[test]
fn a_uri_gives_back_its_parts() {
    for (seed, mut rng) in seeds() {
        let parts = [(); 3].map(|()| awkward_text(&mut rng));
        let [user, password, virtual_host] = parts.each_ref().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        let (scheme, port) = (pick(&mut rng, &["", "amqp://", "amqps://"]), rng.u16(1..));
        let host = pick(&mut rng, &["mq.example", "10.0.0.1", "[2001:db8::1]"]);
        let settings = yaml(&format!("rabbitmq.url: '{scheme}{user}:{password}@{host}:{port}/{virtual_host}'"));
        let connection = settings.connection();
        let read = [&connection.username, connection.password.expose_secret(), &connection.virtual_host];
        assert_eq!(read, parts.each_ref(), "seed {seed}");
        assert_eq!(connection.addresses[0].to_string(), format!("{host}:{port}"), "seed {seed}");
        assert_eq!(connection.tls.is_some(), scheme == "amqps://", "seed {seed}");
    }
}

#[test]
fn durations_sizes_and_rates_are_shown_as_they_can_be_written() {
    let times = [("", 1), ("ms", 1), ("S", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let sizes = [("", 1), ("B", 1), ("KB", 1 << 10), ("mb", 1 << 20), ("GB", 1 << 30)];
    for (seed, mut rng) in seeds() {
        let (count, (time, millis), (size, bytes)) = (rng.u64(1..3650), pick(&mut rng, &times), pick(&mut rng, &sizes));
        let period = pick(&mut rng, &["s", "m", "10s", "90m", "1h"]);
        let overview = yaml(&format!(
            "rabbitmq.listeners.a: {{batch-timeout: {count}{time}, max-body-size: {count}{size}, \
             rate-limit: {count}/{period}}}"
        ))
        .overview()
        .unwrap();
        assert_eq!(overview.json["listeners.a.batch-timeout"], count * millis, "seed {seed}");
        assert_eq!(overview.json["listeners.a.max-body-size"], count * bytes, "seed {seed}");
        let own = overview.settings.iter().filter(|setting| setting.key.starts_with("listeners."));
        let again: String = own.map(|setting| format!("rabbitmq.{}: {}\n", setting.key, setting.value)).collect();
        assert_eq!(yaml(&again).overview().unwrap().json, overview.json, "seed {seed}");
    }
}

/// Text with placeholders, and what it must expand to when only `SET` is set.
fn template(rng: &mut Rng, depth: u8) -> (String, String) {
    let part = |rng: &mut Rng| match rng.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => [pick(rng, &["a", ":", "{b}", "-", "$a"]); 2].map(String::from).into(),
        1 => ("${SET}".into(), "set".into()),
        2 => (format!("${{SET:{}}}", template(rng, depth - 1).0), "set".into()),
        _ => {
            let (default, expanded) = template(rng, depth - 1);
            (format!("${{UNSET:{default}}}"), expanded)
        }
    };
    (0..rng.u8(..4)).map(|_| part(rng)).collect()
}

#[test]
fn placeholders_expand_from_the_outside_in() {
    let settings = yaml_with("", &[("SET", "set")]).unwrap();
    for (seed, mut rng) in seeds() {
        let (text, expected) = template(&mut rng, 4);
        assert_eq!(settings.expand(&text).unwrap(), expected, "seed {seed}: {text}");
    }
}

/// A profile expression, and its value when `a` and `b` are active.
fn expression(rng: &mut Rng, depth: u8) -> (String, bool) {
    if depth == 0 {
        let (name, value) = pick(rng, &[("a", true), ("b", true), ("c", false), ("ab", false)]);
        return (name.into(), value);
    }
    let [(left, is_left), (right, is_right)] = [depth - 1, rng.u8(..depth)].map(|depth| expression(rng, depth));
    match rng.u8(..3) {
        0 => (format!("!{left}"), !is_left),
        1 => (format!("({left} & {right})"), is_left && is_right),
        _ => (format!("( {left}|{right} )"), is_left || is_right),
    }
}

#[test]
fn profile_expressions_follow_boolean_logic() {
    for (seed, mut rng) in seeds() {
        let (text, expected) = expression(&mut rng, 3);
        let settings = yaml(&format!(
            "spring.profiles.active: a,b\n---\nspring.config.activate.on-profile: '{text}'\nrabbitmq.reload: true"
        ));
        assert_eq!(shown(&settings, "reload"), expected, "seed {seed}: {text}");
    }
}
