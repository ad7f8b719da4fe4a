use rabbit_listener::prelude::*;

struct Declined;

#[rabbit_listener(queue = "a")]
async fn charge() -> Result<(), Declined> {
    Err(Declined)
}

fn main() {}
