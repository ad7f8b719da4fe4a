use rabbit_listener::prelude::*;

#[rabbit_listener(bind = "orders")]
async fn first() {}

#[rabbit_listener(bind(key = "order.*"))]
async fn second() {}

#[rabbit_listener(bind(exchange = "orders", routing_key = "a"))]
async fn third() {}

#[rabbit_listener(bind(exchange = "orders", key = "a", key = "b"))]
async fn fourth() {}

fn main() {}
