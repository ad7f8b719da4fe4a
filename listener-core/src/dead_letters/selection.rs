use std::{fmt, io, io::Write};

use listener_config::Rate;
use tokio_util::sync::CancellationToken;

use super::{
    DeadLetterError, DeadLetters, Filter, Letter, Listing, Report, listing::Groups, pace::Pace, pass::Pass,
    printable_json,
};

/// Some letters of one dead-letter queue, and what can be done with them.
///
/// Everything but an import reads the whole queue, in bounded memory. Dropping a future loses no letter, but may
/// change the order of those that stay; [`Selection::stop_on`] at least leaves none in two queues.
#[must_use]
pub struct Selection {
    pub(super) client: DeadLetters,
    pub(super) queue: String,
    pub(super) filter: Filter,
    pub(super) accept_risk: bool,
    pub(super) dry_run: bool,
    pub(super) stop: CancellationToken,
    rate: Option<Rate>,
    progress: Box<dyn Fn(&Report) + Send + Sync>,
}

impl Selection {
    pub(super) fn new(client: DeadLetters, queue: String, filter: Filter) -> Self {
        let (accept_risk, dry_run, stop, rate) = Default::default();
        Self { client, queue, filter, accept_risk, dry_run, stop, rate, progress: Box::new(|_| ()) }
    }

    /// Whether to look even at a queue whose delivery limit is unknown, which can delete letters.
    pub fn accept_risk(self, accept_risk: bool) -> Self {
        Self { accept_risk, ..self }
    }

    /// Whether a replay, purge or import only reports what it would do.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// The most letters that a replay or an import sends in a period.
    pub fn rate(self, rate: impl Into<Option<Rate>>) -> Self {
        Self { rate: rate.into(), ..self }
    }

    /// Calls `progress` at the start and after each batch.
    pub fn on_progress(self, progress: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Ends the work after the batch under way once `stop` is cancelled, with [`Report::stopped`] set.
    pub fn stop_on(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Gives each letter to `visit`, oldest first. The letters stay.
    pub async fn look(&self, mut visit: impl FnMut(Letter) -> io::Result<()>) -> Result<Report, DeadLetterError> {
        let mut pass = Pass::begin(self, Pace::new(None)).await?;
        let work = async {
            while let Some(batch) = pass.next_batch().await? {
                batch.into_iter().try_for_each(|(_, letter)| visit(letter))?;
            }
            Ok(())
        };
        let outcome = work.await;
        pass.end(outcome).await
    }

    /// Counts the letters by cause, queue and listener. They stay.
    pub async fn list(&self) -> Result<Listing, DeadLetterError> {
        let mut groups = Groups::default();
        let count = |letter: Letter| {
            groups.add(letter.origin);
            Ok(())
        };
        let report = self.look(count).await?;
        Ok(groups.into_listing(report))
    }

    /// The letters themselves, which stay. Set [`Filter::limit`], since they are all in memory.
    pub async fn show(&self) -> Result<Vec<Letter>, DeadLetterError> {
        let mut letters = Vec::new();
        let keep = |letter| {
            letters.push(letter);
            Ok(())
        };
        self.look(keep).await?;
        Ok(letters)
    }

    /// Writes a line of JSON for each letter, which [`Selection::import`] reads. The letters stay.
    pub async fn export(&self, mut out: impl Write) -> Result<Report, DeadLetterError> {
        let report = self.look(|letter| writeln!(out, "{}", printable_json(&letter)?)).await?;
        out.flush()?;
        Ok(report)
    }

    /// Deletes the letters.
    pub async fn purge(&self) -> Result<Report, DeadLetterError> {
        let mut pass = Pass::begin(self, Pace::new(None)).await?;
        let work = async {
            while let Some(batch) = pass.next_batch().await? {
                pass.remove(&batch.into_iter().map(|(tag, _)| tag).collect::<Vec<_>>());
            }
            Ok(())
        };
        let outcome = work.await;
        pass.end(outcome).await
    }

    pub(super) fn pace(&self) -> Pace {
        Pace::new(self.rate.filter(|_| !self.dry_run))
    }

    /// Reports progress, and tells whether to go on.
    pub(super) fn carry_on(&self, report: &mut Report) -> bool {
        report.stopped = self.stop.is_cancelled();
        (self.progress)(report);
        !report.stopped
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection").field("queue", &self.queue).field("filter", &self.filter).finish_non_exhaustive()
    }
}
