//! A channel to publish on and, for requests, the consumer of its direct replies.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::reply::Callers;
use crate::broker::{Broker, BrokerError, Channel, ConsumerSpec, DIRECT_REPLY_TO, Purpose};

/// Replies come only by the channel of their request, so a caller keeps the outlet until it has its own.
pub(super) struct Outlet {
    pub channel: Arc<dyn Channel>,
    /// Cancelled when no more replies can come, even if their reader panicked.
    pub deaf: CancellationToken,
    reader: Option<AbortOnDropHandle<()>>,
}

impl Outlet {
    pub(super) async fn open(broker: Arc<dyn Broker>, callers: Option<Arc<Callers>>) -> Result<Self, BrokerError> {
        let channel = broker.channel(Purpose::Publish).await?;
        let mut outlet = Self { channel, deaf: CancellationToken::new(), reader: None };
        if let Some(callers) = callers {
            let (queue, tag) = (DIRECT_REPLY_TO.to_owned(), "replies".to_owned());
            let consumer = ConsumerSpec { queue, tag, no_ack: true, ..ConsumerSpec::default() };
            let mut replies = outlet.channel.consume(&consumer).await?;
            let hearing = outlet.deaf.clone().drop_guard();
            outlet.reader = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                let _hearing = hearing;
                while let Some(Ok(reply)) = replies.next().await {
                    callers.hand_over(reply);
                }
            })));
        }
        Ok(outlet)
    }

    pub(super) fn is_usable(&self) -> bool {
        self.channel.is_open() && (self.reader.is_none() || !self.deaf.is_cancelled())
    }

    /// Whether closing the channel would lose somebody's reply.
    pub(super) fn is_awaited(self: &Arc<Self>) -> bool {
        self.reader.is_some() && Arc::strong_count(self) > 1
    }
}
