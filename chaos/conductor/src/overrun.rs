//! A handler that overruns the broker's consumer timeout. The broker checks once a minute, on a channel that must
//! last that long, so this has a node of its own beside the cluster.

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;
use testbed::{Broker, BrokerVersion, Client, QueueType, Service};

use crate::consumers;

/// Blocks for over a minute, and returns the log line that explains the timeout.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(version: Option<BrokerVersion>) -> Result<String> {
    let broker = Broker::options().version(version).config("consumer_timeout = 5000").start()?;
    let client = Client::connect_to(&broker.url()).await;
    client.declare("overrun", QueueType::Quorum).await;
    client.publish("overrun", ["first"]).await;
    let journal = NamedTempFile::new()?;
    // This listener takes no transaction, so the pool never connects.
    let service = Service::spawn(consumers::command(0, journal.path(), &broker.url(), "postgres:")?.arg("overrun"));
    service.wait_for_line("handled first, redelivered: false").await;
    service.wait_for_line("handled first, redelivered: true").await;
    client.publish("overrun", ["second"]).await;
    service.wait_for_line("handled second").await;
    let consumers = client.consumers("overrun").await;
    ensure!(consumers == 1, "there are {consumers} consumers instead of 1");
    let explains = |line: &String| line.contains("timed out") && line.contains("consumer-timeout");
    let explanation = service.stderr().into_iter().find(explains);
    explanation.with_context(|| format!("the log names no cause and setting\n{}", service.recent_output()))
}
