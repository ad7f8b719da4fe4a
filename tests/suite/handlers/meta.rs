//! `Meta`.

use rabbit_listener::prelude::*;
use testbed::{
    lapin::{
        BasicProperties, ExchangeKind,
        types::{AMQPValue, DecimalValue},
    },
    table, unique_name,
};

use super::{Desk, Notes};

#[tokio::test]
async fn meta_gives_every_property_and_delivery_fact_on_each_attempt() {
    let (desk, exchange, seen) = (Desk::new().await, unique_name("meta"), Notes::<Meta>::new());
    desk.rig.client.declare_exchange(&exchange, ExchangeKind::Topic).await;
    desk.rig.client.bind(&desk.rig.queue, &exchange, "#").await;
    let headers = table([
        ("tenant", AMQPValue::LongString("acme".into())),
        ("version", AMQPValue::ShortInt(3)),
        ("as-text", AMQPValue::LongString("42".into())),
        ("urgent", true.into()),
        ("price", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1250 })),
        ("raw", AMQPValue::ByteArray(vec![0xff].into())),
    ]);
    let properties = BasicProperties::default()
        .with_content_type("text/plain".into())
        .with_content_encoding("UTF-8".into())
        .with_message_id("m".into())
        .with_correlation_id("c".into())
        .with_reply_to("r".into())
        .with_expiration("600000".into())
        .with_type("t".into())
        .with_app_id("a".into())
        .with_delivery_mode(2)
        .with_priority(4)
        .with_timestamp(1_700_000_000)
        .with_headers(headers);
    desk.rig.client.publish_to(&exchange, "order.paid", [("body", properties)]).await;

    let handler = async |meta: Meta, seen: State<Notes<Meta>>| {
        seen.push(meta.clone());
        if meta.attempt() == 1 { Err("once") } else { Ok(()) }
    };
    let containers = desk.factory("").state(seen.clone()).listener(desk.listener(handler)).start().await.unwrap();
    desk.finish(&containers, 1).await;

    assert_eq!(seen.all().iter().map(Meta::attempt).collect::<Vec<_>>(), [1, 2]);
    for it in seen.all() {
        let texts = [it.content_type(), it.content_encoding(), it.message_id(), it.correlation_id(), it.reply_to()];
        assert_eq!(texts.map(Option::unwrap), ["text/plain", "UTF-8", "m", "c", "r"]);
        assert_eq!([it.expiration(), it.message_type(), it.app_id()].map(Option::unwrap), ["600000", "t", "a"]);
        assert_eq!((it.persistent(), it.priority(), it.timestamp()), (true, Some(4), Some(1_700_000_000)));
        assert_eq!([it.listener_id(), it.queue(), it.exchange()], ["work", &desk.rig.queue, &exchange]);
        assert_eq!((it.routing_key(), it.redelivered(), it.delivery_tag()), ("order.paid", false, 1));
        assert!(it.consumer_tag().contains("work") && it.raw_body() == "body" && it.part().is_none());

        assert_eq!(
            (it.header("tenant"), it.header("version"), it.header("as-text")),
            (Some("acme"), Some(3), Some(42))
        );
        assert_eq!((it.header("urgent"), it.header("price")), (Some(true), Some(12.5)));
        assert_eq!(it.header("raw"), Some(&[0xff_u8][..]));
        assert_eq!(
            (it.header::<u8>("tenant"), it.header::<&str>("raw"), it.header::<bool>("none")),
            (None, None, None)
        );
    }
}
