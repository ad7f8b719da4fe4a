//! Which messages can share a channel.
//!
//! The broker answers some messages by closing the channel, which loses the confirms of all the others in
//! flight. So a message that is unlike any that the broker has accepted travels alone.

use std::collections::HashSet;

use crate::{
    broker::DIRECT_REPLY_TO,
    message::{HeaderValue, Outgoing},
};

/// Far below any `max_message_size` in use; the default is 16 MiB.
const SURELY_SMALL_ENOUGH: usize = 64 << 10;
/// The broker's limit, ten years.
const LONGEST_EXPIRATION_MS: u64 = 315_360_000_000;
/// Reply addresses come from outside, so there may be any number.
const MOST_NAMES: usize = 4096;

#[derive(Default)]
pub(super) struct Proven {
    exchanges: HashSet<String>,
    users: HashSet<String>,
    largest_body: usize,
    direct_reply_to: bool,
}

impl Proven {
    pub(super) fn covers(&self, Outgoing { exchange, properties, body, .. }: &Outgoing) -> bool {
        let is_list = |name| properties.headers.get(name).is_none_or(|keys| matches!(keys, HeaderValue::Array(_)));
        self.exchanges.contains(exchange)
            && body.len() <= self.largest_body.max(SURELY_SMALL_ENOUGH)
            && properties.user_id.as_ref().is_none_or(|user| self.users.contains(user))
            && properties
                .expiration
                .as_ref()
                .is_none_or(|ms| ms.parse().is_ok_and(|ms: u64| ms <= LONGEST_EXPIRATION_MS))
            && (self.direct_reply_to || properties.reply_to.as_deref() != Some(DIRECT_REPLY_TO))
            && is_list("CC")
            && is_list("BCC")
    }

    /// The channel survived this message.
    pub(super) fn learn(&mut self, Outgoing { exchange, properties, body, .. }: &Outgoing) {
        if self.exchanges.len() + self.users.len() >= MOST_NAMES {
            *self = Self::default();
        }
        self.exchanges.insert(exchange.clone());
        self.users.extend(properties.user_id.clone());
        self.largest_body = self.largest_body.max(body.len());
        self.direct_reply_to |= properties.reply_to.as_deref() == Some(DIRECT_REPLY_TO);
    }
}
