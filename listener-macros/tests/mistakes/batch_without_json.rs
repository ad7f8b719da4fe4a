use rabbit_listener::prelude::*;

#[derive(serde::Deserialize)]
struct Payment;

#[rabbit_listener(queue = "a")]
async fn charge(_: Batch<Payment>) {}

fn main() {}
