//! One pass over a dead-letter queue, which hands out the selected letters batch by batch.

use std::{time::Duration, vec};

use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;

use super::{DeadLetterError, DeadLetterErrorKind, Letter, Report, Selection, pace::Pace, pages::Pages};
use crate::message::{Delivery, DeliveryTag};

/// How long a page may take at a slow rate. Far below the broker's consumer timeout.
const PAGE_TIME: Duration = Duration::from_secs(60);

pub(super) struct Pass<'a> {
    pub(super) report: Report,
    selection: &'a Selection,
    pages: Pages<'a>,
    page: vec::IntoIter<Delivery>,
    pace: Pace,
    started: Timestamp,
    _turn: OwnedMutexGuard<()>,
}

impl<'a> Pass<'a> {
    pub(super) async fn begin(selection: &'a Selection, pace: Pace) -> Result<Self, DeadLetterError> {
        let Selection { client, queue, .. } = selection;
        let _turn = client.turn(queue).await;
        let summary = client.inspect(queue).await?;
        if !summary.safe_to_look && !selection.accept_risk {
            let text = format!(
                "looking at {queue:?} can delete letters. It was not declared as a listener declares a dead-letter \
                 queue, or this user may not configure it, so its delivery limit is unknown. Each look counts as a \
                 delivery, and by default a quorum queue drops a letter after 20. An auto-delete queue is deleted \
                 by the first look"
            );
            return Err(DeadLetterError::new(DeadLetterErrorKind::Risky, text));
        }
        let report = Report { total: summary.letters, ..Report::default() };
        let pages = Pages::new(&*client.broker, queue, report.total);
        Ok(Self { report, selection, pages, page: Default::default(), pace, started: Timestamp::now(), _turn })
    }

    /// It reads to the end even past the filter's limit, because only a whole look keeps the order.
    pub(super) async fn next_batch(&mut self) -> Result<Option<Vec<(DeliveryTag, Letter)>>, DeadLetterError> {
        let mut batch = Vec::new();
        while batch.is_empty() {
            if !self.selection.carry_on(&mut self.report) {
                return Ok(None);
            }
            if self.page.len() == 0 {
                self.page = self.pages.next(self.pace.letters_in(PAGE_TIME)).await?.into_iter();
                if self.page.len() == 0 {
                    return Ok(None);
                }
            }
            while batch.len() < self.pace.batch_size()
                && let Some(delivery) = self.page.next()
            {
                let (tag, letter) = (delivery.tag, Letter::from(delivery));
                self.report.read += 1;
                if self.selection.filter.takes(&letter, self.report.matched, self.started) {
                    self.report.matched += 1;
                    batch.push((tag, letter));
                }
            }
        }
        if self.selection.stop.run_until_cancelled(self.pace.wait_for(batch.len())).await.is_none() {
            self.report.stopped = true;
            return Ok(None);
        }
        self.pages.check_held()?;
        Ok(Some(batch))
    }

    /// Counts these letters of the latest batch as done and, unless this is a dry run, removes them.
    pub(super) fn remove(&mut self, tags: &[DeliveryTag]) {
        self.report.done += tags.len() as u64;
        if !self.selection.dry_run {
            self.pages.remove(tags);
        }
    }

    /// To be called after a failure too, so that what was removed stays removed and the rest keeps its order.
    pub(super) async fn end(self, outcome: Result<(), DeadLetterError>) -> Result<Report, DeadLetterError> {
        match outcome.and(self.pages.give_back().await) {
            Ok(()) => Ok(self.report),
            Err(error) => Err(error.after(self.report)),
        }
    }
}
