//! The messages of a workload. They are the same in every run.

use std::time::Duration;

use bench_job::Order;
use fastrand::Rng;
use testbed::QueueType;

#[derive(Clone)]
pub(crate) struct Load {
    pub(crate) messages: u32,
    pub(crate) size: usize,
    pub(crate) queue_type: QueueType,
    pub(crate) arrival: Arrival,
    /// How long a call takes.
    pub(crate) millis: u32,
    /// The percentage of messages that take longer, and how long.
    pub(crate) slow: (u32, u32),
    /// The percentage of messages that fail twice.
    pub(crate) failing: u32,
    /// The n-th key is weighted 1/(n + 20).
    pub(crate) keys: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// The queues are filled first.
    Backlog,
    /// One at a time, at this interval, once the contender listens.
    Every(Duration),
    /// The contender sends them.
    FromContender,
    /// Nothing arrives for this long.
    Silence(Duration),
}

impl Load {
    /// Messages of 256 bytes for an empty handler, waiting in a classic queue.
    pub(crate) fn backlog(messages: u32) -> Self {
        let (queue_type, arrival) = (QueueType::Classic, Arrival::Backlog);
        Self { messages, size: 256, queue_type, arrival, millis: 0, slow: (0, 0), failing: 0, keys: 0 }
    }

    pub(crate) fn taking(messages: u32, millis: u32) -> Self {
        Self { millis, ..Self::backlog(messages) }
    }

    pub(crate) fn orders(&self) -> impl Iterator<Item = Order> {
        let mut random = Rng::with_seed(0);
        let (slow, failing) = (self.choose(self.slow.0, &mut random), self.choose(self.failing, &mut random));
        let add_weight = |sum: &mut f64, key: u32| {
            *sum += 1.0 / f64::from(key + 20);
            Some(*sum)
        };
        let weight_through: Vec<_> = (1..=self.keys).scan(0.0, add_weight).collect();
        (0..self.messages).map(move |id| {
            let drawn = random.f64() * weight_through.last().unwrap_or(&0.0);
            Order {
                key: weight_through.partition_point(|&weight| weight < drawn) as u32,
                millis: if slow[id as usize] { self.slow.1 } else { self.millis },
                fails: if failing[id as usize] { 2 } else { 0 },
                ..Order::new(id, self.size)
            }
        })
    }

    /// The time of all calls, failing ones included, divided among the workers.
    pub(crate) fn ideal_seconds(&self, workers: u16) -> f64 {
        let bare = Self { size: 0, ..self.clone() };
        let millis: u32 = bare.orders().map(|order| order.millis * u32::from(order.fails + 1)).sum();
        f64::from(millis) / 1000.0 / f64::from(workers)
    }

    /// Marks exactly this percentage of the messages.
    fn choose(&self, percent: u32, random: &mut Rng) -> Vec<bool> {
        let mut chosen: Vec<_> = (0..self.messages).map(|id| id < self.messages * percent / 100).collect();
        random.shuffle(&mut chosen);
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ideal_counts_slow_and_failing_calls() {
        assert_eq!(Load { slow: (5, 300), ..Load::taking(1000, 5) }.ideal_seconds(10), 1.975);
        assert_eq!(Load { failing: 30, ..Load::taking(5000, 10) }.ideal_seconds(10), 8.0);
    }
}
