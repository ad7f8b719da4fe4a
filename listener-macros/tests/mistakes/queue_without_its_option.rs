use rabbit_listener::prelude::*;

#[rabbit_listener("payment.queue")]
async fn first() {}

#[rabbit_listener(queue)]
async fn second() {}

fn main() {}
