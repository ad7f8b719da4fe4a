//! `cargo xtask servers`.

use anyhow::Result;
use testbed::{Broker, BrokerVersion, Postgres};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The release of RabbitMQ: 4.2.5, 3.13.7 or 3.10.8
    #[arg(long, value_name = "VERSION")]
    broker: Option<BrokerVersion>,
    /// Run PostgreSQL too
    #[arg(long)]
    postgres: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let postgres = options.postgres.then(Postgres::start).transpose()?;
    let broker = Broker::options().version(options.broker).start()?;
    if let Some(postgres) = &postgres {
        println!("export DATABASE_URL={}", postgres.url());
    }
    if let Some(version) = options.broker {
        println!("export {}={version}", BrokerVersion::VARIABLE);
    }
    println!("export AMQP_URL={}", broker.url());
    eprintln!("RabbitMQ {} is running. Stop it with Ctrl-C or `kill {}`.", broker.version(), std::process::id());
    // The servers end with this process, so no signal needs handling.
    loop {
        std::thread::park();
    }
}
