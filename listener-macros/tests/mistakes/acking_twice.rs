use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
async fn charge(ack: Ack) {
    ack.ack();
    ack.ack();
}

fn main() {}
