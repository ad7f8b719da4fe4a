//! `rabbit-listener config`, run as a user runs it.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::{Command, Output},
};

use serde::Deserialize;
use serde_json::Value;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/config/cases");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    file: String,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Values that `--json` must print.
    #[serde(default)]
    expect: BTreeMap<String, Value>,
    /// Words that the error must contain.
    error: Option<Vec<String>>,
    never_prints: Option<String>,
}

fn config(folder: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rabbit-listener"));
    command.env_clear().current_dir(folder).arg("config").args(arguments);
    command
}

fn printed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command)).unwrap()
}

#[test]
fn every_case_gives_its_result() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("cases/cases.json")).unwrap();
    assert!(!cases.is_empty());
    for Case { file, env, expect, error, never_prints } in cases {
        let mut command = config(CASES, &["show", "--json", &file]);
        command.envs(&env);
        if let Some(words) = error {
            let output = command.output().unwrap();
            let message = String::from_utf8(output.stderr).unwrap();
            assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{file}");
            assert!(words.iter().chain([&file]).all(|word| message.contains(word)), "{file}: {message}");
        } else {
            let shown = json(&mut command);
            expect.iter().for_each(|(key, value)| assert_eq!(&shown[key], value, "{file} with {env:?}: {key}"));
        }
        if let Some(secret) = never_prints {
            for output in [command.output(), config(CASES, &["show", &file]).envs(&env).output()] {
                let Output { stdout, stderr, .. } = output.unwrap();
                assert!(!String::from_utf8([stdout, stderr].concat()).unwrap().contains(&secret), "{file}");
            }
        }
    }
}

#[test]
fn each_row_has_its_origin_and_warnings_go_to_standard_error() {
    let output = config(CASES, &["show", "direct.yml"]).env("RABBITMQ_HOST", "mq").output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<_> = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "listener.simple.prefetch 7 direct.yml:9",
        "host mq environment variable RABBITMQ_HOST",
        "reload false built-in",
    ] {
        assert!(rows.contains(&row.into()), "{row} in {table}");
    }
    assert!(String::from_utf8(output.stderr).unwrap().contains("warning: direct.yml:4: spring.rabbitmq.cache"));
}

#[test]
fn without_a_file_it_reads_what_a_service_would() {
    let folder = tempfile::tempdir().unwrap();
    let warning = config(&folder, &["show"]).output().unwrap().stderr;
    assert!(String::from_utf8(warning).unwrap().contains("no file has a key under"));

    fs::create_dir(folder.path().join("config")).unwrap();
    for (name, text) in [
        ("application.yml", "rabbitmq: {host: yaml, username: yaml, virtual-host: yaml}"),
        ("application.properties", "rabbitmq.host=properties\nrabbitmq.username=properties"),
        ("config/application.toml", "rabbitmq.host = 'config'"),
        ("other.yml", "rabbitmq.host: other"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let values = |variable: Option<(&str, &str)>| {
        let shown = json(config(&folder, &["show", "--json"]).envs(variable));
        ["host", "username", "virtual-host"].map(|key| shown[key].clone())
    };
    assert_eq!(values(None), ["config", "properties", "yaml"]);
    assert_eq!(values(Some(("SPRING_CONFIG_ADDITIONAL_LOCATION", "other.yml"))), ["other", "properties", "yaml"]);
    assert_eq!(values(Some(("SPRING_CONFIG_LOCATION", "other.yml"))), ["other", "guest", "/"]);
    assert_eq!(values(Some(("SPRING_CONFIG_NAME", "other"))), ["other", "guest", "/"]);
}

#[test]
fn the_schema_describes_every_setting_that_is_shown() {
    let definitions = &json(&mut config(CASES, &["schema"]))["definitions"];
    for key in json(&mut config(CASES, &["show", "--json", "dotted.yml"])).as_object().unwrap().keys() {
        let (definition, rest) =
            key.strip_prefix("listener.simple.").map_or(("rabbitmq", &**key), |rest| ("listener", rest));
        let property = rest.split('.').fold(&definitions[definition], |parent, name| &parent["properties"][name]);
        assert!(property["description"].is_string() && property["anyOf"].is_array(), "{key}");
    }
    assert_eq!(definitions["listener"]["properties"]["batch-size"]["default"], 100);
}

#[test]
fn the_reference_page_is_up_to_date() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings-reference.md")).unwrap();
    let remedy = "run `cargo run -p listener-cli -- config reference > docs/settings-reference.md`";
    assert!(page.lines().eq(printed(&mut config(CASES, &["reference"])).lines()), "{remedy}");
}
