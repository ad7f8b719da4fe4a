//! Every page under load, in both themes and on a narrow screen. `listener-dark.png` is the README's picture.

use std::time::Duration;

use rabbit_listener::prelude::*;
use serde_json::{Value, json};
use testbed::{Client, Port, lapin::BasicProperties};
use tokio::time::sleep;

use crate::{console::Console, settings};

const QUEUES: [&str; 3] = ["shop.payments", "shop.receipts", "shop.refunds"];

async fn charge(Json(payment): Json<Value>, meta: Meta) -> Result<(), Failure> {
    let number = payment["number"].as_u64().unwrap_or_default();
    sleep(Duration::from_millis(20 + number * 7 % 30 + number.is_multiple_of(23) as u64 * 40)).await;
    match number {
        _ if number % 701 == 9 => Err(Failure::permanent("the card has expired")),
        _ if number % 997 == 5 => Err(Failure::transient("the bank did not answer within 5 s")),
        _ if number % 53 == 7 && meta.attempt() == 1 => Err(Failure::transient("the bank is busy")),
        _ => Ok(()),
    }
}

/// A wave of payments, a tenth of a second for each of `ticks`.
async fn send(broker: &Client, ticks: std::ops::Range<u32>) {
    for tick in ticks {
        let payment = |index| {
            let number = tick * 31 + index;
            let body = json!({ "number": number, "cents": 1250, "currency": "EUR" }).to_string();
            (body, BasicProperties::default().with_message_id(format!("payment-{number}").into()))
        };
        let wave = 14.0 - 10.0 * (f64::from(tick) / 35.0).cos();
        let payments = broker.publish(QUEUES[0], (0..wave as u32).map(payment));
        tokio::join!(payments, broker.publish(QUEUES[1], ["receipt"; 3]), sleep(Duration::from_millis(100)));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_page_fits_wide_and_narrow_screens_in_both_themes() {
    let (broker, port) = (Client::connect().await, Port::reserve().unwrap());
    let containers = ContainerFactory::new(settings(&port).with("connection-name", "shop").unwrap())
        .listener(Listener::new("charge", QUEUES[0], charge).declare().concurrency("2-8"))
        .listener(Listener::new("send_receipt", QUEUES[1], async || sleep(Duration::from_millis(4)).await).declare())
        .listener(Listener::new("refund", QUEUES[2], async || ()).declare().set("auto-startup", false))
        .start()
        .await
        .unwrap();
    send(&broker, 0..300).await;
    let traffic = tokio::spawn(async { send(&Client::connect().await, 300..u32::MAX).await });
    let console = Console::open(&port, "/").await;

    let mut backgrounds = Vec::new();
    for (look, width, height) in [("light", 1360, 1000), ("dark", 1360, 1000), ("narrow", 400, 1500)] {
        console.resize(width, height).await;
        let pages = [
            ("overview", &["Overview"][..], "Recent events"),
            ("listener", &["charge"], "max-concurrency"),
            ("dead-letters", &["Dead letters", "Show letters", "the "], "x-listener-failure"),
        ];
        for (page, controls, text) in pages {
            for control in controls {
                console.press(control).await;
            }
            console.sees(text).await;
            assert_eq!(console.read("document.documentElement.scrollWidth <= innerWidth").await, true, "{page} {look}");
            console.read("(document.activeElement.blur(), scrollTo(0, 0))").await;
            console.screenshot(&format!("{page}-{look}")).await;
        }
        backgrounds.push(console.read("getComputedStyle(document.body).backgroundColor").await);
        console.press("Switch theme").await;
    }
    assert_ne!(backgrounds[0], backgrounds[1]);

    traffic.abort();
    containers.shutdown().await.unwrap();
    for queue in QUEUES.into_iter().flat_map(|queue| [queue.to_owned(), format!("{queue}.dlq")]) {
        broker.delete(&queue).await;
    }
}
