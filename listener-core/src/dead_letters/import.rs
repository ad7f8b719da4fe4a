//! Puts exported letters into a dead-letter queue.

use std::io::{BufRead, Read};

use jiff::Timestamp;

use super::{DeadLetterError, DeadLetterErrorKind, Letter, Report, Selection, line, pace::MOST_BYTES_AT_ONCE};
use crate::{
    broker::{Purpose, Queue},
    message::stored::cut,
};

/// Room for a body of 128 MiB, the largest that any RabbitMQ allows by default, with every byte escaped.
const LONGEST_LINE: u64 = 260 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Selection {
    /// Adds the letters of an export to the dead-letter queue, in order, and declares that queue if it is missing.
    ///
    /// It ends at the first line that is not a letter, when earlier ones may have been sent. A dry run finds such
    /// a line beforehand.
    pub async fn import(&self, input: impl BufRead) -> Result<Report, DeadLetterError> {
        let mut report = Report::default();
        match self.import_all(Lines { input, number: 0 }, &mut report).await {
            Ok(()) => Ok(report),
            Err(error) => Err(error.after(report)),
        }
    }

    async fn import_all(&self, mut lines: Lines<impl BufRead>, report: &mut Report) -> Result<(), DeadLetterError> {
        let (mut pace, started) = (self.pace(), Timestamp::now());
        let mut missing = self.client.facts(&self.queue).await?.is_none();
        while self.carry_on(report) {
            let (mut numbers, mut batch, mut bytes) = (Vec::new(), Vec::new(), 0);
            while batch.len() < pace.batch_size()
                && bytes < MOST_BYTES_AT_ONCE
                && let Some(letter) = lines.next()?
            {
                report.read += 1;
                report.total += 1;
                if self.filter.takes(&letter, report.matched, started) {
                    report.matched += 1;
                    bytes += letter.body.len();
                    numbers.push(lines.number);
                    batch.push(letter.for_import(&self.queue));
                }
            }
            if batch.is_empty() {
                break;
            }
            if self.stop.run_until_cancelled(pace.wait_for(batch.len())).await.is_none() {
                continue;
            }
            if missing && !self.dry_run {
                self.client.broker.channel(Purpose::Consume).await?.declare_queue(&Queue::keeping(&self.queue)).await?;
                missing = false;
            }
            let results = self.send(batch).await;
            report.done += results.iter().flatten().count() as u64;
            if let Some((number, Err(error))) = numbers.into_iter().zip(results).find(|(_, result)| result.is_err()) {
                let text = format!("the letter on line {number} was not confirmed: {error}");
                return Err(DeadLetterError::new(DeadLetterErrorKind::Broker, text));
            }
        }
        Ok(())
    }
}

struct Lines<R> {
    input: R,
    /// Of the line that was read last.
    number: u64,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<Letter>, DeadLetterError> {
        loop {
            let mut bytes = Vec::new();
            let length = self.input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64;
            self.number += 1;
            let letter = match bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii_end() {
                _ if length == 0 => return Ok(None),
                _ if length == LONGEST_LINE => Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20)),
                [] => continue,
                text => line::read(text),
            };
            return letter.map(Some).map_err(|why| {
                let text = format!("line {} is not an exported letter: {}", self.number, cut(&why, 400));
                DeadLetterError::new(DeadLetterErrorKind::Invalid, text)
            });
        }
    }
}
