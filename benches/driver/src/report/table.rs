//! Markdown tables, padded so that they also read well in a terminal.

use std::iter::once;

use crate::{
    comparison::Comparison,
    results::{Figure, Rows, Sample},
};

pub(super) fn targets(tables: &[(&Comparison, &Rows)]) -> String {
    let mut lines = vec![["Workload", "Figure", "Target", "Measured", ""].map(String::from).into()];
    for (comparison, rows) in tables {
        for verdict in comparison.targets.iter().filter_map(|target| target.judge(rows)) {
            let outcome = if verdict.is_met { "met" } else { "**missed**" };
            lines.push(vec![comparison.title.clone(), verdict.what, verdict.target, verdict.measured, outcome.into()]);
        }
    }
    if lines.len() == 1 { String::new() } else { markdown(&lines) }
}

pub(super) fn figures(comparison: &Comparison, rows: &Rows) -> String {
    if is_grid(comparison) {
        return grid(comparison, rows);
    }
    let headings = comparison.figures.iter().map(|figure| figure.heading());
    let mut lines = vec![once(&*comparison.title).chain(headings).chain(["Runs"]).map(String::from).collect()];
    for entry in &comparison.entries {
        if let Some(samples) = rows.get(&entry.name()) {
            let cells = comparison.figures.iter().map(|&figure| cell(figure, samples));
            lines.push(once(entry.name()).chain(cells).chain([samples.len().to_string()]).collect());
        }
    }
    markdown(&lines)
}

pub(super) fn is_grid(comparison: &Comparison) -> bool {
    comparison.entries.iter().any(|entry| entry.column.is_some())
}

/// The median, then the least and the most if they differ.
pub(super) fn cell(figure: Figure, samples: &[Sample]) -> String {
    let spread = figure.spread(samples);
    let [least, median, most] = [spread.least, spread.median, spread.most].map(|value| figure.show(value));
    match (figure, samples.iter().find_map(|sample| sample.given_up_at)) {
        (Figure::Seconds, Some(percent)) => format!("given up at {median}, {percent}% done"),
        (Figure::Window, _) if spread.most == 0.0 => String::new(),
        _ if least == most => median,
        _ => format!("{median} ({least}–{most})"),
    }
}

fn grid(comparison: &Comparison, rows: &Rows) -> String {
    let entries = &comparison.entries;
    let columns = distinct(entries.iter().filter_map(|entry| entry.column.clone()));
    let mut lines = vec![once(comparison.title.clone()).chain(columns).collect()];
    for label in distinct(entries.iter().map(|entry| entry.label.clone())) {
        let cells = entries.iter().filter(|entry| entry.label == label).map(|entry| {
            let medians = rows
                .get(&entry.name())
                .into_iter()
                .flat_map(|samples| comparison.figures.iter().map(|figure| figure.show(figure.spread(samples).median)));
            medians.collect::<Vec<_>>().join(" · ")
        });
        lines.push(once(label.clone()).chain(cells).collect());
    }
    let headings: Vec<_> = comparison.figures.iter().map(|figure| figure.heading()).collect();
    let runs = rows.values().map(Vec::len).min().unwrap_or_default();
    format!("{}\nEach cell: {}. Runs: {runs}.\n", markdown(&lines), headings.join(" · "))
}

/// In the order of first appearance.
pub(super) fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    texts.fold(Vec::new(), |mut seen, text| {
        if !seen.contains(&text) {
            seen.push(text);
        }
        seen
    })
}

/// The first line is the heading.
fn markdown(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let text = |line: &Vec<String>| {
        line.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    [&lines[0], &rule].into_iter().chain(&lines[1..]).map(text).collect()
}
