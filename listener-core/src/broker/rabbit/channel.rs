//! A channel: requests go through lapin, and messages straight to the transport.

use std::{future::ready, sync::Arc, time::Duration};

use async_trait::async_trait;
use lapin::{
    ExchangeKind,
    options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions},
    protocol::constants::REPLY_SUCCESS,
    types::{FieldTable, ShortString, parsing::parse_field_table},
};
use tokio::{runtime::Handle, time::timeout};

use super::{
    arrivals::Arrivals,
    conduit::{ChannelState, Conduit},
    connection::{Connection, Dialler},
    refusal,
    wire::encode,
};
use crate::{
    broker::{
        Binding, BrokerError, BrokerErrorKind, Channel, Confirm, ConsumerSpec, Deliveries, Exchange, Purpose, Queue,
        QueueFacts, Settlement,
    },
    message::{Headers, Outgoing},
};

pub(super) struct RabbitChannel {
    lapin: lapin::Channel,
    state: Arc<ChannelState>,
    conduit: Arc<Conduit>,
    runtime: Handle,
    purpose: Purpose,
    frame_max: usize,
    rpc_timeout: Duration,
}

impl RabbitChannel {
    pub(super) async fn open(
        connection: &Connection,
        purpose: Purpose,
        dialler: &Dialler,
    ) -> Result<Self, BrokerError> {
        let Connection { lapin, conduit, runtime, address, frame_max } = connection;
        let rpc_timeout = dialler.settings.rpc_timeout.unwrap_or(Duration::MAX);
        let opened = tokio::select! {
            biased;
            cause = conduit.ended.wait() => return Err(refusal::closed(cause)),
            opened = timeout(rpc_timeout, lapin.create_channel()) => opened,
        };
        let Ok(opened) = opened else {
            let error = timed_out("channel.open", rpc_timeout, conduit);
            // With long heartbeats, or none, this is the only sign that the connection is of no more use.
            if conduit.blocked.lock().is_none() {
                dialler.addresses.went_silent(address);
                conduit.end(refusal::closed(&error));
            }
            return Err(error);
        };
        let lapin = opened.map_err(|error| match (error.kind(), conduit.ended.get()) {
            (_, Some(cause)) => refusal::closed(cause),
            (lapin::ErrorKind::ChannelsLimitReached, _) => refusal::closed(format_args!(
                "all {} channels of the connection are in use. Raise requested-channel-max, or the broker's channel_max",
                lapin.configuration().channel_max()
            )),
            _ => refusal::closed(error),
        })?;
        let state = conduit.attach(lapin.id())?;
        let (conduit, runtime) = (conduit.clone(), runtime.clone());
        let channel = Self { lapin, state, conduit, runtime, purpose, frame_max: *frame_max, rpc_timeout };
        if purpose == Purpose::Publish {
            channel.request("confirm.select", channel.lapin.confirm_select(Default::default())).await?;
        }
        Ok(channel)
    }

    async fn request<T>(&self, method: &str, call: impl Future<Output = lapin::Result<T>>) -> Result<T, BrokerError> {
        if !self.is_open() {
            return Err(self.already_closed());
        }
        let answer = tokio::select! {
            biased;
            cause = self.state.ended.wait() => return Err(cause.clone()),
            answer = timeout(self.rpc_timeout, call) => answer,
        };
        let error = match answer {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => self.state.ended.get().cloned().unwrap_or_else(|| refusal::closed(error)),
            Err(_) => timed_out(method, self.rpc_timeout, &self.conduit),
        };
        self.abandon(&error);
        Err(error)
    }

    fn already_closed(&self) -> BrokerError {
        self.state.ended.get().map_or_else(|| refusal::closed("the channel is closing"), refusal::closed)
    }

    /// Asks the broker to close the channel, once, whether or not anybody waits for the answer.
    fn start_closing(&self) {
        if self.state.stop_sending() {
            let lapin = self.lapin.clone();
            self.runtime.spawn(async move { lapin.close(REPLY_SUCCESS, "OK".into()).await });
        }
    }

    fn abandon(&self, cause: &BrokerError) {
        self.start_closing();
        self.conduit.routes.lock().fail(&self.state, &refusal::closed(cause));
    }

    async fn exchange(
        &self,
        exchange: &str,
        kind: &str,
        options: ExchangeDeclareOptions,
        arguments: &Headers,
    ) -> Result<(), BrokerError> {
        let kind = ExchangeKind::Custom(encode::short("the exchange type", kind)?.to_owned());
        let declare =
            self.lapin.exchange_declare(short("the exchange", exchange)?, kind, options, self.table(arguments)?);
        self.request("exchange.declare", declare).await
    }

    async fn queue(
        &self,
        queue: &str,
        options: QueueDeclareOptions,
        arguments: &Headers,
    ) -> Result<QueueFacts, BrokerError> {
        let declare = self.lapin.queue_declare(short("the queue", queue)?, options, self.table(arguments)?);
        let queue = self.request("queue.declare", declare).await?;
        Ok(QueueFacts { ready: queue.message_count(), consumers: queue.consumer_count() })
    }

    fn table(&self, arguments: &Headers) -> Result<FieldTable, BrokerError> {
        /// Three short strings and a few numbers: the most that shares a frame with arguments.
        const OTHER_FIELDS: usize = 800;
        let invalid = |text| BrokerError::new(BrokerErrorKind::Invalid, text);
        let encoded = encode::arguments(arguments)?;
        if encoded.len() + OTHER_FIELDS > self.frame_max {
            let (size, limit) = (encoded.len(), self.frame_max);
            return Err(invalid(format!("the arguments take {size} bytes, too many for a frame_max of {limit}")));
        }
        let (_, table) = parse_field_table(encoded.as_slice())
            .map_err(|_| invalid("the name of an argument is not text".to_owned()))?;
        Ok(table)
    }

    fn send(&self, message: Outgoing) -> Result<Confirm, BrokerError> {
        if self.purpose != Purpose::Publish {
            return Err(BrokerError::new(BrokerErrorKind::Invalid, "a channel for consuming cannot publish"));
        }
        let id = self.state.id;
        let head = encode::head(id, &message, self.frame_max)?;
        // Held across the push, so that messages are numbered in the order in which they leave.
        let mut confirms = self.state.confirms.lock();
        self.conduit.to_broker.push(|out| {
            if !self.is_open() {
                return Err(self.already_closed());
            }
            out.extend_from_slice(&head);
            encode::body(out, id, &message.body, self.frame_max);
            Ok(())
        })?;
        let outcome = confirms.expect(message);
        Ok(Box::pin(async { outcome.await.unwrap_or_else(|_| Err(refusal::closed("the channel was closed"))) }))
    }
}

#[async_trait]
impl Channel for RabbitChannel {
    async fn declare_exchange(&self, exchange: &Exchange) -> Result<(), BrokerError> {
        let &Exchange { durable, auto_delete, internal, .. } = exchange;
        let options = ExchangeDeclareOptions { durable, auto_delete, internal, ..Default::default() };
        self.exchange(&exchange.name, &exchange.kind, options, &exchange.arguments).await
    }

    async fn inspect_exchange(&self, name: &str) -> Result<(), BrokerError> {
        // The default exchange always exists, and the broker refuses to be asked about it.
        if name.is_empty() && self.is_open() {
            return Ok(());
        }
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        self.exchange(name, "direct", options, &Headers::new()).await
    }

    async fn declare_queue(&self, queue: &Queue) -> Result<(), BrokerError> {
        let options =
            QueueDeclareOptions { durable: !queue.exclusive, exclusive: queue.exclusive, ..Default::default() };
        self.queue(&queue.name, options, &queue.arguments).await.map(drop)
    }

    async fn inspect_queue(&self, name: &str) -> Result<QueueFacts, BrokerError> {
        self.queue(name, QueueDeclareOptions { passive: true, ..Default::default() }, &Headers::new()).await
    }

    async fn delete_queue(&self, name: &str) -> Result<(), BrokerError> {
        let delete = self.lapin.queue_delete(short("the queue", name)?, Default::default());
        self.request("queue.delete", delete).await.map(drop)
    }

    async fn bind(&self, binding: &Binding) -> Result<(), BrokerError> {
        let bind = self.lapin.queue_bind(
            short("the queue", &binding.queue)?,
            short("the exchange", &binding.exchange)?,
            short("the binding key", &binding.key)?,
            Default::default(),
            self.table(&binding.arguments)?,
        );
        self.request("queue.bind", bind).await
    }

    async fn consume(&self, consumer: &ConsumerSpec) -> Result<Deliveries, BrokerError> {
        let &ConsumerSpec { prefetch, exclusive, priority, no_ack, .. } = consumer;
        if consumer.tag.is_empty() {
            return Err(BrokerError::new(BrokerErrorKind::Invalid, "a consumer needs a tag"));
        }
        let (queue, tag) = (short("the queue", &consumer.queue)?, short("the consumer tag", &consumer.tag)?);
        let arguments = self.table(&priority.map(|it| ("x-priority".to_owned(), it.into())).into_iter().collect())?;
        self.request("basic.qos", self.lapin.basic_qos(prefetch, Default::default())).await?;

        let (arrivals, deliveries) = Arrivals::new(&consumer.queue);
        self.conduit.routes.lock().subscribe(&self.state, &consumer.tag, arrivals);
        let mut unread = Unread(Some(self));
        let options = BasicConsumeOptions { exclusive, no_ack, ..Default::default() };
        let started = self.request("basic.consume", self.lapin.basic_consume(queue, tag, options, arguments)).await;
        unread.0 = None;
        // Without a delegate, lapin cancels a consumer when its handle is dropped.
        started?.set_delegate(|_| ready(()));
        Ok(deliveries)
    }

    async fn cancel(&self, consumer_tag: &str) -> Result<(), BrokerError> {
        let cancel = self.lapin.basic_cancel(short("the consumer tag", consumer_tag)?, Default::default());
        self.request("basic.cancel", cancel).await
    }

    fn settle(&self, settlement: Settlement) {
        self.conduit.to_broker.push(|out| {
            if self.is_open() {
                encode::settlement(out, self.state.id, settlement);
            }
        });
    }

    fn publish(&self, message: Outgoing) -> Confirm {
        self.send(message).unwrap_or_else(|error| Box::pin(ready(Err(error))))
    }

    fn is_open(&self) -> bool {
        self.state.is_open()
    }

    fn blocked(&self) -> Option<String> {
        self.conduit.blocked.lock().clone()
    }

    async fn close(&self) {
        self.start_closing();
        if timeout(self.rpc_timeout, self.state.ended.wait()).await.is_err() {
            self.abandon(&timed_out("channel.close", self.rpc_timeout, &self.conduit));
        }
    }
}

impl Drop for RabbitChannel {
    fn drop(&mut self) {
        self.start_closing();
    }
}

/// Closes the channel if a `consume` is dropped half-way: its consumer would hold deliveries that nobody reads.
struct Unread<'a>(Option<&'a RabbitChannel>);

impl Drop for Unread<'_> {
    fn drop(&mut self) {
        if let Some(channel) = self.0 {
            channel.abandon(&refusal::closed("a request to consume was abandoned"));
        }
    }
}

fn short(what: &str, text: &str) -> Result<ShortString, BrokerError> {
    encode::short(what, text).map(ShortString::truncated)
}

fn timed_out(method: &str, limit: Duration, conduit: &Conduit) -> BrokerError {
    let alarm = conduit.blocked.lock().as_ref().map(|reason| format!(": it blocks publishers ({reason})"));
    let text = format!("the broker did not answer {method} within {limit:?}{}", alarm.unwrap_or_default());
    BrokerError::new(BrokerErrorKind::TimedOut, text)
}
