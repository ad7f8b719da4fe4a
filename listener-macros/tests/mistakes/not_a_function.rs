use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
struct Payments;

fn main() {}
