//! What a seed stands for: a listener's shape and settings, its messages, and what befalls it when.

use std::{fmt, ops::Range, time::Duration};

use fastrand::Rng;

pub(super) const ID: &str = "work";
pub(super) const HANDLER_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    None,
    Strict,
    Keyed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Auto,
    Manual,
    /// `acknowledge-mode: none`.
    AckFirst,
    Batches,
}

#[derive(Debug)]
pub(super) struct Shape {
    pub order: Order,
    pub style: Style,
    pub queues: usize,
    pub instances: usize,
    pub is_quorum: bool,
    pub rejects: bool,
    pub has_breaker: bool,
}

/// What a retune may change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    pub fewest: u16,
    pub most: u16,
    pub prefetch: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Nature {
    Good,
    /// Fails in one way or another until it has failed so often.
    Flaky(u32),
    Permanent,
    Torn,
}

#[derive(Debug)]
pub(super) struct Letter {
    pub queue: usize,
    pub key: u32,
    pub nature: Nature,
}

#[derive(Debug)]
pub(super) enum Happening {
    Publish(Range<usize>),
    Cut,
    BrokerDown(Duration),
    Alarm(Duration),
    /// Every call fails.
    Outage(Duration),
}

/// What befalls one instance.
#[derive(Debug)]
pub(super) enum Intervention {
    Retune(Tuning),
    Pause(Duration),
    Restart(Duration),
    Crash(Duration),
}

/// Steps, each after a wait.
pub(super) type Script<Step> = Vec<(Duration, Step)>;

pub(super) struct Scenario {
    pub seed: u64,
    pub shape: Shape,
    pub tuning: Tuning,
    pub batch_size: u16,
    pub max_attempts: u32,
    pub shared_limit: Option<u16>,
    pub shutdown_timeout: Duration,
    /// No connection is lost and no stop is cut short, so nothing may be handled twice.
    pub is_calm: bool,
    /// The usual length of a call, in milliseconds.
    pub call_time: u64,
    /// The most that an answer of the broker is late, in milliseconds.
    pub latency: u64,
    pub letters: Vec<Letter>,
    pub happenings: Vec<Script<Happening>>,
    pub interventions: Vec<Script<Intervention>>,
    other_settings: Vec<String>,
}

impl Scenario {
    pub(super) fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (shape, is_calm) = (Shape::draw(rng), rng.u8(..3) == 0);
        let letters = letters(rng, &shape);
        let mut happenings = vec![publishing(rng, letters.len()), troubles(rng, is_calm), troubles(rng, is_calm)];
        // Enough returns to make suspects, and to reach a quorum queue's delivery limit.
        let storm = if is_calm { 0 } else { pick(rng, [0, 0, 8, 30]) };
        happenings.push((0..storm).map(|_| (Duration::from_millis(rng.u64(50..1500)), Happening::Cut)).collect());
        let tuning = Tuning::draw(rng);
        let fixed_window = (shape.order != Order::None).then_some(tuning);
        let interventions = (0..shape.instances).map(|_| interventions(rng, is_calm, fixed_window)).collect();
        let mut other_settings = vec![
            format!("retry.initial-interval: {}", pick(rng, ["10ms", "200ms", "1s", "6s"])),
            format!("retry.max-interval: {}", pick(rng, ["10s", "30s"])),
            format!("scale-down-delay: {}", pick(rng, ["200ms", "10s"])),
            format!("force-stop: {}", rng.u8(..4) == 0),
        ];
        other_settings.extend((rng.u8(..6) == 0).then(|| format!("rate-limit: {}/s", pick(rng, [10, 200]))));
        if shape.order == Order::None {
            other_settings.extend((rng.u8(..6) == 0).then(|| "max-buffered-bytes: 20B".to_owned()));
            other_settings.extend((rng.u8(..6) == 0).then(|| "consumer-timeout: 20s".to_owned()));
        }
        Self {
            seed,
            tuning,
            batch_size: if shape.style == Style::Batches { pick(rng, [2, 5, 30]) } else { 1 },
            max_attempts: rng.u32(1..=4),
            shared_limit: (rng.u8(..6) == 0).then(|| rng.u16(1..4)),
            shutdown_timeout: Duration::from_millis(if is_calm { 600_000 } else { pick(rng, [300, 5000, 20_000]) }),
            call_time: pick(rng, [0, 2, 20, 200]),
            latency: pick(rng, [0, 3, 40]),
            shape,
            is_calm,
            letters,
            happenings,
            interventions,
            other_settings,
        }
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = String> + use<> {
        (0..self.shape.queues).map(queue_name)
    }

    /// Whether the later of two messages must wait for the earlier.
    pub(super) fn are_ordered(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.letters[a], &self.letters[b]);
        match self.shape.order {
            Order::None => false,
            Order::Strict => a.queue == b.queue,
            Order::Keyed => (a.queue, a.key) == (b.queue, b.key),
        }
    }

    pub(super) fn settings(&self) -> String {
        let Shape { order, style, rejects, has_breaker, is_quorum, instances, .. } = self.shape;
        let mut simple = self.other_settings.clone();
        simple.extend(self.tuning.settings().map(|(key, value)| format!("{key}: {value}")));
        simple.extend([
            match order {
                Order::None => "ordering: none".to_owned(),
                Order::Strict => "ordering: strict".to_owned(),
                Order::Keyed => "order-by: header:key".to_owned(),
            },
            format!("retry.max-attempts: {}", self.max_attempts),
            format!("batch-size: {}", self.batch_size),
            format!("handler-timeout: {}", HANDLER_TIMEOUT.as_millis()),
            format!("shutdown-timeout: {}", self.shutdown_timeout.as_millis()),
            format!("circuit-breaker.enabled: {has_breaker}"),
            format!("dead-letter.mode: {}", if rejects { "reject" } else { "republish" }),
        ]);
        simple.extend((style == Style::AckFirst).then(|| "acknowledge-mode: none".to_owned()));
        simple.extend(self.shared_limit.map(|_| "limit: pool".to_owned()));
        let queues = self.queues().map(|name| {
            let (kind, single) = (if is_quorum { "quorum" } else { "classic" }, order != Order::None && instances > 1);
            let queue = format!("name: {name}, type: {kind}, single-active-consumer: {single}");
            let exchange = format!("arguments: {{x-dead-letter-exchange: '', x-dead-letter-routing-key: {name}.dlq}}");
            if rejects { format!("{{{queue}, {exchange}}}, {{name: {name}.dlq}}") } else { format!("{{{queue}}}") }
        });
        format!(
            "rabbitmq:\n  limits.pool.max-concurrency: {}\n  topology.queues: [{}]\n  listener.simple:\n    {}",
            self.shared_limit.unwrap_or(1),
            queues.collect::<Vec<_>>().join(", "),
            simple.join("\n    ")
        )
    }
}

pub(super) fn queue_name(index: usize) -> String {
    format!("q{index}")
}

impl Shape {
    fn draw(rng: &mut Rng) -> Self {
        let style = pick(rng, [Style::Auto, Style::Auto, Style::Auto, Style::Manual, Style::Batches, Style::AckFirst]);
        let acks_first = style == Style::AckFirst;
        Self {
            // Once a message is acked, nothing holds its successors back on the broker.
            order: if acks_first { Order::None } else { pick(rng, [Order::None, Order::Strict, Order::Keyed]) },
            style,
            queues: pick(rng, [1, 1, 2, 3]),
            instances: pick(rng, [1, 1, 2]),
            is_quorum: rng.u8(..3) > 0,
            rejects: !acks_first && rng.u8(..6) == 0,
            has_breaker: rng.u8(..4) == 0,
        }
    }
}

impl Tuning {
    fn draw(rng: &mut Rng) -> Self {
        let fewest = pick(rng, [1, 1, 2, 4]);
        let prefetch = pick(rng, [None, None, Some(1), Some(3), Some(20)]);
        Self { fewest, most: fewest + pick(rng, [0, 0, 3, 8, 40]), prefetch }
    }

    pub(super) fn settings(self) -> [(&'static str, String); 3] {
        let prefetch = self.prefetch.map_or("auto".to_owned(), |prefetch| prefetch.to_string());
        [("concurrency", self.fewest.to_string()), ("max-concurrency", self.most.to_string()), ("prefetch", prefetch)]
    }
}

fn letters(rng: &mut Rng, shape: &Shape) -> Vec<Letter> {
    let (keys, troubled) = (pick(rng, [2, 7, 50]), pick(rng, [0, 3, 10, 40]));
    let letter = |rng: &mut Rng| {
        // To a breaker, a queue of nothing but messages that always fail is an outage without end.
        let always = if shape.has_breaker { 12 } else { u32::MAX };
        let natures = [1, 1, 2, always].map(Nature::Flaky).into_iter().chain([Nature::Permanent, Nature::Torn]);
        let nature = if rng.u8(..100) < troubled { pick(rng, natures) } else { Nature::Good };
        let queue = rng.usize(..shape.queues);
        Letter { queue, key: rng.u32(..keys) * 10 + queue as u32, nature }
    };
    (0..pick(rng, [20, 100, 300])).map(|_| letter(rng)).collect()
}

fn publishing(rng: &mut Rng, letters: usize) -> Script<Happening> {
    let burst = letters.div_ceil(pick(rng, [1, 3, 20]));
    let bursts = (0..letters).step_by(burst).map(|first| Happening::Publish(first..letters.min(first + burst)));
    bursts.map(|burst| (some_time(rng) / 4, burst)).collect()
}

fn troubles(rng: &mut Rng, is_calm: bool) -> Script<Happening> {
    let trouble = |rng: &mut Rng| match rng.u8(..if is_calm { 2 } else { 6 }) {
        0 => Happening::Alarm(some_time(rng)),
        1 => Happening::Outage(some_time(rng)),
        2 => Happening::BrokerDown(some_time(rng)),
        _ => Happening::Cut,
    };
    (0..pick(rng, [0, 1, 3, 12])).map(|_| (some_time(rng), trouble(rng))).collect()
}

fn interventions(rng: &mut Rng, is_calm: bool, fixed_window: Option<Tuning>) -> Script<Intervention> {
    let intervention = |rng: &mut Rng| match rng.u8(..if is_calm { 3 } else { 4 }) {
        0 => Intervention::Retune(match fixed_window {
            Some(tuning) => Tuning { fewest: rng.u16(1..=tuning.most), ..tuning },
            None => Tuning::draw(rng),
        }),
        1 => Intervention::Pause(some_time(rng)),
        2 => Intervention::Restart(some_time(rng)),
        _ => Intervention::Crash(some_time(rng)),
    };
    (0..pick(rng, [0, 2, 4, 8])).map(|_| (some_time(rng), intervention(rng))).collect()
}

/// From no time at all to a long while, so that steps fall inside each other's shortest moments too.
fn some_time(rng: &mut Rng) -> Duration {
    let most = pick(rng, [0, 10, 100, 100, 1000, 1000, 5000, 40_000]);
    Duration::from_millis(rng.u64(..=most))
}

pub(super) fn pick<T>(rng: &mut Rng, choices: impl IntoIterator<Item = T>) -> T {
    rng.choice(choices.into_iter().collect::<Vec<_>>()).unwrap()
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "order {:?}, {:?}, {} queues, {} instances", self.order, self.style, self.queues, self.instances)?;
        let traits = [(self.is_quorum, "quorum"), (self.rejects, "rejects"), (self.has_breaker, "breaker")];
        traits.iter().filter(|(has, _)| *has).try_for_each(|(_, name)| write!(f, ", {name}"))
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}: {}\n{}", self.seed, self.shape, self.settings())
    }
}
