use rabbit_listener::prelude::*;

#[rabbit_listener(order_by = "routing-key")]
async fn first() {}

#[rabbit_listener(order_by = |order| order.id)]
async fn second() {}

fn main() {}
