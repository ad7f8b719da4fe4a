//! An application's own keys.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use crate::folder::{assert_refused, yaml, yaml_with};

#[derive(Debug, PartialEq, Deserialize)]
struct Bank {
    account: String,
    max_amount: u64,
    timeout: Duration,
    mode: Mode,
    regions: Vec<String>,
    blocked: Vec<String>,
    fees: BTreeMap<String, f64>,
    note: Option<String>,
    #[serde(default)]
    strict: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Mode {
    DryRun,
}

#[test]
fn a_section_is_read_through_the_same_layers_and_spellings() {
    let text = "app.bank:
      account: 007
      maxAmount: 1
      timeout: ${TIMEOUT:5s}
      mode: dry-run
      regions: [us]
      blocked: []
      fees: {EUR: 0.5, '*': 1, '#': 2}
      note:
      unread: ${UNSET}";
    let variables = [("APP_BANK_MAX_AMOUNT", "9"), ("APP_BANK_REGIONS", "eu, uk"), ("APP_BANK_FEES_EUR", "0.25")];
    let expected = Bank {
        account: "007".into(),
        max_amount: 9,
        timeout: Duration::from_secs(5),
        mode: Mode::DryRun,
        regions: vec!["eu".into(), "uk".into()],
        blocked: Vec::new(),
        fees: [("EUR".into(), 0.25), ("*".into(), 1.0), ("#".into(), 2.0)].into(),
        note: None,
        strict: false,
    };
    assert_eq!(yaml_with(text, &variables).unwrap().section::<Bank>("app.bank").unwrap(), expected);
}

#[test]
fn a_wrong_section_names_the_place_but_not_the_value() {
    let error = yaml("a: 1\nbank.max-amount: hunter2").section::<Bank>("bank").unwrap_err().to_string();
    assert!(error.contains("YAML text:2: bank.max_amount") && !error.contains("hunter2"), "{error}");
    assert_refused(yaml("").section::<Bank>("bank"), &["bank", "missing field `account`"]);
}
