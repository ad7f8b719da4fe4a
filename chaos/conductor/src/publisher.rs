//! Publishes numbered messages straight to the nodes, and remembers which were confirmed. A number is never sent
//! twice: one without a confirm stays in doubt, and a new one takes its place.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use testbed::lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, PublisherConfirm,
    options::BasicPublishOptions,
};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::numbering::{Queue, body};

const UNCONFIRMED: usize = 2000;
const PERIOD: Duration = Duration::from_millis(40);

/// Enough for every process to get messages of every queue. It goes on at this rate until it is told to finish.
const SLOWEST_RATE: f64 = 300.0;

/// Longer than any alarm.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Publisher {
    book: Arc<Mutex<Book>>,
    publishing: JoinSet<()>,
}

#[derive(Default)]
struct Book {
    wanted: usize,
    sent: usize,
    confirmed: Vec<Receipt>,
    rate: f64,
    is_finishing: bool,
}

struct Receipt {
    number: usize,
    sent_at: Instant,
    confirmed_at: Instant,
}

impl Publisher {
    pub(crate) fn start(urls: [String; 3], messages: usize, time: Duration) -> Self {
        let book = Arc::new(Mutex::new(Book { wanted: messages, ..Book::default() }));
        let mut publisher = Self { book: book.clone(), publishing: JoinSet::new() };
        publisher.spread_over(time);
        publisher.publishing.spawn(async move {
            for url in urls.iter().cycle() {
                if publish_through(url, &book).await.is_ok() {
                    break;
                }
                sleep(PERIOD).await;
            }
        });
        publisher
    }

    /// Sets the rate so that the remaining messages last this long.
    pub(crate) fn spread_over(&self, time: Duration) {
        let mut book = self.book.lock();
        let remaining = book.wanted.saturating_sub(book.confirmed.len());
        book.rate = (remaining as f64 / time.as_secs_f64()).max(SLOWEST_RATE);
    }

    /// When a queue first confirmed a message that was sent after `start`: the broker was serving it by then.
    pub(crate) fn first_confirm(&self, queue: Queue, start: Instant) -> Option<Instant> {
        let book = self.book.lock();
        let later = &book.confirmed[book.confirmed.partition_point(|receipt| receipt.sent_at < start)..];
        later.iter().find(|receipt| Queue::of(receipt.number) == queue).map(|receipt| receipt.confirmed_at)
    }

    /// Publishes the rest at full speed. Returns the confirmed numbers, and how many are in doubt.
    pub(crate) async fn finish(&mut self) -> (Vec<usize>, usize) {
        self.book.lock().is_finishing = true;
        self.publishing.join_next().await;
        let book = self.book.lock();
        (book.confirmed.iter().map(|receipt| receipt.number).collect(), book.sent - book.confirmed.len())
    }
}

async fn publish_through(url: &str, book: &Mutex<Book>) -> Result<()> {
    let connection = timeout(PATIENCE, Connection::connect(url, ConnectionProperties::default())).await??;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let (sender, mut unconfirmed) = mpsc::channel(UNCONFIRMED);
    let confirming = async {
        while let Some((number, sent_at, confirm)) = unconfirmed.recv().await {
            if let Confirmation::Ack(None) = timeout(PATIENCE, confirm).await?? {
                book.lock().confirmed.push(Receipt { number, sent_at, confirmed_at: Instant::now() });
            }
        }
        Ok(())
    };
    tokio::try_join!(send(&channel, book, sender), confirming).map(drop)
}

async fn send(
    channel: &Channel,
    book: &Mutex<Book>,
    unconfirmed: mpsc::Sender<(usize, Instant, PublisherConfirm)>,
) -> Result<()> {
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let mut ticks = tokio::time::interval(PERIOD);
    loop {
        ticks.tick().await;
        let numbers = {
            let mut book = book.lock();
            let in_flight = UNCONFIRMED - unconfirmed.capacity();
            let count = match (book.is_finishing, book.wanted.saturating_sub(book.confirmed.len())) {
                (true, 0) => return Ok(()),
                (true, remaining) => remaining.saturating_sub(in_flight).min(UNCONFIRMED),
                (false, _) => ((book.rate * PERIOD.as_secs_f64()).ceil() as usize).min(UNCONFIRMED),
            };
            book.sent += count;
            book.sent - count..book.sent
        };
        for number in numbers {
            let (queue, properties) = (Queue::of(number).name(), BasicProperties::default().with_delivery_mode(2));
            let (room, sent_at) = (unconfirmed.reserve().await?, Instant::now());
            let confirm =
                channel.basic_publish("".into(), queue.into(), options, body(number).as_bytes(), properties).await?;
            room.send((number, sent_at, confirm));
        }
    }
}
