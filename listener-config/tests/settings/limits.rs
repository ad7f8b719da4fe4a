//! What is refused for its size.

use listener_config::Settings;

use crate::folder::{assert_refused, file};

#[test]
fn a_file_may_have_one_megabyte_and_no_more() {
    let comment = "#".repeat(1 << 20);
    assert!(file("a.yml", &comment).is_ok());
    assert_refused(file("a.yml", &(comment + "#")), &["a.yml", "1 MB"]);
}

#[test]
fn nesting_may_reach_64_levels_and_no_more() {
    let in_yaml = |depth: usize| file("a.yml", &format!("{}1{}", "{a: ".repeat(depth), "}".repeat(depth)));
    let dotted = |name, depth: usize| file(name, &format!("a{} = 1", ".a".repeat(depth - 1)));
    for within in [in_yaml(64), dotted("a.toml", 64), dotted("a.properties", 64)] {
        within.unwrap();
    }
    for past in [in_yaml(65), dotted("a.toml", 65), dotted("a.properties", 65)] {
        assert_refused(past, &[":1:", "64 levels"]);
    }
    for (name, start) in [("a.yml", "a: "), ("a.toml", "a = ")] {
        assert_refused(file(name, &(start.to_owned() + &"[".repeat(100_000))), &[name]);
    }
}

#[test]
fn a_placeholder_cycle_is_named() {
    assert_refused(Settings::from_yaml("a: ${b}\nb: ${a}\nrabbitmq.host: ${a}"), &[":3:", "a -> b -> a"]);
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert_refused(Settings::from_yaml(&format!("a0: &a0 x\n{}", levels.collect::<String>())), &["aliases"]);
}

#[test]
fn placeholders_cannot_multiply_without_bound() {
    for seed in ["x", "''"] {
        let levels: String =
            (1..30).map(|level| format!("a{level}: {}\n", format!("${{a{}}}", level - 1).repeat(9))).collect();
        assert_refused(Settings::from_yaml(&format!("a0: {seed}\n{levels}rabbitmq.username: ${{a29}}")), &["multiply"]);
    }
}
