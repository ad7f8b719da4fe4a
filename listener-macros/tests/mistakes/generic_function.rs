use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
async fn first<T>(_: Json<T>) {}

#[rabbit_listener(queue = "a")]
async fn second(_: impl ToString) {}

fn main() {}
