//! The figures as text, for the terminal and for the docs.

mod chart;
mod docs;
mod table;

pub(crate) use docs::write_docs;

use crate::{
    comparison::Comparison,
    results::{Figure, Measured, Rows, Sample},
};

/// One run, in a few words.
pub(crate) fn progress(comparison: &Comparison, sample: &Sample) -> String {
    let shown =
        |&figure: &Figure| format!("{}: {}", figure.heading(), table::cell(figure, std::slice::from_ref(sample)));
    comparison.figures.iter().map(shown).collect::<Vec<_>>().join("; ")
}

pub(crate) fn for_terminal(comparisons: &[Comparison], measured: &Measured) -> String {
    let tables: Vec<_> = with_rows(comparisons, measured).collect();
    let figures = tables.iter().map(|(comparison, rows)| table::figures(comparison, rows));
    figures.chain([table::targets(&tables)]).collect::<Vec<_>>().join("\n")
}

/// The comparisons that were run.
fn with_rows<'a>(
    comparisons: &'a [Comparison],
    measured: &'a Measured,
) -> impl Iterator<Item = (&'a Comparison, &'a Rows)> {
    comparisons.iter().filter_map(|comparison| Some((comparison, measured.tables.get(&comparison.title)?)))
}
