use rabbit_listener::prelude::*;

struct Bank;

impl Bank {
    #[rabbit_listener(queue = "a")]
    async fn charge(_: String) {}
}

fn main() {}
