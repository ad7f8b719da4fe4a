//! The publishes of one channel that the broker has not answered for yet.

use std::{collections::BTreeMap, mem};

use tokio::sync::oneshot;

use super::refusal;
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    message::{Delivery, Outgoing},
};

pub(super) type Outcome = Result<(), BrokerError>;

#[derive(Default)]
pub(super) struct Confirms {
    /// The broker numbers a channel's publishes from 1.
    published: u64,
    /// Bounded by the publisher.
    waiting: BTreeMap<u64, Waiting>,
}

struct Waiting {
    message: Outgoing,
    returned: bool,
    outcome: oneshot::Sender<Outcome>,
}

impl Confirms {
    /// To be called in the order in which messages are sent.
    pub(super) fn expect(&mut self, message: Outgoing) -> oneshot::Receiver<Outcome> {
        let (outcome, receiver) = oneshot::channel();
        self.published += 1;
        self.waiting.insert(self.published, Waiting { message, returned: false, outcome });
        receiver
    }

    /// A return comes before its confirm and has no number, so it is recognised by its content. Messages that are
    /// alike in every way all count as returned: that may cost a duplicate, where a guess could cost a message.
    pub(super) fn returned(&mut self, returned: &Delivery) {
        let same_but_for_properties = |sent: &Outgoing| {
            sent.body == returned.body && sent.routing_key == returned.routing_key && sent.exchange == returned.exchange
        };
        // The broker may have changed the properties: it removes `BCC`, and can be told to add a timestamp.
        let _ = self.mark(|sent| same_but_for_properties(sent) && sent.properties == returned.properties)
            || self.mark(same_but_for_properties)
            || self.mark(|_| true);
    }

    fn mark(&mut self, matches: impl Fn(&Outgoing) -> bool) -> bool {
        let mut found = false;
        for waiting in self.waiting.values_mut().filter(|waiting| waiting.message.mandatory) {
            if matches(&waiting.message) {
                waiting.returned = true;
                found = true;
            }
        }
        found
    }

    /// Takes an ack, or a nack if not `accepted`. With `multiple`, it covers all up to `number`, and zero covers all.
    pub(super) fn answered(&mut self, number: u64, multiple: bool, accepted: bool) {
        if !multiple {
            return self.waiting.remove(&number).into_iter().for_each(|waiting| waiting.answer(accepted));
        }
        while let Some(first) = self.waiting.first_entry().filter(|first| number == 0 || *first.key() <= number) {
            first.remove().answer(accepted);
        }
    }

    /// Gives `cause` to the messages that brought it about. For their neighbours the channel merely closed.
    pub(super) fn fail(&mut self, cause: &BrokerError) {
        let alone = self.waiting.len() == 1;
        let words = cause.to_string();
        for waiting in mem::take(&mut self.waiting).into_values() {
            let blamed = alone || refusal::names(&words, &waiting.message);
            let _ = waiting.outcome.send(Err(if blamed { cause.clone() } else { refusal::closed(cause) }));
        }
    }
}

impl Waiting {
    fn answer(self, accepted: bool) {
        let Outgoing { exchange, routing_key, .. } = &self.message;
        let error = |kind, what| {
            Err(BrokerError::new(kind, format!("the message to exchange {exchange:?} with key {routing_key:?} {what}")))
        };
        let _ = self.outcome.send(match (self.returned, accepted) {
            (true, _) => error(BrokerErrorKind::Unroutable, "reached no queue"),
            (false, false) => error(BrokerErrorKind::Refused, "was refused by a queue, which may be full"),
            (false, true) => Ok(()),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::DeliveryTag;

    const UNROUTABLE: Option<BrokerErrorKind> = Some(BrokerErrorKind::Unroutable);

    fn message(key: &str, header: &str) -> Outgoing {
        let mut message = Outgoing { routing_key: key.to_owned(), mandatory: true, ..Outgoing::default() };
        message.properties.headers.insert(header.to_owned(), true.into());
        message
    }

    /// Returns one message, and then confirms all with one ack.
    fn outcomes<const N: usize>(sent: [Outgoing; N], returned: Outgoing) -> [Option<BrokerErrorKind>; N] {
        let mut confirms = Confirms::default();
        let outcomes = sent.map(|message| confirms.expect(message));
        let Outgoing { exchange, routing_key, properties, body, .. } = returned;
        let (tag, queue) = (DeliveryTag(0), "".into());
        confirms.returned(&Delivery { tag, queue, exchange, routing_key, redelivered: false, properties, body });
        confirms.answered(N as u64, true, true);
        outcomes.map(|mut outcome| outcome.try_recv().unwrap().err().map(|error| error.kind()))
    }

    #[test]
    fn a_return_fails_the_message_that_it_holds() {
        let sent = [message("a", "x"), message("b", "y"), message("b", "x")];
        assert_eq!(outcomes(sent, message("b", "x")), [None, None, UNROUTABLE]);
    }

    #[test]
    fn a_return_is_recognised_after_the_broker_changed_its_headers() {
        assert_eq!(outcomes([message("a", "x"), message("b", "BCC")], message("b", "time")), [None, UNROUTABLE]);
    }

    #[test]
    fn no_message_that_may_be_the_returned_one_counts_as_safe() {
        assert_eq!(outcomes([message("a", "x"), message("a", "x")], message("a", "x")), [UNROUTABLE; 2]);
    }
}
