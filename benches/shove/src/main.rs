//! The shove contender. Its prefetch is also its number of workers.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_job::{Job, Order, QUEUE, Way, handle, serve, stop_requested, tally};
use shove::{
    Broker, ConsumerOptions, MessageHandler, MessageMetadata, Outcome, RabbitMq, SequenceFailure, SequencedTopic,
    Topic, TopologyBuilder, define_sequenced_topic, define_topic, rabbitmq::RabbitMqConfig,
};

const PUBLISH_BATCH: usize = 1000;

define_topic!(
    Orders,
    Order,
    TopologyBuilder::new(QUEUE).hold_queue(Duration::from_secs(1)).hold_queue(Duration::from_secs(2)).build()
);

define_sequenced_topic!(
    KeyedOrders,
    Order,
    |order| order.key.to_string(),
    TopologyBuilder::new("bench").sequenced(SequenceFailure::Skip).routing_shards(1).allow_message_loss().build()
);

struct Handler;

impl<T: Topic<Message = Order>> MessageHandler<T> for Handler {
    type Context = ();

    async fn handle(&self, order: Order, _: MessageMetadata, (): &()) -> Outcome {
        handle(&order).await.map_or(Outcome::Retry, |()| Outcome::Ack)
    }
}

fn main() -> Result<()> {
    serve(async |job| {
        let broker = Broker::<RabbitMq>::new(RabbitMqConfig::new(&job.url)).await?;
        if job.retries {
            broker.topology().declare::<Orders>().await?;
        }
        let options = ConsumerOptions::<RabbitMq>::preset(job.prefetch.unwrap_or(job.max_workers));
        let mut supervisor = broker.consumer_supervisor();
        match job.way {
            Way::Publish => {
                publish(&broker, job).await?;
                stop_requested().await;
                return Ok(());
            }
            Way::Keyed => supervisor.register_fifo::<KeyedOrders, _>(Handler, options).await?,
            _ => supervisor.register::<Orders, _>(Handler, options)?,
        }
        let outcome = supervisor.run_until_timeout(stop_requested(), Duration::from_secs(5)).await;
        ensure!(outcome.is_clean(), "shove stopped with {outcome:?}");
        broker.close().await;
        Ok(())
    })
}

async fn publish(broker: &Broker<RabbitMq>, job: &Job) -> Result<()> {
    let publisher = broker.publisher().await?;
    tally().start();
    for first in (0..job.messages).step_by(PUBLISH_BATCH) {
        let ids = (first..job.messages).take(PUBLISH_BATCH);
        publisher.publish_batch::<Orders>(&ids.clone().map(|id| Order::new(id, job.size)).collect::<Vec<_>>()).await?;
        ids.for_each(|id| tally().succeed(id));
    }
    Ok(())
}
