//! Sends letters back.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::{DeadLetterError, DeadLetterErrorKind, Letter, Report, Selection, client::no_such_queue, pass::Pass};
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    message::{DeliveryTag, Outgoing, stored::cut},
};

impl Selection {
    /// Sends each letter to the queue where it failed, and to no other, with its attempts reset.
    ///
    /// A letter is removed only once its copy is confirmed. One that has nowhere to go stays, and is counted in
    /// [`Report::stayed`]. Letters that arrive meanwhile are left alone, so it ends even if every one fails again.
    pub async fn replay(&self) -> Result<Report, DeadLetterError> {
        Replay { selection: self, to: None, exists: HashMap::new() }.run().await
    }

    /// [`Selection::replay`] that sends every letter to `queue`, wherever it failed.
    pub async fn replay_to(&self, queue: &str) -> Result<Report, DeadLetterError> {
        if queue == self.queue {
            let text = format!("{queue:?} is the dead-letter queue itself. Name the queue that should get the letters");
            return Err(DeadLetterError::new(DeadLetterErrorKind::Invalid, text));
        }
        self.client.facts(queue).await?.ok_or_else(|| no_such_queue(queue))?;
        Replay { selection: self, to: Some(queue), exists: HashMap::new() }.run().await
    }

    /// Sends a batch in order, unless this is a dry run, and gives each message's result.
    pub(super) async fn send(&self, messages: Vec<Outgoing>) -> Vec<Result<(), BrokerError>> {
        if self.dry_run {
            return vec![Ok(()); messages.len()];
        }
        join_all(messages.into_iter().map(|message| self.client.publisher.send_confirmed(message))).await
    }
}

struct Replay<'a> {
    selection: &'a Selection,
    to: Option<&'a str>,
    /// For each queue that a letter has named.
    exists: HashMap<String, bool>,
}

impl Replay<'_> {
    async fn run(mut self) -> Result<Report, DeadLetterError> {
        let mut pass = Pass::begin(self.selection, self.selection.pace()).await?;
        let work = async {
            while let Some(batch) = pass.next_batch().await? {
                self.send_back(batch, &mut pass).await?;
            }
            Ok(())
        };
        let outcome = work.await;
        pass.end(outcome).await
    }

    async fn send_back(
        &mut self,
        batch: Vec<(DeliveryTag, Letter)>,
        pass: &mut Pass<'_>,
    ) -> Result<(), DeadLetterError> {
        let mut stays = |why: String| *pass.report.stayed.entry(why).or_default() += 1;
        let (mut tags, mut copies) = (Vec::new(), Vec::new());
        for (tag, letter) in batch {
            match self.destination(&letter).await? {
                Ok(queue) => {
                    tags.push(tag);
                    copies.push(letter.for_replay(&queue));
                }
                Err(why) => stays(why),
            }
        }
        let (mut confirmed, mut outcome) = (Vec::new(), Ok(()));
        for (tag, result) in tags.into_iter().zip(self.selection.send(copies).await) {
            use BrokerErrorKind::{Invalid, Refused, Unroutable};
            match result {
                Ok(()) => confirmed.push(tag),
                Err(error) if matches!(error.kind(), Unroutable | Refused | Invalid) => stays(error.to_string()),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        pass.remove(&confirmed);
        Ok(outcome?)
    }

    /// The queue that a letter goes to, or why it has none.
    async fn destination(&mut self, letter: &Letter) -> Result<Result<String, String>, DeadLetterError> {
        let queue = self.to.or(letter.origin.queue.as_deref()).filter(|queue| *queue != self.selection.queue);
        let Some(queue) = queue else { return Ok(Err("it names no queue to go back to".to_owned())) };
        if !self.exists.contains_key(queue) {
            self.exists.insert(queue.to_owned(), self.selection.client.facts(queue).await?.is_some());
        }
        Ok(if self.exists[queue] {
            Ok(queue.to_owned())
        } else {
            Err(format!("its queue {:?} is gone", cut(queue, 255)))
        })
    }
}
