use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a", declare = true)]
async fn first() {}

fn main() {}
