use rabbit_listener::prelude::*;

#[rabbit_listener(queue = ["a", "b"])]
async fn first() {}

#[rabbit_listener(queues = "a")]
async fn second() {}

#[rabbit_listener(queue = "a", queue = "b")]
async fn third() {}

#[rabbit_listener(queues = [])]
async fn fourth() {}

#[rabbit_listener(queue = "")]
async fn fifth() {}

fn main() {}
