use rabbit_listener::prelude::*;

#[rabbit_listener(prefetch = 1, prefetch = 2)]
async fn first() {}

fn main() {}
