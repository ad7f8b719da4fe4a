use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
async fn charge(_: Json<u64>, _: Meta, _: Bytes) {}

fn main() {}
