//! Workloads whose handler does next to nothing, so that they measure the framework itself.

use std::time::Duration;

use bench_job::{CALLERS, Way};
use testbed::QueueType;

use crate::{
    comparison::{Comparison, Entry},
    contender::Program::{Lapin, Ruststream, Shove, Spring},
    load::{Arrival, Load},
    results::Figure::{self, Core, Cpu, Latency, Memory, Rate},
    target::Target,
};

pub(super) const BACKLOG: u32 = 100_000;
const THROUGHPUT: [Figure; 3] = [Rate, Cpu, Memory];

pub(super) fn drain() -> Vec<Comparison> {
    let on = |(name, queue_type)| {
        // With one key, the order of all messages is checked.
        let ours = Entry::new(Load { queue_type, keys: 1, ..Load::backlog(BACKLOG) });
        let peers = [ours.by(Spring), ours.by(Ruststream).prefetch(250), ours.by(Lapin)];
        // shove keeps order only at a prefetch of one, at which the whole backlog would take minutes.
        let shove = ours.by(Shove).with(|entry| entry.load.messages = 5000).noting("5,000 messages").aside();
        let no_ack = ours.by(Lapin).way(Way::NoAck).labelled("no-ack limit");
        let mut targets = vec![
            Target::at_least(&ours, Rate, 2.0)
                .times_fastest("the best peer's", &[&peers[..], std::slice::from_ref(&shove)].concat()),
            Target::at_least(&ours, Rate, 0.8).times_row("no-ack's", &no_ack),
            Target::at_most(&ours, Cpu, 1.3).times_row("no-ack's", &no_ack),
        ];
        let mut entries = vec![ours.clone()];
        if queue_type == QueueType::Classic {
            let metered = ours.with(|entry| entry.serves_metrics = true).noting("metrics on");
            targets.push(Target::at_least(&metered, Rate, 0.9).times_row("that with metrics off", &ours));
            entries.push(metered);
        }
        entries.extend(peers.into_iter().chain([shove, no_ack]));
        Comparison { title: format!("drain, {name}"), figures: THROUGHPUT.into(), entries, targets }
    };
    [("classic", QueueType::Classic), ("quorum", QueueType::Quorum)].map(on).into()
}

pub(super) fn drain_wide() -> Comparison {
    let ours = Entry::new(Load::backlog(BACKLOG)).workers(10, 10);
    let peers = [
        ours.by(Spring),
        ours.by(Ruststream).prefetch(2500),
        ours.by(Lapin).prefetch(2500),
        ours.by(Shove).prefetch(250).aside(),
    ];
    Comparison {
        title: "drain-wide".into(),
        figures: THROUGHPUT.into(),
        targets: vec![
            Target::at_least(&ours, Rate, 1.3).times_fastest("the best peer's", &peers),
            Target::at_most(&ours, Cpu, 0.6).times_fastest("the best peer's", &peers),
        ],
        entries: [ours].into_iter().chain(peers).collect(),
    }
}

pub(super) fn latency() -> Comparison {
    let ours = Entry::new(Load { arrival: Arrival::Every(Duration::from_millis(1)), ..Load::backlog(3000) });
    let plain = ours.by(Lapin);
    let peers = [Spring, Ruststream, Shove].map(|peer| ours.by(peer).aside());
    Comparison {
        title: "latency".into(),
        figures: vec![Latency, Cpu, Memory],
        targets: vec![Target::at_most(&ours, Latency, 1.2).times_row("the plain loop's", &plain)],
        entries: [ours, plain].into_iter().chain(peers).collect(),
    }
}

pub(super) fn inbox() -> Comparison {
    let ours = Entry::new(Load::backlog(2000)).way(Way::Inbox);
    let batched = Entry::new(Load::backlog(20_000)).way(Way::InboxBatch).noting("batched");
    let by_hand = ours.by(Lapin).labelled("hand-written transaction");
    Comparison {
        title: "inbox".into(),
        figures: THROUGHPUT.into(),
        targets: vec![
            Target::at_least(&ours, Rate, 0.9).times_row("a hand-written transaction's", &by_hand),
            Target::at_least(&batched, Rate, 4.0).times_row("a hand-written transaction's", &by_hand),
        ],
        entries: vec![ours, batched, by_hand],
    }
}

fn sending(way: Way, messages: u32) -> Entry {
    Entry::new(Load { arrival: Arrival::FromContender, ..Load::backlog(messages) }).way(way)
}

pub(super) fn publish() -> Comparison {
    let ours = sending(Way::Publish, 40_000);
    let by_hand = ours.by(Lapin).labelled("hand-pipelined lapin loop");
    let peers = [Spring, Ruststream, Shove].map(|peer| ours.by(peer).aside());
    Comparison {
        title: "publish".into(),
        figures: THROUGHPUT.into(),
        targets: vec![Target::at_least(&ours, Rate, 0.9).times_row("a hand-pipelined loop's", &by_hand)],
        entries: [ours, by_hand].into_iter().chain(peers).collect(),
    }
}

pub(super) fn rpc() -> Comparison {
    let ours = sending(Way::Rpc, 8000).workers(CALLERS as u16, CALLERS as u16);
    let spring = ours.by(Spring);
    let others = [ours.by(Lapin).labelled("hand-written lapin").aside(), ours.by(Ruststream).aside()];
    Comparison {
        title: "publish, RPC".into(),
        figures: THROUGHPUT.into(),
        targets: vec![Target::at_least(&ours, Rate, 2.0).times_row("Spring's", &spring)],
        entries: [ours, spring].into_iter().chain(others).collect(),
    }
}

pub(super) fn idle() -> Comparison {
    let load = Load { arrival: Arrival::Silence(Duration::from_secs(32)), ..Load::backlog(0) };
    let ours = Entry::new(load).with(|entry| (entry.job.listeners, entry.needs_new_process) = (200, true));
    // shove needs a type for each queue, so it cannot take a number of listeners.
    let peers = [Spring, Ruststream].map(|peer| ours.by(peer).aside());
    Comparison {
        title: "idle".into(),
        figures: vec![Memory, Core],
        targets: vec![Target::at_most(&ours, Core, 1.0), Target::at_most(&ours, Memory, 30.0)],
        entries: [ours].into_iter().chain(peers).collect(),
    }
}

pub(super) fn batches() -> Vec<Comparison> {
    let of = |(title, way): (&str, Way)| {
        let ours = Entry::new(Load::backlog(BACKLOG)).way(way).aside();
        let by_hand = ours.by(Lapin).labelled("hand-written lapin").prefetch(1000);
        Comparison { title: title.into(), figures: THROUGHPUT.into(), entries: vec![ours, by_hand], targets: vec![] }
    };
    [("batches", Way::Batch), ("batches, dispatch by type", Way::Dispatch)].map(of).into()
}
