use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a", idempotent_by = "message-id")]
async fn first() {}

#[rabbit_listener(queue = "a", newest_by = |meta: &Meta| (1, meta.timestamp()))]
async fn second() {}

fn main() {}
