//! Writes the figures between the markers `<!-- bench NAME -->` and `<!-- /bench -->` in the docs.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

use super::{chart, table, with_rows};
use crate::{
    comparison::Comparison,
    results::{Measured, Results},
    workloads::Workload,
};

const END: &str = "<!-- /bench -->";

pub(crate) fn write_docs(results: &Results) -> Result<()> {
    let measured = |workload: Workload| Some((workload, workload.comparisons(), results.get(workload)?));
    let all: Vec<_> = Workload::all().filter_map(measured).collect();
    for (workload, comparisons, measured) in &all {
        let page = if *workload == Workload::Sweep { "tuning.md" } else { "performance.md" };
        replace(page, &workload.name(), &section(*workload, comparisons, measured)?)?;
    }

    let tables: Vec<_> = all.iter().flat_map(|(_, comparisons, measured)| with_rows(comparisons, measured)).collect();
    let machines = table::distinct(all.iter().map(|(_, _, measured)| measured.machine.clone()));
    let where_measured = |machine: &String| {
        let names = all.iter().filter(|(_, _, measured)| measured.machine == *machine).map(|(it, ..)| it.name());
        let which = if machines.len() > 1 { format!(": {}", names.collect::<Vec<_>>().join(", ")) } else { "".into() };
        format!("\nMeasured on {machine}{which}.\n")
    };
    let machines: String = machines.iter().map(where_measured).collect();
    replace("performance.md", "targets", &(table::targets(&tables) + &machines))
}

fn docs() -> PathBuf {
    crate::folder().join("../docs")
}

/// Also writes the section's charts.
fn section(workload: Workload, comparisons: &[Comparison], measured: &Measured) -> Result<String> {
    let mut section = format!("{}.\n", workload.description());
    for (comparison, rows) in with_rows(comparisons, measured) {
        if !table::is_grid(comparison) && !comparison.targets.is_empty() {
            let words = comparison.title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let file = format!("charts/{}.svg", words.collect::<Vec<_>>().join("-").to_lowercase());
            fs::create_dir_all(docs().join("charts"))?;
            fs::write(docs().join(&file), chart::svg(comparison, rows))?;
            section += &format!("\n![A chart of the table below]({file})\n");
        }
        section += &format!("\n{}", table::figures(comparison, rows));
    }
    Ok(section)
}

fn replace(page: &str, name: &str, text: &str) -> Result<()> {
    let (path, start) = (docs().join(page), format!("<!-- bench {name} -->"));
    let old = fs::read_to_string(&path).with_context(|| format!("could not read docs/{page}"))?;
    let around = old.split_once(&start).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = around.with_context(|| format!("docs/{page} lacks `{start}` and `{END}`; put them back"))?;
    Ok(fs::write(path, format!("{before}{start}\n\n{text}\n{END}{after}"))?)
}
