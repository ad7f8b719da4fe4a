use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
async fn count() -> Result<u64, Failure> {
    Ok(7)
}

fn main() {}
