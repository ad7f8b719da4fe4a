//! Workloads whose handler takes time, so that they measure how well the workers are kept busy.

use std::time::Duration;

use bench_job::Way;

use crate::{
    comparison::{Comparison, Entry, Route},
    contender::Program::{Ruststream, Shove, Spring},
    load::Load,
    results::Figure::{self, Cpu, Memory, Rate, Seconds, Window, Workers},
    target::Target,
};

const TIME: [Figure; 3] = [Seconds, Cpu, Memory];

/// Only Spring adds workers by itself; shove's autoscaler needs the broker's management plugin.
fn beside_peers(ours: &Entry) -> Vec<Entry> {
    let fixed = |peer| match ours.job.max_workers {
        most if most > ours.job.workers => ours.by(peer).noting(&format!("{most} workers from the start")),
        _ => ours.by(peer),
    };
    vec![ours.clone(), ours.by(Spring).aside(), fixed(Ruststream).aside(), fixed(Shove).aside()]
}

fn near_ideal(entry: &Entry, factor: f64) -> Target {
    let ideal = entry.load.ideal_seconds(entry.job.max_workers);
    Target::at_most(entry, Seconds, factor).times(format!("ideal, {ideal:.2} s"), ideal)
}

pub(super) fn uneven() -> Comparison {
    let ours = Entry::new(Load { slow: (5, 300), ..Load::taking(1000, 5) }).workers(10, 10);
    let deep = ours.prefetch(250);
    let targets = vec![near_ideal(&ours, 1.15), near_ideal(&deep, 1.15)];
    let mut entries = beside_peers(&ours);
    entries.insert(1, deep);
    entries.insert(3, ours.by(Spring).prefetch(1).aside());
    Comparison { title: "uneven".into(), figures: TIME.into(), entries, targets }
}

pub(super) fn burst() -> Comparison {
    let ours = Entry::new(Load::taking(5000, 20)).workers(5, 20);
    let targets = vec![near_ideal(&ours, 1.15)];
    Comparison { title: "burst".into(), figures: TIME.into(), entries: beside_peers(&ours), targets }
}

pub(super) fn retries(failing: u32) -> Comparison {
    // With many failures Spring would take eight minutes, because each wait holds one of its threads.
    let patience = Duration::from_secs(if failing > 2 { 20 } else { 60 });
    let load = Load { failing, ..Load::taking(5000, 10) };
    let ours = Entry::new(load).workers(10, 10).with(|entry| entry.patience = patience);
    let limit = ours.load.ideal_seconds(10) + 3.0;
    Comparison {
        title: format!("retries, {failing}% failing"),
        figures: TIME.into(),
        entries: beside_peers(&ours),
        targets: vec![Target::at_most(&ours, Seconds, 1.1).times(format!("ideal plus the waits, {limit:.2} s"), limit)],
    }
}

pub(super) fn keyed() -> Comparison {
    let load = Load { slow: (2, 100), keys: 500, ..Load::taking(20_000, 5) };
    let ours = Entry::new(load).workers(32, 32).way(Way::Keyed);
    // shove runs every key that it has prefetched, so a pool holds it to the same number of workers.
    let shove = ours.by(Shove).prefetch(1000).with(|entry| entry.job.pool = Some(32));
    Comparison {
        title: "keyed".into(),
        figures: TIME.into(),
        targets: vec![near_ideal(&ours, 1.2)],
        entries: vec![ours.clone(), ours.by(Ruststream).prefetch(1000).aside(), shove.aside()],
    }
}

pub(super) fn large() -> Comparison {
    let load = Load { size: 500_000, ..Load::taking(2600, 20) };
    let ours = Entry::new(load).workers(10, 10).with(|entry| entry.needs_new_process = true);
    Comparison {
        title: "large".into(),
        figures: vec![Memory, Seconds, Cpu],
        entries: beside_peers(&ours),
        targets: vec![Target::at_most(&ours, Memory, 100.0), near_ideal(&ours, 1.1)],
    }
}

pub(super) fn knee() -> Comparison {
    let ours = Entry::new(Load::taking(6000, 10)).workers(1, 200).with(|entry| entry.job.pool = Some(10));
    Comparison {
        title: "knee".into(),
        figures: vec![Rate, Workers, Cpu, Memory],
        entries: beside_peers(&ours),
        targets: vec![
            Target::at_least(&ours, Rate, 0.95).times("the pool's 1,000", 1000.0),
            Target::at_most(&ours, Workers, 25.0),
        ],
    }
}

pub(super) fn far(workers: u16, messages: u32) -> Comparison {
    let route = Route::RoundTrip(Duration::from_millis(20));
    let ours = Entry::new(Load::taking(messages, 1)).workers(workers, workers).with(|entry| entry.route = route);
    let sweep = [ours.prefetch(10).aside(), ours.prefetch(50).aside(), ours.prefetch(250), ours.prefetch(1000).aside()];
    // shove's window is its number of workers, so it would wait out a round trip for each message.
    let peers = [ours.by(Spring).aside(), ours.by(Ruststream).prefetch(64 * workers).aside()];
    Comparison {
        title: format!("far, concurrency {workers}"),
        figures: vec![Rate, Window, Cpu, Memory],
        targets: vec![Target::at_least(&ours, Rate, 0.9).times_fastest("the best prefetch by hand", &sweep)],
        entries: [ours].into_iter().chain(sweep).chain(peers).collect(),
    }
}

pub(super) fn fair() -> Comparison {
    let ours = Entry::new(Load::taking(4000, 5)).workers(4, 4).with(|entry| entry.instances = vec![1, 20]);
    let speed: f64 = ours.instances.iter().map(|&slowdown| 1.0 / f64::from(slowdown)).sum();
    let ideal = ours.load.ideal_seconds(ours.job.workers) / speed;
    Comparison {
        title: "fair".into(),
        figures: TIME.into(),
        entries: beside_peers(&ours),
        targets: vec![Target::at_most(&ours, Seconds, 1.15).times(format!("ideal, {ideal:.2} s"), ideal)],
    }
}
