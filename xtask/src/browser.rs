//! `cargo xtask browser`.

use std::{env, fs};

use anyhow::Result;
use testbed::Broker;

use crate::cargo::{cargo, root, succeed};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only the tests whose name contains this
    name: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let cargo_test = || {
        let mut command = cargo();
        // The features of `cargo xtask test`, so that the two share one build.
        command.args(["test", "--workspace", "--all-features", "--test", "browser"]);
        command
    };
    succeed(cargo_test().arg("--no-run"), "the browser tests do not build")?;
    let broker = env::var_os("AMQP_URL").is_none().then(Broker::start).transpose()?;
    let screenshots = root().join("target/screenshots");
    fs::create_dir_all(&screenshots)?;

    let mut tests = cargo_test();
    tests.args(&options.name).args(["--", "--test-threads", "2"]).env("SCREENSHOTS", &screenshots);
    tests.envs(broker.as_ref().map(|broker| ("AMQP_URL", broker.url())));
    let result = succeed(&mut tests, "the browser tests failed");
    println!("Screenshots are in {}", screenshots.display());
    result
}
