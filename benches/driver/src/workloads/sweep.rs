//! The table of docs/tuning.md.

use std::time::Duration;

use crate::{
    comparison::{Comparison, Entry, Route},
    load::Load,
    results::Figure::{Rate, Window},
};

pub(super) fn sweep() -> Comparison {
    let row = |(fewest, most): (u16, u16)| {
        [Some(1), Some(10), Some(250), None].map(|prefetch: Option<u16>| {
            // Each run lasts a second or two.
            let messages = u32::from(most) * if prefetch == Some(1) { 200 } else { 800 };
            let range = if fewest == most { most.to_string() } else { format!("{fewest}-{most}") };
            let entry = Entry::new(Load::taking(messages, 2)).workers(fewest, most).aside();
            entry.labelled(format!("`concurrency: {range}`")).with(|entry| {
                entry.route = Route::RoundTrip(Duration::from_millis(4));
                entry.job.prefetch = prefetch;
                entry.column = Some(format!("`prefetch: {}`", prefetch.map_or("auto".into(), |it| it.to_string())));
            })
        })
    };
    let entries = [(1, 1), (4, 4), (16, 16), (1, 16)].into_iter().flat_map(row).collect();
    Comparison { title: "sweep".into(), figures: vec![Rate, Window], entries, targets: vec![] }
}
