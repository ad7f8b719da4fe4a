use rabbit_listener::prelude::*;

struct Bank;

impl Bank {
    #[rabbit_listener(queue = "a")]
    async fn charge(&self) {}
}

fn main() {}
