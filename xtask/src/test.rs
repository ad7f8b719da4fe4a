//! `cargo xtask test`.

use std::env;

use anyhow::{Result, ensure};
use testbed::{Broker, BrokerVersion, Postgres};

use crate::cargo::{cargo, succeed};

/// More than the cores of a small machine, because most tests wait.
const TEST_THREADS: &str = "6";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The release of RabbitMQ: 4.2.5, 3.13.7 or 3.10.8
    #[arg(long, value_name = "VERSION")]
    broker: Option<BrokerVersion>,
    /// Arguments for `cargo test`, such as a test's name or `-p <package>`
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Options {
    pub(crate) fn only(arguments: &[&str]) -> Self {
        Self { broker: None, arguments: arguments.iter().map(ToString::to_string).collect() }
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    run_with(options, &[])
}

pub(crate) fn run_with(options: &Options, variables: &[(&str, String)]) -> Result<()> {
    let unset = |variable| env::var_os(variable).is_none();
    ensure!(options.broker.is_none() || unset("AMQP_URL"), "--broker and AMQP_URL both choose the broker; drop one");

    let given = |flag: &str| options.arguments.iter().any(|argument| argument.starts_with(flag));
    let cargo_test = |flag: &str| {
        let mut command = cargo();
        command.args(["test", "--all-features", flag]);
        command.args((!given("-p") && !given("--package")).then_some("--workspace")).args(&options.arguments);
        command
    };
    // Doctests alone cannot be built ahead.
    if !given("--doc") {
        succeed(&mut cargo_test("--no-run"), "the tests do not build")?;
    }

    let mut tests = cargo_test("--no-fail-fast");
    tests.envs(variables.iter().cloned());
    let broker = unset("AMQP_URL").then(|| Broker::options().version(options.broker).start()).transpose()?;
    if let Some(broker) = &broker {
        eprintln!("Testing on RabbitMQ {}", broker.version());
        tests.env("AMQP_URL", broker.url()).env(BrokerVersion::VARIABLE, broker.version());
    }
    let postgres = unset("DATABASE_URL").then(Postgres::start).transpose()?;
    tests.envs(postgres.as_ref().map(|postgres| ("DATABASE_URL", postgres.url())));
    if unset("RUST_TEST_THREADS") {
        tests.env("RUST_TEST_THREADS", TEST_THREADS);
    }
    succeed(&mut tests, "tests failed")
}
