use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a", concurency = 5)]
async fn first() {}

#[rabbit_listener(queue = "a", colour = "red")]
async fn second() {}

fn main() {}
