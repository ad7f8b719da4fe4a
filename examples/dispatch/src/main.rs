//! Several kinds of message on one queue, each with a function of its own: `cargo run -p dispatch`.

use rabbit_listener::{BoxError, prelude::*};
use serde::Deserialize;
use serde_json::json;

const ORDERS: &str = "example.orders";

#[derive(Deserialize)]
struct Placed {
    id: String,
    cents: u64,
}

#[derive(Deserialize)]
struct Cancelled {
    id: String,
}

/// Functions that share an id are one listener, so the events keep their order. One of them names the queue.
#[rabbit_listener(id = "orders", queue = ORDERS, declare, on_type = "OrderPlaced")]
async fn placed(Json(order): Json<Placed>) -> Message {
    Message::text(format!("charge {} cents for {}", order.cents, order.id)).to_queue("example.billing")
}

/// A Spring producer names the class in `__TypeId__`, which is matched too.
#[rabbit_listener(id = "orders", on_type = "com.example.OrderCancelled")]
async fn cancelled(Json(order): Json<Cancelled>) -> Message {
    Message::text(format!("refund {}", order.id)).to_queue("example.billing")
}

/// Without a fallback, any other type is dead-lettered.
#[rabbit_listener(id = "orders", fallback)]
async fn other(meta: Meta) {
    println!("ignoring {:?}", meta.message_type());
}

#[rabbit_listener(queue = "example.billing", declare)]
async fn billing(instruction: String) {
    println!("billing: {instruction:?}");
}

fn samples() -> Result<[Message; 3], BoxError> {
    let samples = [
        Message::json(&json!({ "id": "A-1", "cents": 1250 }))?.kind("OrderPlaced"),
        Message::json(&json!({ "id": "A-1" }))?.kind("OrderViewed"),
        Message::json(&json!({ "id": "A-1" }))?.header("__TypeId__", "com.example.OrderCancelled"),
    ];
    Ok(samples.map(|sample| sample.to_queue(ORDERS)))
}

#[tokio::main]
async fn main() -> Result<(), rabbit_listener::Error> {
    let factory = ContainerFactory::new(Settings::load()?).task("samples", async |containers, _stop| {
        containers.ready().await?;
        Ok(containers.publisher().send_all(samples()?).await.into_iter().collect::<Result<(), _>>()?)
    });
    factory.run().await
}

#[cfg(test)]
mod tests {
    use rabbit_listener::testing::TestService;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_event_reaches_its_function_in_order() -> Result<(), BoxError> {
        let service = TestService::start(ContainerFactory::new(Settings::default()).only(["orders"])).await?;
        let report = service.send_all(samples()?).await;

        let instructions: Vec<_> = report.published.iter().map(|message| message.text()).collect();
        assert_eq!(instructions, ["charge 1250 cents for A-1", "refund A-1"]);
        assert_eq!(report.succeeded(), 3);
        Ok(())
    }
}
