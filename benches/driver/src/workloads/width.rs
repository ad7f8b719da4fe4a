//! rabbit-listener alone, on everything that the other workloads hold still.

use bench_job::Way;

use super::overhead::BACKLOG;
use crate::{
    comparison::{Comparison, Entry, Route},
    load::Load,
    results::Figure::{Cpu, Memory, Rate},
};

const SIZES: [(&str, usize, u32); 3] = [("64 B", 64, 20_000), ("4 kB", 4000, 10_000), ("1 MB", 1_000_000, 150)];

const WAYS: [(&str, Way, Route); 12] = [
    ("`Json`", Way::Json, Route::Direct),
    ("`Bytes`", Way::Bytes, Route::Direct),
    ("`String`", Way::String, Route::Direct),
    ("plain `fn`", Way::PlainFn, Route::Direct),
    ("manual ack", Way::ManualAck, Route::Direct),
    ("batches", Way::Batch, Route::Direct),
    ("dispatch", Way::Dispatch, Route::Direct),
    ("keyed", Way::Keyed, Route::Direct),
    ("replies", Way::Replies, Route::Direct),
    ("a layer", Way::Layer, Route::Direct),
    ("TLS", Way::Json, Route::Tls),
    ("dead-lettering", Way::DeadLetter, Route::Direct),
];

fn keyed(load: Load, keys: u32) -> Entry {
    Entry::new(Load { keys, ..load }).way(Way::Keyed).workers(10, 10)
}

pub(super) fn ways() -> Comparison {
    let row = |(label, way, route): (&'static str, Way, Route)| {
        SIZES.map(|(column, size, messages)| {
            let load = Load { size, ..Load::backlog(messages) };
            let entry = if way == Way::Keyed { keyed(load, 500) } else { Entry::new(load).way(way) };
            entry.labelled(label).aside().with(|entry| (entry.route, entry.column) = (route, Some(column.into())))
        })
    };
    let entries = WAYS.into_iter().flat_map(row).collect();
    Comparison { title: "width, ways in".into(), figures: vec![Rate, Cpu], entries, targets: vec![] }
}

pub(super) fn scale() -> Comparison {
    let load = || Load::backlog(BACKLOG / 2);
    let at = |(factor, column): (u16, &str)| {
        [
            Entry::new(Load::backlog(BACKLOG * u32::from(factor))).labelled("a backlog of 100,000"),
            keyed(load(), 500 * u32::from(factor)).labelled("500 keys"),
            Entry::new(load()).workers(10 * factor, 10 * factor).labelled("10 workers"),
            Entry::new(load()).with(|entry| entry.job.listeners = 20 * factor).labelled("20 busy listeners"),
        ]
        .map(|entry| entry.aside().with(|entry| entry.column = Some(column.into())))
    };
    let entries = [(1, "As named"), (10, "Ten times as many")].into_iter().flat_map(at).collect();
    Comparison { title: "width, ten times more".into(), figures: vec![Rate, Cpu, Memory], entries, targets: vec![] }
}
