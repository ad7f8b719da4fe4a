use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
async fn first(_: &str) {}

#[rabbit_listener(queue = "a")]
async fn second(_: &Meta) {}

fn main() {}
