//! A bar for each row's median, with a line from its least to its most.

use crate::{
    comparison::Comparison,
    contender::Program,
    results::{Figure, Rows},
};

const WIDTH: usize = 760;
const TOP: usize = 40;
const ROW: usize = 26;
const BARS_FROM: f64 = 270.0;
const LONGEST_BAR: f64 = 390.0;

pub(super) fn svg(comparison: &Comparison, rows: &Rows) -> String {
    let figure = comparison.figures[0];
    let bars: Vec<_> = comparison.entries.iter().filter_map(|entry| Some((entry, rows.get(&entry.name())?))).collect();
    let largest = bars.iter().map(|(_, samples)| figure.spread(samples).most).fold(f64::MIN_POSITIVE, f64::max);
    let x = |value: f64| (BARS_FROM + value / largest * LONGEST_BAR).round();
    let better = if figure == Figure::Rate { "more" } else { "less" };
    let title = format!("{}: {} ({better} is better)", comparison.title, figure.heading());
    let height = TOP + bars.len() * ROW + 10;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{title}</title>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="12" y="24" font-weight="bold">{title}</text>
"##
    );
    for (index, (entry, samples)) in bars.iter().enumerate() {
        let spread = figure.spread(samples);
        let (top, least, most) = (TOP + index * ROW, x(spread.least), x(spread.most));
        let (middle, baseline, length) = (top + 9, top + 14, (x(spread.median) - BARS_FROM).max(1.0));
        let colour = if entry.program == Program::Ours { "#e8590c" } else { "#adb5bd" };
        let given_up = if samples.iter().any(|sample| sample.given_up_at.is_some()) { ", given up" } else { "" };
        let (label, value) = (&entry.label, figure.show(spread.median));
        svg += &format!(
            r##"<text x="{BARS_FROM}" dx="-8" y="{baseline}" text-anchor="end">{label}</text>
<rect x="{BARS_FROM}" y="{top}" width="{length}" height="18" fill="{colour}"/>
<path d="M{least} {middle}H{most}" stroke="#1f2328"/>
<text x="{most}" dx="6" y="{baseline}">{value}{given_up}</text>
"##
        );
    }
    svg + "</svg>\n"
}
