//! What can be written after `dlq`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::builder::{NonEmptyStringValueParser as NonEmpty, PossibleValuesParser, TypedValueParser};
use listener_config::{Rate, Settings};
use listener_core::dead_letters::{Cause, Filter};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Count the letters by cause, queue and listener
    List {
        #[command(flatten)]
        target: Target,
    },
    /// Print letters with their headers and bodies: the first 20, or with --json all
    Show {
        #[command(flatten)]
        target: Target,
    },
    /// Send letters back to the queues where they failed, with their attempts reset
    ///
    /// A letter is removed only once its copy is confirmed, so an interruption loses none. One that names no queue,
    /// or whose queue is gone, stays and is reported, and the exit code is 1.
    Replay {
        #[command(flatten)]
        target: Target,
        /// Send every selected letter to this queue instead
        #[arg(long, value_name = "QUEUE", value_parser = NonEmpty::new())]
        to: Option<String>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Write letters as JSON Lines, and leave them in the queue
    Export {
        #[command(flatten)]
        target: Target,
        /// A file that does not exist yet [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add the letters of an export to a dead-letter queue, which is declared if it is missing
    Import {
        #[command(flatten)]
        target: Target,
        /// The export [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Delete letters for good; needs --yes
    Purge {
        #[command(flatten)]
        target: Target,
        /// Only count what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The dead-letter queue itself, such as payment.queue.dlq
    #[arg(value_parser = NonEmpty::new())]
    pub(super) queue: String,
    /// The broker, such as amqps://user:password@host/vhost
    #[arg(long, value_parser = NonEmpty::new())]
    url: Option<String>,
    /// A service's settings file [default, without --url: application.* in . and ./config, and the environment]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Agree to a purge, or to looking at a queue whose delivery limit is unknown, which can delete letters
    #[arg(long, short)]
    pub(super) yes: bool,
    #[command(flatten)]
    filter: FilterArguments,
}

// An empty text is refused: from an unset shell variable, it would select everything.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct FilterArguments {
    /// With this cause, or any of several
    #[arg(long, value_delimiter = ',', value_parser = cause())]
    cause: Vec<Cause>,
    /// Whose error contains this text, in any case
    #[arg(long, value_name = "TEXT", value_parser = NonEmpty::new())]
    error: Option<String>,
    /// That failed in this queue
    #[arg(long, value_name = "QUEUE", value_parser = NonEmpty::new())]
    failed_in: Option<String>,
    /// That failed in the listener with this id
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    listener: Option<String>,
    /// That failed at least this long ago, such as 90m or 7d
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Option<Duration>,
    /// That failed less than this long ago
    #[arg(long, value_name = "AGE", value_parser = age)]
    newer_than: Option<Duration>,
    /// With this message id, or the id that `show` prints; may be repeated
    #[arg(long, value_parser = NonEmpty::new())]
    id: Vec<String>,
    /// Only the first so many that pass the other filters
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,
}

#[derive(clap::Args, Clone, Copy, Default)]
#[command(next_help_heading = "Sending")]
pub(crate) struct Sending {
    /// The most letters to send, such as 100/s or 30/m
    #[arg(long, value_parser = rate)]
    pub(super) rate: Option<Rate>,
    /// Only report what would be sent
    #[arg(long)]
    pub(super) dry_run: bool,
}

impl Command {
    pub(super) fn target(&self) -> &Target {
        let (Self::List { target }
        | Self::Show { target }
        | Self::Replay { target, .. }
        | Self::Export { target, .. }
        | Self::Import { target, .. }
        | Self::Purge { target, .. }) = self;
        target
    }

    pub(super) fn sending(&self) -> Sending {
        match *self {
            Self::Replay { sending, .. } | Self::Import { sending, .. } => sending,
            Self::Purge { dry_run, .. } => Sending { rate: None, dry_run },
            _ => Sending::default(),
        }
    }
}

impl Target {
    pub(super) fn settings(&self) -> Result<Settings> {
        let settings = match (&self.settings, &self.url) {
            (Some(file), _) => Settings::from_file(file)?,
            // A password that happens to lie in this folder must not be sent to another broker.
            (None, Some(_)) => Settings::from_yaml("")?,
            (None, None) => Settings::load()?,
        };
        let settings = settings.with("connection-name", "rabbit-listener dlq")?;
        match &self.url {
            Some(url) => settings.with("addresses", url).context("--url cannot be used"),
            None => Ok(settings),
        }
    }

    pub(super) fn filter(&self) -> Filter {
        let filter = &self.filter;
        Filter {
            causes: filter.cause.clone(),
            error: filter.error.clone(),
            queue: filter.failed_in.clone(),
            listener: filter.listener.clone(),
            older_than: filter.older_than,
            newer_than: filter.newer_than,
            ids: filter.id.clone(),
            limit: filter.limit,
        }
    }
}

fn cause() -> impl TypedValueParser<Value = Cause> {
    PossibleValuesParser::new(Cause::ALL.iter().map(|cause| cause.as_str())).try_map(|name| name.parse())
}

/// Unlike a setting it needs a unit: `purge --older-than 7` must not mean milliseconds.
fn age(text: &str) -> Result<Duration, &'static str> {
    let age = text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    age.and_then(Duration::try_from).map_err(|_| "write a number with a unit of s, m, h, d or w, such as 90m")
}

fn rate(text: &str) -> Result<Rate, String> {
    if text.contains('/') { text.parse() } else { format!("{text}/s").parse() }
}
