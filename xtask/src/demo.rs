//! `cargo xtask demo`.

use std::env;

use anyhow::Result;
use testbed::{Broker, Port};

use crate::cargo::{cargo, root, succeed};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Use the in-memory broker, and install nothing
    #[arg(long)]
    in_memory: bool,
    /// Keep it running under load, and print the address of its console
    #[arg(long)]
    console: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let features = options.console.then_some("--features=console");
    succeed(cargo().args(["build", "--package", "demo"]).args(features), "the demo does not build")?;
    let given = env::var("AMQP_URL").ok().filter(|_| !options.in_memory);
    let private = (given.is_none() && !options.in_memory)
        .then(Broker::start)
        .and_then(|started| started.inspect_err(|error| eprintln!("RabbitMQ could not be started: {error:#}")).ok());

    let mut demo = cargo();
    demo.current_dir(root().join("examples/demo"))
        .args(["run", "--quiet", "--package", "demo"])
        .args(features)
        .arg("--");
    let port = options.console.then(Port::reserve).transpose()?;
    demo.envs(port.as_ref().map(|port| ("RABBITMQ_ADMIN_ADDRESS", format!("127.0.0.1:{port}"))));
    match (&private, given) {
        (Some(broker), _) => {
            println!("The demo runs on a private RabbitMQ {}.", broker.version());
            demo.env("RABBITMQ_ADDRESSES", broker.url())
        }
        (None, Some(url)) => {
            println!("The demo runs on the broker at AMQP_URL.");
            demo.env("RABBITMQ_ADDRESSES", url)
        }
        (None, None) => {
            println!("The demo runs on the in-memory broker, not on RabbitMQ.");
            demo.arg("--in-memory")
        }
    };
    succeed(&mut demo, "the demo failed")
}
