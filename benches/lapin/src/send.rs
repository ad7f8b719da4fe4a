//! Loops that publish.

use std::{cell::RefCell, collections::HashMap};

use anyhow::{Context, Result, ensure};
use bench_job::{Order, QUEUE, call_from_all_callers, job, tally};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::{BasicProperties, Channel, Confirmation, message::Delivery, options::BasicPublishOptions};
use tokio::sync::oneshot;

use crate::consume::{decode, subscribe};

const UNCONFIRMED: usize = 1000;
const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

fn persistent_json() -> BasicProperties {
    BasicProperties::default().with_delivery_mode(2).with_content_type("application/json".into())
}

/// Keeps many messages on their way, waiting neither for a write nor for a confirm before the next.
pub(crate) async fn publish(channel: &Channel) -> Result<()> {
    channel.confirm_select(Default::default()).await?;
    tally().start();
    let publish_one = async |id: u32| {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = persistent_json().with_message_id(id.to_string().into());
        let body = Order::new(id, job().size).to_json();
        let confirmation = channel.basic_publish("".into(), QUEUE.into(), options, &body, properties).await?.await?;
        ensure!(confirmation == Confirmation::Ack(None), "the broker did not take message {id}");
        tally().succeed(id);
        Ok(())
    };
    stream::iter(0..job().messages).map(Ok).try_for_each_concurrent(UNCONFIRMED, publish_one).await
}

pub(crate) async fn call_and_answer(client: &Channel, server: &Channel) -> Result<()> {
    let requests = subscribe(server, QUEUE, false).await?.err_into();
    let answering = requests.try_for_each_concurrent(usize::from(job().workers), |request| answer(server, request));

    let callers = &RefCell::new(HashMap::<u32, oneshot::Sender<Order>>::new());
    let replies = subscribe(client, DIRECT_REPLY_TO, true).await?.err_into().try_for_each(async |reply| {
        let id = reply.properties.correlation_id().as_ref().context("a reply has no id")?.as_str().parse()?;
        let caller = callers.borrow_mut().remove(&id).context("nobody waits for a reply")?;
        caller.send(decode(&reply)?).ok().context("a caller has gone")
    });
    let calling = call_from_all_callers(|order| async move {
        let (caller, reply) = oneshot::channel();
        callers.borrow_mut().insert(order.id, caller);
        let properties =
            persistent_json().with_reply_to(DIRECT_REPLY_TO.into()).with_correlation_id(order.id.to_string().into());
        client.basic_publish("".into(), QUEUE.into(), Default::default(), &order.to_json(), properties).await?;
        Ok(reply.await?)
    });
    tokio::try_join!(answering, replies, calling).map(drop)
}

async fn answer(channel: &Channel, request: Delivery) -> Result<()> {
    let address = request.properties.reply_to().clone().zip(request.properties.correlation_id().clone());
    let (reply_to, id) = address.context("a request has no address")?;
    let (body, properties) = (decode(&request)?.to_json(), persistent_json().with_correlation_id(id));
    channel.basic_publish("".into(), reply_to, Default::default(), &body, properties).await?;
    request.ack(Default::default()).await?;
    Ok(())
}
