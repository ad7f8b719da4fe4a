//! Carries out a `dlq` command.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Seek, Write},
    path::Path,
    process,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use listener_core::{
    broker::{Broker, RabbitBroker},
    dead_letters::{
        DeadLetterError, DeadLetterErrorKind, DeadLetters, Filter, Report, Selection, printable, printable_json,
    },
};
use tempfile::NamedTempFile;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{arguments::Command, text};

const SHOWN_BY_DEFAULT: u64 = 20;

/// The exit code of a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

pub(crate) fn run(command: Command) -> Result<()> {
    let target = command.target();
    if matches!(command, Command::Purge { dry_run: false, .. }) && !target.yes {
        bail!("purge deletes letters for good. Add --yes, or --dry-run to count them");
    }
    let settings = target.settings()?;
    // This thread may block on a pipe, so signals and publishing have another.
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?.block_on(async {
        let broker = Arc::new(RabbitBroker::new(settings.connection().clone()));
        let stop = CancellationToken::new();
        let _signals = AbortOnDropHandle::new(tokio::spawn(stop_on_signal(stop.clone())));
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left")?;
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style);
        let job = Job { command: &command, dead_letters: DeadLetters::new(broker.clone(), &settings), bar, stop };
        let result = job.run().await;
        job.bar.finish_and_clear();
        broker.close().await;
        result.map_err(|error| error.downcast().map_or_else(|other| other, explain))
    })
}

/// The first signal ends the work in good order, and a second the process.
async fn stop_on_signal(stop: CancellationToken) -> io::Result<()> {
    signal().await?;
    stop.cancel();
    signal().await?;
    process::exit(INTERRUPTED)
}

#[cfg(unix)]
async fn signal() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        interrupt = tokio::signal::ctrl_c() => interrupt,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
use tokio::signal::ctrl_c as signal;

struct Job<'a> {
    command: &'a Command,
    dead_letters: DeadLetters,
    /// Drawn only on a terminal.
    bar: ProgressBar,
    stop: CancellationToken,
}

impl Job<'_> {
    async fn run(&self) -> Result<()> {
        let target = self.command.target();
        if target.yes && !matches!(self.command, Command::Import { .. }) {
            self.warn_of_risk().await?;
        }
        let selection = self.select(target.filter());
        let report = match self.command {
            Command::List { .. } => self.list(&selection).await?,
            Command::Show { .. } if target.json => selection.export(self.stdout()).await?,
            Command::Show { .. } => self.show().await?,
            Command::Export { file, .. } => match named(file.as_deref()) {
                Some(path) => self.tell("exported", export(&selection, path).await?, |report| report.matched)?,
                None => selection.export(self.stdout()).await?,
            },
            Command::Import { file, .. } => {
                self.tell("imported", self.import(&selection, named(file.as_deref())).await?, |report| report.done)?
            }
            Command::Replay { to, .. } => {
                let report = match to {
                    Some(queue) => selection.replay_to(queue).await?,
                    None => selection.replay().await?,
                };
                self.tell("replayed", report, |report| report.done)?
            }
            Command::Purge { .. } => self.tell("purged", selection.purge().await?, |report| report.done)?,
        };
        self.judge(&report)
    }

    fn select(&self, filter: Filter) -> Selection {
        let (target, sending, bar) = (self.command.target(), self.command.sending(), self.bar.clone());
        let selection = self.dead_letters.select(&target.queue, filter).accept_risk(target.yes);
        selection.dry_run(sending.dry_run).rate(sending.rate).stop_on(self.stop.clone()).on_progress(move |report| {
            bar.set_length(report.total);
            bar.set_position(report.read);
        })
    }

    /// Standard output, which the bar would write across.
    fn stdout(&self) -> impl Write {
        if io::IsTerminal::is_terminal(&io::stdout()) {
            self.bar.finish_and_clear();
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        BufWriter::new(io::stdout())
    }

    async fn warn_of_risk(&self) -> Result<()> {
        let queue = &self.command.target().queue;
        if !self.dead_letters.inspect(queue).await?.safe_to_look {
            eprintln!("warning: the delivery limit of {queue:?} is unknown, so looking at it can delete letters");
        }
        Ok(())
    }

    async fn list(&self, selection: &Selection) -> Result<Report> {
        let (target, listing) = (self.command.target(), selection.list().await?);
        let mut out = self.stdout();
        if target.json {
            writeln!(out, "{}", printable_json(&listing)?)?;
        } else {
            text::listing(&mut out, &target.queue, &listing)?;
        }
        out.flush()?;
        Ok(listing.report)
    }

    async fn show(&self) -> Result<Report> {
        let filter = self.command.target().filter();
        let most = filter.limit.unwrap_or(SHOWN_BY_DEFAULT);
        let (mut out, mut shown) = (self.stdout(), 0);
        let show = |letter| {
            if shown == most {
                return Ok(());
            }
            shown += 1;
            text::letter(&mut out, &letter)
        };
        let report = self.select(filter).look(show).await?;
        let more = if shown < report.matched { " Filter them, or raise --limit, to see others." } else { "" };
        writeln!(out, "Shown: {shown} of {}.{more}", text::letters(report.total))?;
        out.flush()?;
        Ok(report)
    }

    async fn import(&self, selection: &Selection, path: Option<&Path>) -> Result<Report> {
        let Some(path) = path else { return Ok(selection.import(io::stdin().lock()).await?) };
        let mut file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
        // Checked whole first: an import that broke off could not be repeated without duplicates.
        if file.metadata()?.is_file() && !self.command.sending().dry_run {
            let check = self.select(Filter::default()).dry_run(true).on_progress(|_| ());
            let checked = check.import(BufReader::new(&file)).await;
            let total =
                checked.map_err(|error| anyhow!("{}. Nothing was imported", printable(&error.to_string())))?.read;
            file.rewind()?;
            let bar = self.bar.clone();
            bar.set_length(total);
            let counted = self.select(self.command.target().filter()).on_progress(move |it| bar.set_position(it.read));
            return Ok(counted.import(BufReader::new(file)).await?);
        }
        Ok(selection.import(BufReader::new(file)).await?)
    }

    /// Prints what was done, which `count` counts.
    fn tell(&self, verb: &str, report: Report, count: fn(&Report) -> u64) -> Result<Report> {
        let (mut out, dry_run) = (self.stdout(), self.command.sending().dry_run);
        if self.command.target().json {
            let mut json = serde_json::to_value(&report)?;
            json["dry_run"] = dry_run.into();
            writeln!(out, "{}", printable_json(&json)?)?;
        } else {
            let verb = if dry_run { format!("would be {verb}") } else { verb.to_owned() };
            writeln!(out, "{} of {} {verb}", count(&report), text::letters(report.total))?;
            report.stayed.iter().try_for_each(|(why, count)| writeln!(out, "{count} left: {}", printable(why)))?;
        }
        out.flush()?;
        Ok(report)
    }

    /// The exit code tells a script whether all was done.
    fn judge(&self, report: &Report) -> Result<()> {
        ensure!(!report.stopped, "interrupted. No letter is lost");
        if report.read < report.total {
            let missed = text::letters(report.total - report.read);
            eprintln!("warning: {missed} expired meanwhile, or went to another consumer");
        }
        let stayed = report.stayed.values().sum();
        ensure!(
            stayed == 0 || self.command.sending().dry_run,
            "{} could not be replayed. --to QUEUE sends letters to a queue of your choice",
            text::letters(stayed)
        );
        Ok(())
    }
}

/// `-` stands for a standard stream.
fn named(file: Option<&Path>) -> Option<&Path> {
    file.filter(|path| *path != Path::new("-"))
}

/// The file appears only once it is whole and on disk, because a purge may follow. Only its owner can read it.
async fn export(selection: &Selection, path: &Path) -> Result<Report> {
    ensure!(!path.exists(), "{path:?} exists, and may be the only copy of its letters. Name another file");
    let cannot_write = || format!("cannot write {path:?}");
    let folder = std::path::absolute(path)?.with_file_name("");
    let file = NamedTempFile::new_in(folder).with_context(cannot_write)?;
    let report = selection.export(BufWriter::new(&file)).await?;
    ensure!(!report.stopped, "interrupted. {path:?} was not written");
    file.as_file().sync_all().with_context(cannot_write)?;
    file.persist_noclobber(path).with_context(cannot_write)?;
    Ok(report)
}

fn explain(error: DeadLetterError) -> anyhow::Error {
    let text = printable(&error.to_string());
    match (error.kind(), error.report().map_or(0, |report| report.done)) {
        (DeadLetterErrorKind::Io(kind), 0) => io::Error::new(kind, text).into(),
        (DeadLetterErrorKind::Risky, _) => anyhow!("{text}. Add --yes to go ahead"),
        (_, 0) => anyhow!(text),
        (_, done) => anyhow!("{text}. Done by then: {}", text::letters(done)),
    }
}
