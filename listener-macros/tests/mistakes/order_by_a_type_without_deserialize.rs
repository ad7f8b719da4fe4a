use rabbit_listener::prelude::*;

struct Order {
    customer: String,
}

#[rabbit_listener(queue = "a", order_by = |order: &Order| order.customer.clone())]
async fn ship() {}

fn main() {}
