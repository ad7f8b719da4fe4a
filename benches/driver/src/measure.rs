//! One run of one entry, from empty queues to the check that every message was handled.

use std::{
    fs,
    thread::available_parallelism,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bench_job::{Job, QUEUE, REPLIES, Report, Way, queue_name};
use testbed::{Database, Link, Port};
use tokio::time::sleep;

use crate::{
    comparison::{Entry, Route},
    contender::{Contender, Program},
    load::{Arrival, Load},
    results::Sample,
    servers::{Servers, dead_letter_queue},
};

const POLL: Duration = Duration::from_millis(50);

/// Some peers close their channel before their last acks have taken effect.
const LAST_ACKS: Duration = Duration::from_millis(100);

/// For start-up work to end before an idle contender is measured.
const SETTLING: Duration = Duration::from_secs(1);

/// What a new JVM handles before any of its runs counts.
const WARM_UP_MESSAGES: u32 = 200_000;

pub(crate) struct Bench {
    /// The JVM lives from run to run, with the ways that it has been warmed for.
    warm_spring: Option<(Contender, Vec<Way>)>,
    servers: Servers,
}

impl Bench {
    pub(crate) async fn start() -> Result<Self> {
        eprintln!("Starting RabbitMQ");
        Ok(Self { warm_spring: None, servers: Servers::start().await? })
    }

    pub(crate) fn describe_machine(&self) -> Result<String> {
        let processors = fs::read_to_string("/proc/cpuinfo").context("the benchmark needs Linux")?;
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
        Ok(format!(
            "{} cores ({model}), shared with RabbitMQ {}",
            available_parallelism()?,
            self.servers.broker.version()
        ))
    }

    pub(crate) async fn measure(&mut self, entry: &Entry) -> Result<Sample> {
        let new = |_| Contender::spawn(entry.program);
        if entry.program != Program::Spring || entry.needs_new_process {
            return self.run(entry, &mut entry.instances.iter().map(new).collect::<Result<Vec<_>>>()?).await;
        }
        let (spring, mut ways) = match self.warm_spring.take() {
            Some(warm) => warm,
            None => (Contender::spawn(Program::Spring)?, Vec::new()),
        };
        let mut contenders = vec![spring];
        if !ways.contains(&entry.job.way) {
            let drain = Entry::new(Load::backlog(WARM_UP_MESSAGES)).by(Program::Spring);
            let more = entry.with(|entry| entry.load.messages *= 3);
            self.run(if entry.job.way == Way::Json { &drain } else { &more }, &mut contenders).await?;
            ways.push(entry.job.way);
        }
        contenders.extend(entry.instances[1..].iter().map(new).collect::<Result<Vec<_>>>()?);
        let sample = self.run(entry, &mut contenders).await?;
        self.warm_spring = Some((contenders.swap_remove(0), ways));
        Ok(sample)
    }

    async fn run(&self, entry: &Entry, contenders: &mut [Contender]) -> Result<Sample> {
        let Servers { broker, authority, .. } = &self.servers;
        let Load { messages, size, keys, failing, .. } = entry.load;
        let mut job = Job { url: broker.url(), messages, size, keys, retries: failing > 0, ..entry.job.clone() };
        let _link = match entry.route {
            Route::Direct => None,
            Route::Tls => {
                (job.url, job.authority) = (broker.tls_url(), Some(authority.certificate().into()));
                None
            }
            Route::RoundTrip(round_trip) => {
                let link = Link::to(&job.url);
                link.delay(round_trip / 2);
                job.url = link.url();
                Some(link)
            }
        };
        let admin_port = entry.serves_metrics.then(Port::reserve).transpose()?;
        job.admin_address = admin_port.as_ref().map(|port| format!("127.0.0.1:{port}"));
        let database =
            matches!(job.way, Way::Inbox | Way::InboxBatch).then(|| self.servers.new_database()).transpose()?;
        job.database_url = database.as_ref().map(Database::url);

        self.servers.declare_queues(&job, entry.load.queue_type).await;
        let sample = self.run_job(entry, &job, contenders).await;
        self.servers.delete_queues(&job).await;
        let sample = sample?;
        if let Some(database) = database {
            let rows = database.query("SELECT count(*), count(DISTINCT id) FROM orders");
            ensure!(rows == format!("{messages}|{messages}"), "{messages} messages left rows and ids of {rows}");
        }
        Ok(sample)
    }

    async fn run_job(&self, entry: &Entry, job: &Job, contenders: &mut [Contender]) -> Result<Sample> {
        if entry.load.arrival == Arrival::Backlog {
            self.servers.fill(job, &entry.load).await?;
        }
        for (contender, &slowdown) in contenders.iter_mut().zip(&entry.instances) {
            contender.prepare(&Job { slowdown, ..job.clone() }).await?;
        }
        for contender in &mut *contenders {
            contender.start().await?;
        }
        let deadline = Instant::now() + entry.patience;
        let mut sample = match entry.load.arrival {
            Arrival::Silence(length) => {
                self.until_consumed(job, deadline).await?;
                watch_idle(&mut contenders[0], length).await?
            }
            Arrival::Every(interval) => {
                self.until_consumed(job, deadline).await?;
                self.servers.trickle(job, &entry.load, interval).await?;
                until_handled(job, contenders, deadline).await?
            }
            Arrival::Backlog | Arrival::FromContender => until_handled(job, contenders, deadline).await?,
        };
        sleep(LAST_ACKS).await;
        for contender in contenders {
            sample.memory = sample.memory.max(rounded(contender.peak_megabytes()?));
            contender.stop().await?;
        }
        match sample.given_up_at {
            Some(percent) => ensure!(
                !matches!(entry.program, Program::Ours | Program::Lapin),
                "it handled only {percent}% of the messages in {:?}",
                entry.patience
            ),
            None => self.check_queues(job).await?,
        }
        Ok(sample)
    }

    async fn until_consumed(&self, job: &Job, deadline: Instant) -> Result<()> {
        for queue in (0..job.listeners).map(queue_name) {
            while self.servers.client.consumers(&queue).await == 0 {
                ensure!(Instant::now() < deadline, "nobody consumes {queue}");
                sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// The contender has closed, so whatever it did not acknowledge is back in its queue.
    async fn check_queues(&self, job: &Job) -> Result<()> {
        let all_if = |way| if job.way == way { job.messages } else { 0 };
        let work = (0..job.listeners).map(|listener| (queue_name(listener), all_if(Way::Publish)));
        let replies = (job.way == Way::Replies).then(|| (REPLIES.into(), job.messages));
        for (queue, expected) in work.chain(replies).chain([(dead_letter_queue(QUEUE), all_if(Way::DeadLetter))]) {
            let found = self.servers.client.ready(&queue).await;
            ensure!(found == expected, "{queue} holds {found} messages instead of {expected}");
        }
        Ok(())
    }
}

async fn watch_idle(contender: &mut Contender, length: Duration) -> Result<Sample> {
    sleep(SETTLING).await;
    let before = contender.report().await?.cpu;
    sleep(length).await;
    let used = contender.report().await?.cpu - before;
    Ok(Sample { core: rounded(100.0 * used as f64 / length.as_micros() as f64), ..Sample::default() })
}

async fn until_handled(job: &Job, contenders: &mut [Contender], deadline: Instant) -> Result<Sample> {
    loop {
        sleep(POLL).await;
        let mut reports = Vec::new();
        for contender in &mut *contenders {
            reports.push(contender.report().await?);
        }
        if reports.iter().map(|report| report.handled).sum::<u32>() >= job.messages || Instant::now() > deadline {
            return summarize(job, &reports);
        }
    }
}

fn summarize(job: &Job, reports: &[Report]) -> Result<Sample> {
    let working = || reports.iter().filter(|report| report.handled > 0);
    let sum = |of: fn(&Report) -> f64| working().map(of).sum::<f64>();
    let handled = sum(|report| report.handled.into());
    let repeated = sum(|report| report.repeated.into()) + (handled - f64::from(job.messages)).max(0.0);
    let out_of_order = sum(|report| report.out_of_order.into());
    ensure!(repeated == 0.0, "{repeated} messages were handled twice");
    ensure!(out_of_order == 0.0, "{out_of_order} messages were handled out of order");

    let first_start = working().map(|report| report.first_start).min().context("no message was handled")?;
    let seconds = (working().map(|report| report.last_end).fold(first_start + 1, u64::max) - first_start) as f64 / 1e6;
    let share = handled / f64::from(job.messages);
    Ok(Sample {
        rate: rounded(handled / seconds),
        seconds: rounded(seconds),
        cpu: rounded(sum(|report| (report.cpu - report.cpu_at_first_start) as f64) / handled),
        workers: rounded(sum(|report| report.workers)),
        latency: sum(|report| report.latency_p99 as f64) / 1000.0,
        window: sum(|report| report.window.into()),
        given_up_at: (share < 1.0).then_some((share * 100.0) as u32),
        ..Sample::default()
    })
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
