use rabbit_listener::prelude::*;

#[rabbit_listener(queue = "a")]
async fn charge() {
    let shared = std::rc::Rc::new(7);
    std::future::ready(()).await;
    drop(shared);
}

fn main() {}
