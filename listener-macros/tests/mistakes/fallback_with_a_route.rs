use rabbit_listener::prelude::*;

#[rabbit_listener(id = "orders", on_type = "Placed", fallback)]
async fn first() {}

fn main() {}
