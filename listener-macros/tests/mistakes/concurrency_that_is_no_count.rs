use rabbit_listener::prelude::*;

#[rabbit_listener(concurrency = 5-20)]
async fn first() {}

#[rabbit_listener(concurrency = 5..20)]
async fn second() {}

#[rabbit_listener(concurrency = 0)]
async fn third() {}

fn main() {}
