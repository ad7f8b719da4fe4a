//! Our side of `cargo xtask interop`. It prints what it sees, and the task judges.

mod listeners;
mod sender;

use std::fmt::Display;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use rabbit_listener::prelude::*;
use serde::{Deserialize, Serialize};
use tracing_subscriber::{filter::LevelFilter, fmt, prelude::*};

#[derive(Deserialize, Serialize)]
struct Order {
    id: String,
    customer: String,
    cents: u64,
}

#[derive(Deserialize, Serialize)]
struct Price {
    id: String,
    cents: u64,
}

#[derive(Deserialize, Serialize)]
struct Event {
    id: String,
}

fn seen(scenario: &str, what: impl Display) {
    println!("seen\t{scenario}\t{what}");
}

#[tokio::main]
async fn main() -> Result<(), rabbit_listener::Error> {
    // No exporter: the spans' ids are all that is compared.
    let traces = SdkTracerProvider::builder().build();
    let spans = tracing_opentelemetry::layer().with_tracer(traces.tracer("interop"));
    let log = fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(spans).with(log).with(LevelFilter::INFO).init();

    let containers = ContainerFactory::new(Settings::load()?).start().await?;
    containers.ready().await?;
    println!("listening");
    containers.wait().await
}
