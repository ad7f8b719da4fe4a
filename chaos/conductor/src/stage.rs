//! One run's servers and processes, from their start to the report.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt};
use testbed::{
    Broker, BrokerVersion, Client, Cluster, Database, Postgres,
    lapin::options::{BasicConsumeOptions, BasicGetOptions},
};
use tokio::time::{sleep, timeout};

use crate::{
    audit::{Evidence, audit},
    consumers::Consumer,
    journal::{Entry, Journal},
    numbering::{Queue, number_in},
    publisher::Publisher,
    resources::{self, Sample},
};

/// How soon after the broker consumption must be back.
const RECOVERY: Duration = Duration::from_secs(5);

/// When to give up on a cluster or a consumer that does not come back.
const PATIENCE: Duration = Duration::from_secs(90);

/// Longer than the consumers' `scale-down-delay`, and the second between their counts of tasks.
const REST: Duration = Duration::from_secs(4);

const PAUSE: Duration = Duration::from_millis(100);

/// The fields are dropped in this order, so clients go before their servers.
pub(crate) struct Stage {
    pub(crate) publisher: Publisher,
    pub(crate) consumers: Vec<Consumer>,
    pub(crate) journal: Journal,
    pub(crate) cluster: Cluster,
    database: Database,
    _postgres: Postgres,
    began: Instant,
    samples: Vec<Sample>,
    slowest_recovery: Duration,
}

impl Stage {
    /// Returns once messages flow. They are published at a rate that makes them last for `time`.
    pub(crate) async fn start(version: Option<BrokerVersion>, messages: usize, time: Duration) -> Result<Self> {
        let (postgres, cluster) = (Postgres::start()?, Broker::options().version(version).start_cluster()?);
        let (database, journal, urls) = (Database::fresh_on(&postgres.url()), Journal::new()?, cluster.urls());
        database.query("CREATE TABLE effects (number bigint NOT NULL)");
        let start = |name| Consumer::start(name, journal.path(), &urls, &database.url());
        let consumers = (0..3).map(start).collect::<Result<Vec<_>>>()?;
        for consumer in &consumers {
            consumer.service.wait_for_line("started").await;
        }
        sleep(REST).await;
        let samples = vec![Sample::of(&consumers[0].service, Duration::ZERO)?];
        let mut stage = Self {
            publisher: Publisher::start(urls, messages, time),
            consumers,
            journal,
            cluster,
            database,
            _postgres: postgres,
            began: Instant::now(),
            samples,
            slowest_recovery: Duration::ZERO,
        };
        stage.recovery().await?;
        Ok(stage)
    }

    pub(crate) fn leader_of(&self, queue: Queue) -> Result<usize> {
        let listing = self.cluster.nodes[0].ctl(&["list_queues", "name", "leader"])?;
        let leader = listing.lines().find_map(|line| line.strip_prefix(queue.name())?.strip_prefix('\t'));
        let position = self.cluster.nodes.iter().position(|node| Some(&*node.name()) == leader);
        position.with_context(|| format!("{} has no leader:\n{listing}", queue.name()))
    }

    /// Waits until every queue and every process is at work, and returns how much later than the broker the last was.
    pub(crate) async fn recovery(&mut self) -> Result<Duration> {
        let start = Instant::now();
        // One process at a time has the keyed queue.
        let each_process = [Queue::Plain, Queue::Inbox].into_iter().flat_map(|it| (0..3).map(move |n| (it, Some(n))));
        let mut slowest = Duration::ZERO;
        for (queue, process) in each_process.chain([(Queue::Keyed, None)]) {
            let wanted = |it: &Entry| Queue::of(it.number) == queue && process.is_none_or(|n| n == it.process);
            slowest = slowest.max(loop {
                sleep(PAUSE).await;
                self.consumers.iter_mut().try_for_each(Consumer::ensure_running)?;
                match (self.publisher.first_confirm(queue, start), self.journal.read().first_after(start, wanted)) {
                    (Some(served), Some(handled)) => break handled.saturating_duration_since(served),
                    _ if start.elapsed() < PATIENCE => {}
                    (None, _) => bail!("the broker confirmed nothing for {} in {PATIENCE:?}", queue.name()),
                    _ => {
                        let silent =
                            self.consumers.iter().enumerate().filter(|(n, _)| process.is_none_or(|it| it == *n));
                        let logs: Vec<_> = silent.map(|(_, consumer)| consumer.service.recent_output()).collect();
                        bail!("{} was not consumed for {PATIENCE:?}\n{}", queue.name(), logs.join("\n"))
                    }
                }
            });
        }
        self.slowest_recovery = self.slowest_recovery.max(slowest);
        self.samples.push(Sample::of(&self.consumers[0].service, self.began.elapsed())?);
        Ok(slowest)
    }

    /// Takes messages that no handler has seen, while the consumers are away.
    pub(crate) async fn steal(&mut self, count: usize) -> Result<Vec<usize>> {
        for consumer in &mut self.consumers {
            consumer.stop().await?;
        }
        let client = Client::connect_to(&self.cluster.nodes[0].url()).await;
        let (channel, mut stolen) = (client.channel().await, Vec::new());
        while stolen.len() < count {
            let message = channel.basic_get(Queue::Plain.name().into(), BasicGetOptions { no_ack: true }).await?;
            stolen.extend(message.and_then(|message| number_in(&message.delivery.data)));
        }
        for consumer in &mut self.consumers {
            consumer.replace().await;
        }
        self.recovery().await?;
        Ok(stolen)
    }

    /// Publishes the rest, lets the consumers finish, prints the report and returns what is wrong.
    pub(crate) async fn finish(mut self) -> Result<Vec<String>> {
        let (confirmed, in_doubt) = self.publisher.finish().await;
        let published = Instant::now();
        while self.journal.read().entries.last().is_some_and(|last| last.at.elapsed() < REST) {
            sleep(PAUSE).await;
        }
        self.samples.push(Sample::of(&self.consumers[0].service, self.began.elapsed())?);
        for consumer in &mut self.consumers {
            consumer.stop().await?;
        }
        let evidence = self.evidence(confirmed).await?;
        let (findings, mut problems) = (audit(&evidence), Vec::new());

        println!("  confirmed: {} (and {in_doubt} in doubt)", evidence.confirmed.len());
        println!("  dead letters: {}", evidence.dead_letters.len());
        println!("  handled again: {}", findings.handled_again);
        for (name, numbers) in findings.faults() {
            println!("  {name}: {}", numbers.len());
            let examples = &numbers[..numbers.len().min(20)];
            problems.extend((!numbers.is_empty()).then(|| format!("{} {name}, such as {examples:?}", numbers.len())));
        }
        for queue in Queue::ALL {
            println!(
                "  longest stall of {}: {:.1?}",
                queue.name(),
                self.journal.read().longest_stall(queue, published)
            );
        }
        println!("  slowest recovery after the broker's: {:.1?}", self.slowest_recovery);
        if self.slowest_recovery > RECOVERY {
            problems.push(format!("consumption came back {:.1?} after the broker", self.slowest_recovery));
        }
        problems.extend(resources::report(&self.samples));
        Ok(problems)
    }

    async fn evidence(&self, confirmed: Vec<usize>) -> Result<Evidence> {
        let journal = self.journal.read().entries.iter().map(|entry| entry.number).collect();
        let effects =
            self.database.query("SELECT number FROM effects").lines().map(str::parse).collect::<Result<_, _>>()?;
        let mut evidence = Evidence { confirmed, journal, effects, ..Evidence::default() };
        let client = Client::connect_to(&self.cluster.nodes[0].url()).await;
        for queue in self.cluster.nodes[0].ctl(&["list_queues", "--no-table-headers", "name"])?.lines() {
            let found = if queue.ends_with(".dlq") { &mut evidence.dead_letters } else { &mut evidence.still_queued };
            // A quorum queue with a single active consumer refuses `basic.get`.
            let (count, channel) = (client.ready(queue).await as usize, client.channel().await);
            let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
            let messages = channel.basic_consume(queue.into(), "".into(), options, Default::default()).await?;
            let messages: Vec<_> = timeout(PATIENCE, messages.take(count).try_collect()).await??;
            found.extend(messages.iter().filter_map(|message| number_in(&message.data)));
        }
        Ok(evidence)
    }
}
