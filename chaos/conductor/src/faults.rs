//! The faults, and how each is caused and ended.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use fastrand::Rng;
use testbed::Link;
use tokio::time::sleep;

use crate::{numbering::Queue, stage::Stage};

/// A node that has just started takes consumers at once, but delivers from its own replicas, which can take six seconds
/// to catch up. Until then the broker is not back.
const CATCHING_UP: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    KillLeader(Queue),
    RollingRestart,
    Alarm {
        node: usize,
        lasts: Duration,
    },
    KillConsumer(usize),
    RestartConsumer(usize),
    Cut(usize),
    /// The second cut comes while they recover from the first.
    CutAllTwice {
        gap: Duration,
    },
    Freeze {
        consumer: usize,
        lasts: Duration,
    },
}

impl Fault {
    /// Every 25 faults hold the same kinds, and the seed chooses their order, victims and lengths.
    pub(crate) fn draw(seed: u64, count: usize) -> Vec<Self> {
        let rng = &mut Rng::with_seed(seed);
        let mut faults = Vec::new();
        while faults.len() < count {
            let mut round: Vec<_> = (0..25).map(|kind| Self::of_kind(kind, rng)).collect();
            rng.shuffle(&mut round);
            faults.extend(round);
        }
        faults.truncate(count);
        faults
    }

    fn of_kind(kind: usize, rng: &mut Rng) -> Self {
        // The first consumer lives through the whole run, so that a leak would show.
        let (any, mortal) = (rng.usize(..3), rng.usize(1..3));
        match kind {
            0..3 => Self::KillLeader(Queue::ALL[kind]),
            3 => Self::RollingRestart,
            4..6 => Self::Alarm { node: any, lasts: Duration::from_millis(rng.u64(500..3000)) },
            6..12 => Self::KillConsumer(mortal),
            12..14 => Self::RestartConsumer(mortal),
            14..19 => Self::Cut(any),
            19..22 => Self::CutAllTwice { gap: Duration::from_millis(rng.u64(..600)) },
            _ => Self::Freeze { consumer: any, lasts: Duration::from_millis(rng.u64(1000..8000)) },
        }
    }

    /// About how long these take on two cores.
    pub(crate) fn time_for(faults: &[Self]) -> Duration {
        let each = faults.iter().map(|fault| match *fault {
            Self::KillLeader(_) => Duration::from_secs(15) + CATCHING_UP,
            Self::RollingRestart => Duration::from_secs(35) + 3 * CATCHING_UP,
            Self::Alarm { lasts, .. } | Self::Freeze { lasts, .. } => lasts + Duration::from_secs(1),
            _ => Duration::from_secs(1),
        });
        each.sum::<Duration>() + Duration::from_secs(1)
    }

    /// Causes and ends the fault, and returns how long consumption then took to come back.
    pub(crate) async fn cause(self, stage: &mut Stage) -> Result<Duration> {
        let mut slowest = Duration::ZERO;
        match self {
            Self::KillLeader(queue) => {
                let leader = stage.leader_of(queue)?;
                stage.cluster.nodes[leader].kill();
                slowest = stage.recovery().await?;
                stage.cluster.nodes[leader].restart()?;
                sleep(CATCHING_UP).await;
            }
            Self::RollingRestart => {
                for node in 0..3 {
                    stage.cluster.nodes[node].stop()?;
                    slowest = slowest.max(stage.recovery().await?);
                    stage.cluster.nodes[node].restart()?;
                    sleep(CATCHING_UP).await;
                }
            }
            Self::Alarm { node, lasts } => {
                stage.cluster.nodes[node].ctl(&["set_vm_memory_high_watermark", "0.00001"])?;
                sleep(lasts).await;
                stage.cluster.nodes[node].ctl(&["set_vm_memory_high_watermark", "0.6"])?;
            }
            Self::KillConsumer(consumer) => stage.consumers[consumer].replace().await,
            Self::RestartConsumer(consumer) => {
                stage.consumers[consumer].stop().await?;
                stage.consumers[consumer].replace().await;
            }
            Self::Cut(consumer) => stage.consumers[consumer].links.iter().for_each(Link::cut),
            Self::CutAllTwice { gap } => {
                let cut_all = || stage.consumers.iter().flat_map(|consumer| &consumer.links).for_each(Link::cut);
                cut_all();
                sleep(gap).await;
                cut_all();
            }
            Self::Freeze { consumer, lasts } => {
                stage.consumers[consumer].links.iter().for_each(Link::freeze);
                sleep(lasts).await;
                stage.consumers[consumer].links.iter().for_each(Link::thaw);
            }
        }
        Ok(slowest.max(stage.recovery().await.with_context(|| format!("after the fault \"{self}\""))?))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KillLeader(queue) => write!(f, "kill the leader of {}", queue.name()),
            Self::RollingRestart => write!(f, "restart each node in turn"),
            Self::Alarm { node, lasts } => write!(f, "a memory alarm on node {node} for {lasts:.1?}"),
            Self::KillConsumer(consumer) => write!(f, "kill consumer {consumer}"),
            Self::RestartConsumer(consumer) => write!(f, "restart consumer {consumer} with SIGTERM"),
            Self::Cut(consumer) => write!(f, "cut the links of consumer {consumer}"),
            Self::CutAllTwice { gap } => write!(f, "cut all links twice, {gap:?} apart"),
            Self::Freeze { consumer, lasts } => write!(f, "freeze the links of consumer {consumer} for {lasts:.1?}"),
        }
    }
}
