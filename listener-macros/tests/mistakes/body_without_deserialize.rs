use rabbit_listener::prelude::*;

struct Payment;

#[rabbit_listener(queue = "a")]
async fn charge(_: Json<Payment>) {}

fn main() {}
