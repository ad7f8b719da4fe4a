//! The private servers, and the queues of a run.

use std::{cell::OnceCell, time::Duration};

use anyhow::{Result, ensure};
use bench_job::{Job, Order, QUEUE, REPLIES, Way, now_micros, queue_name};
use futures_util::{StreamExt, TryStreamExt, stream};
use testbed::{
    Authority, Broker, Client, Database, Postgres, QueueType,
    lapin::{BasicProperties, Channel, ExchangeKind, PublisherConfirm, types::AMQPValue},
    table,
};
use tokio::time::interval;

use crate::load::Load;

/// A fanout exchange to [`QUEUE`], so that a message's routing key can be its ordering key, as shove needs.
const KEYED: &str = "bench-keyed";

/// How many bytes may await their confirmation while a queue is filled.
const UNCONFIRMED_BYTES: usize = 16 << 20;
const UNCONFIRMED_MESSAGES: usize = 2000;

pub(crate) struct Servers {
    pub(crate) client: Client,
    pub(crate) broker: Broker,
    pub(crate) authority: Authority,
    postgres: OnceCell<Postgres>,
}

impl Servers {
    pub(crate) async fn start() -> Result<Self> {
        let authority = Authority::generate()?;
        let broker = Broker::options().tls(&authority).start()?;
        let client = Client::connect_to(&broker.url()).await;
        client.declare_exchange(KEYED, ExchangeKind::Fanout).await;
        Ok(Self { client, broker, authority, postgres: OnceCell::new() })
    }

    /// A database that holds only the empty table `orders`.
    pub(crate) fn new_database(&self) -> Result<Database> {
        let postgres = match self.postgres.get() {
            Some(running) => running,
            None => Postgres::start().map(|started| self.postgres.get_or_init(|| started))?,
        };
        let database = Database::fresh_on(&postgres.url());
        database.query("CREATE TABLE orders (id bigint NOT NULL, text text NOT NULL)");
        Ok(database)
    }

    pub(crate) async fn declare_queues(&self, job: &Job, queue_type: QueueType) {
        for queue in queues_of(job) {
            self.client.declare(&queue, queue_type).await;
        }
        self.client.bind(QUEUE, KEYED, "").await;
    }

    pub(crate) async fn delete_queues(&self, job: &Job) {
        for queue in queues_of(job) {
            self.client.delete(&queue).await;
        }
    }

    /// Publishes the load, in turn to each listener's queue, and waits for the confirmations.
    pub(crate) async fn fill(&self, job: &Job, load: &Load) -> Result<()> {
        let channel = self.client.channel().await;
        channel.confirm_select(Default::default()).await?;
        let confirmed = |order| {
            let sending = send(&channel, job, order);
            async {
                ensure!(sending.await?.await?.is_ack(), "the broker refused a message");
                Ok(())
            }
        };
        let at_once = (UNCONFIRMED_BYTES / load.size).min(UNCONFIRMED_MESSAGES);
        stream::iter(load.orders()).map(confirmed).buffered(at_once).try_collect::<()>().await?;
        Ok(channel.close(200, "done".into()).await?)
    }

    /// Publishes the load one message at a time, each stamped with its moment.
    pub(crate) async fn trickle(&self, job: &Job, load: &Load, every: Duration) -> Result<()> {
        let channel = self.client.channel().await;
        let mut ticks = interval(every);
        for order in load.orders() {
            ticks.tick().await;
            send(&channel, job, Order { sent: now_micros(), ..order }).await?;
        }
        Ok(channel.close(200, "done".into()).await?)
    }
}

pub(crate) fn dead_letter_queue(queue: &str) -> String {
    format!("{queue}.dlq")
}

fn queues_of(job: &Job) -> impl Iterator<Item = String> {
    let of_listeners = (0..job.listeners).map(queue_name).flat_map(|queue| [dead_letter_queue(&queue), queue]);
    of_listeners.chain((job.way == Way::Replies).then(|| REPLIES.into()))
}

async fn send(channel: &Channel, job: &Job, order: Order) -> Result<PublisherConfirm> {
    let plain = BasicProperties::default().with_delivery_mode(2).with_content_type("application/json".into());
    let queue = queue_name((order.id % u32::from(job.listeners)) as u16);
    let (exchange, routing_key, properties) = match job.way {
        Way::Keyed => {
            // ruststream reads the key from this header.
            let header = ("amqp-partition-key", AMQPValue::LongString(order.key.to_string().into()));
            (KEYED, order.key.to_string(), plain.with_headers(table([header])))
        }
        Way::Dispatch => ("", queue, plain.with_type(["even", "odd"][order.id as usize % 2].into())),
        Way::Inbox | Way::InboxBatch => ("", queue, plain.with_message_id(order.id.to_string().into())),
        _ => ("", queue, plain),
    };
    let body = order.to_json();
    Ok(channel.basic_publish(exchange.into(), routing_key.into(), Default::default(), &body, properties).await?)
}
