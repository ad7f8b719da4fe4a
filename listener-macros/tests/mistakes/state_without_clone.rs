use rabbit_listener::prelude::*;

struct Bank;

#[rabbit_listener(queue = "a")]
async fn charge(_: State<Bank>) {}

fn main() {}
