//! `rabbit-listener config`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::Result;
use listener_config::{InForce, Settings, json_schema, reference_page};
use serde_json::Value;

/// One long key or value must not push every other row apart.
const WIDEST_COLUMN: usize = 56;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print every setting in force with its origin, or what is wrong with them
    ///
    /// Profile files, imports and the environment are read as the service reads them. Attributes in the service's
    /// code are not known here. Warnings go to standard error, and secrets are hidden.
    Show {
        /// A .yml, .yaml, .toml or .properties file [default: application.* in . and ./config]
        file: Option<PathBuf>,
        /// Print one flat JSON object, with durations in milliseconds and sizes in bytes
        #[arg(long)]
        json: bool,
    },
    /// Print a JSON Schema of a settings file, for editors
    Schema,
    /// Print the reference of every key, as Markdown
    Reference,
}

pub(crate) fn run(command: Command) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match command {
        Command::Show { file, json } => {
            let overview = file.map_or_else(Settings::load, Settings::from_file)?.overview()?;
            let warnings: String = overview.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
            io::stderr().write_all(warnings.as_bytes())?;
            if json {
                writeln!(out, "{:#}", Value::Object(overview.json))?;
            } else {
                write_table(&mut out, &overview.settings)?;
            }
        }
        Command::Schema => writeln!(out, "{:#}", json_schema())?,
        Command::Reference => write!(out, "{}", reference_page())?,
    }
    Ok(out.flush()?)
}

fn write_table(out: &mut impl Write, settings: &[InForce]) -> io::Result<()> {
    let width = |column: fn(&InForce) -> &str| {
        let lengths = settings.iter().map(|setting| column(setting).chars().count());
        lengths.filter(|length| *length <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let (keys, values) = (width(|setting| &setting.key), width(|setting| &setting.value));
    writeln!(out, "{:keys$}  {:values$}  ORIGIN", "KEY", "VALUE")?;
    settings
        .iter()
        .try_for_each(|InForce { key, value, origin }| writeln!(out, "{key:keys$}  {value:values$}  {origin}"))
}
