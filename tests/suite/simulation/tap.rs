//! Stands between one instance and the broker: it delays answers as a network does, and tells the record what passes.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use listener_core::{
    broker::{
        Binding, Broker, BrokerError, BrokerErrorKind, Channel, Confirm, ConsumerSpec, Deliveries, Exchange, Purpose,
        Queue, QueueFacts, Settlement,
    },
    message::Outgoing,
};

use super::record::Record;

pub(super) struct Tap {
    pub broker: Arc<dyn Broker>,
    pub record: Record,
    pub instance: usize,
}

struct TappedChannel {
    channel: Arc<dyn Channel>,
    record: Record,
    number: usize,
}

async fn travel(record: &Record) {
    let millis = fastrand::u64(..=record.scenario.latency);
    if millis > 0 {
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
}

#[async_trait]
impl Broker for Tap {
    async fn channel(&self, purpose: Purpose) -> Result<Arc<dyn Channel>, BrokerError> {
        travel(&self.record).await;
        let channel = self.broker.channel(purpose).await?;
        if self.record.has_crashed(self.instance) {
            return Err(BrokerError::new(BrokerErrorKind::Unreachable, "this instance has crashed"));
        }
        let number = self.record.channel_opened(self.instance, &channel);
        Ok(Arc::new(TappedChannel { channel, record: self.record.clone(), number }))
    }

    async fn close(&self) {
        self.broker.close().await;
    }
}

impl TappedChannel {
    async fn round_trip<T>(&self, request: impl Future<Output = T>) -> T {
        travel(&self.record).await;
        let answer = request.await;
        travel(&self.record).await;
        answer
    }
}

#[async_trait]
impl Channel for TappedChannel {
    async fn declare_exchange(&self, exchange: &Exchange) -> Result<(), BrokerError> {
        self.round_trip(self.channel.declare_exchange(exchange)).await
    }

    async fn inspect_exchange(&self, name: &str) -> Result<(), BrokerError> {
        self.round_trip(self.channel.inspect_exchange(name)).await
    }

    async fn declare_queue(&self, queue: &Queue) -> Result<(), BrokerError> {
        self.round_trip(self.channel.declare_queue(queue)).await
    }

    async fn inspect_queue(&self, name: &str) -> Result<QueueFacts, BrokerError> {
        self.round_trip(self.channel.inspect_queue(name)).await
    }

    async fn delete_queue(&self, name: &str) -> Result<(), BrokerError> {
        self.round_trip(self.channel.delete_queue(name)).await
    }

    async fn bind(&self, binding: &Binding) -> Result<(), BrokerError> {
        self.round_trip(self.channel.bind(binding)).await
    }

    async fn consume(&self, consumer: &ConsumerSpec) -> Result<Deliveries, BrokerError> {
        let (record, number) = (self.record.clone(), self.number);
        record.note(format!("channel {number} consumes {} with prefetch {}", consumer.queue, consumer.prefetch));
        let deliveries = self.round_trip(self.channel.consume(consumer)).await?;
        // Each consumer is late by itself, so the channel's tags arrive out of order.
        let late = deliveries.then(move |delivery| {
            let record = record.clone();
            async move {
                if fastrand::u8(..8) == 0 {
                    travel(&record).await;
                }
                delivery.inspect(|delivery| record.delivered(number, delivery))
            }
        });
        Ok(late.fuse().boxed())
    }

    async fn cancel(&self, consumer_tag: &str) -> Result<(), BrokerError> {
        self.record.note(format!("channel {} cancels a consumer", self.number));
        self.round_trip(self.channel.cancel(consumer_tag)).await
    }

    fn settle(&self, settlement: Settlement) {
        if self.channel.is_open() {
            self.record.settled(self.number, settlement);
        }
        self.channel.settle(settlement);
    }

    fn publish(&self, message: Outgoing) -> Confirm {
        let (record, number) = (self.record.clone(), self.number);
        let confirm = self.channel.publish(message.clone());
        async move {
            let result = confirm.await;
            travel(&record).await;
            result.inspect(|()| record.confirmed(number, &message))
        }
        .boxed()
    }

    fn is_open(&self) -> bool {
        self.channel.is_open()
    }

    fn blocked(&self) -> Option<String> {
        self.channel.blocked()
    }

    async fn close(&self) {
        self.record.channel_closes(self.number);
        self.round_trip(self.channel.close()).await;
    }
}
