//! What we send to the Spring service.

use std::io::{self, Read};

use flate2::{
    Compression,
    read::{GzEncoder, ZlibEncoder},
};
use rabbit_listener::prelude::*;

use crate::{Event, Order, Price, seen};

/// Spring says when it is listening.
#[rabbit_listener(queue = "${run}.rust.turn", declare)]
async fn turn(meta: Meta, publisher: Publisher) -> Result<(), Failure> {
    let spring = |queue: &str| meta.queue().replace(".rust.turn", &format!(".spring.{queue}"));
    let order = Order { id: "A-1".into(), customer: "Zoë €".into(), cents: 1250 };
    let json = serde_json::to_vec(&order)?;
    let encoded =
        |body, encoding: &str| Message::bytes(body).content_type("application/json").content_encoding(encoding);
    let part = [&u32::try_from(json.len())?.to_be_bytes(), &json[..]].concat();

    for (scenario, message) in [
        ("JSON", Message::json(&order)?),
        ("gzip", encoded(read(GzEncoder::new(&*json, Compression::fast()))?, "gzip, UTF-8")),
        ("deflate", encoded(read(ZlibEncoder::new(&*json, Compression::fast()))?, "deflate, UTF-8")),
        ("producer batch", encoded(part.repeat(2), "UTF-8").header("springBatchFormat", "lengthHeader4")),
    ] {
        publisher.send(message.header("scenario", format!("to Spring: {scenario}")).to_queue(spring("orders"))).await?;
    }
    publisher.send(Message::text("Grüße €").to_queue(spring("text"))).await?;
    for (class, id) in [("interop.Service$Placed", "A-1"), ("interop.Service$Cancelled", "A-2")] {
        let event = Message::json(&Event { id: id.into() })?.header("__TypeId__", class);
        publisher.send(event.to_queue(spring("events"))).await?;
    }

    let price: Price = publisher.request(Message::json(&order)?.to_queue(spring("rpc"))).await?.json()?;
    seen("to Spring: RPC", format!("{} {}", price.id, price.cents));
    Ok(())
}

fn read(mut compressed: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    compressed.read_to_end(&mut bytes)?;
    Ok(bytes)
}
