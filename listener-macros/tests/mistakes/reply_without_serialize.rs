use rabbit_listener::prelude::*;

struct Receipt;

#[rabbit_listener(queue = "a")]
async fn charge() -> Json<Receipt> {
    Json(Receipt)
}

fn main() {}
