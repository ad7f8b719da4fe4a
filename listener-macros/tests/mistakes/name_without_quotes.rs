use rabbit_listener::prelude::*;

#[rabbit_listener(queue = payment.queue)]
async fn first() {}

#[rabbit_listener(queue = payments)]
async fn second() {}

fn main() {}
