use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a" declare)]
async fn first() {}

fn main() {}
