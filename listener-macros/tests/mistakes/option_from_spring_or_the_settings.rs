use rabbit_listener::prelude::*;

#[rabbit_listener(containerFactory = "payment")]
async fn first() {}

#[rabbit_listener(ackMode = "MANUAL")]
async fn second() {}

#[rabbit_listener(max_concurrency = 20)]
async fn third() {}

#[rabbit_listener(retries = 5)]
async fn fourth() {}

fn main() {}
