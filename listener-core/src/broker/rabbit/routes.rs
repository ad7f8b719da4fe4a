//! Takes each channel's frames to its consumers and publishers.

use std::{collections::BTreeMap, sync::Arc, task::Waker};

use bytes::Buf;
use lapin::protocol::constants::{FRAME_BODY, FRAME_HEADER};

use super::{
    arrivals::Arrivals,
    conduit::ChannelState,
    refusal::{self, Refusal},
    wire::{
        BASIC, decode,
        frame::{Frame, Malformed},
    },
};
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    message::Delivery,
};

const CHANNEL_CLOSE: (u16, u16) = (20, 40);
const CHANNEL_CLOSE_OK: (u16, u16) = (20, 41);
const CANCEL: (u16, u16) = (BASIC, 30);
const CANCEL_OK: (u16, u16) = (BASIC, 31);
const RETURN: (u16, u16) = (BASIC, 50);
const DELIVER: (u16, u16) = (BASIC, 60);
const ACK: (u16, u16) = (BASIC, 80);
const NACK: (u16, u16) = (BASIC, 120);

/// The most that is allocated for a body on the strength of its announced size alone.
const MAX_RESERVED: usize = 128 << 20;

/// The open channels of a connection, by number.
#[derive(Default)]
pub(super) struct Routes(BTreeMap<u16, Box<Route>>);

struct Route {
    state: Arc<ChannelState>,
    consumers: BTreeMap<Box<[u8]>, Arc<Arrivals>>,
    arriving: Option<Arriving>,
}

/// A message of which more frames are due.
struct Arriving {
    message: Delivery,
    /// `None` for a return.
    arrivals: Option<Arc<Arrivals>>,
    body: Vec<u8>,
    size: usize,
}

/// Who else must see a frame.
pub(super) enum Onward {
    Nobody,
    Lapin,
    /// A `channel.close` without the broker's words. Cut in mid-character, they would make lapin fail the connection.
    LapinWithoutWords,
}

impl Routes {
    pub(super) fn add(&mut self, state: ChannelState) -> Arc<ChannelState> {
        let state = Arc::new(state);
        self.0.insert(state.id, Box::new(Route { state: state.clone(), consumers: BTreeMap::new(), arriving: None }));
        state
    }

    /// To be called before the consumer is asked for. If the channel has ended, so do the arrivals.
    pub(super) fn subscribe(&mut self, channel: &ChannelState, tag: &str, arrivals: Arrivals) {
        if let Some(route) = self.0.get_mut(&channel.id).filter(|_| channel.is_open()) {
            // The broker refuses a tag that is in use, and its first owner must hear of that.
            route.consumers.entry(tag.as_bytes().into()).or_insert(Arc::new(arrivals));
        }
    }

    /// Ends a channel without waiting for the broker.
    pub(super) fn fail(&mut self, channel: &ChannelState, cause: &BrokerError) {
        if !channel.ended.initialized() {
            self.end(channel.id, cause, Some(cause));
        }
    }

    /// A request in flight may have caused the end, so it gets `cause`. Consumers and publishers are bystanders,
    /// except to a limit on consumers: a listener learns that from whichever of them it hears first.
    pub(super) fn fail_all(&mut self, cause: &BrokerError) {
        let concerns_all = matches!(cause.kind(), BrokerErrorKind::ConsumerLimit(_));
        let failure = if concerns_all { cause.clone() } else { refusal::closed(cause) };
        while let Some(&id) = self.0.keys().next() {
            self.end(id, cause, Some(&failure));
        }
    }

    /// Without `failure` the streams just end.
    fn end(&mut self, id: u16, cause: &BrokerError, failure: Option<&BrokerError>) {
        let Some(route) = self.0.remove(&id) else { return };
        route.state.stop_sending();
        let _ = route.state.ended.set(cause.clone());
        route.state.confirms.lock().fail(failure.unwrap_or(cause));
        if let Some(failure) = failure {
            route.consumers.values().for_each(|arrivals| arrivals.fail(failure.clone()));
        }
    }

    /// Takes a frame of any channel but zero. Readers that have a new delivery are added to `readers`.
    pub(super) fn take(&mut self, frame: &Frame<'_>, readers: &mut Vec<Waker>) -> Result<Onward, Malformed> {
        let route = self.0.get_mut(&frame.channel);
        if matches!(frame.kind, FRAME_HEADER | FRAME_BODY) {
            if let Some(route) = route {
                route.content(frame, readers)?;
            }
            return Ok(Onward::Nobody);
        }
        let mut arguments = frame.payload;
        let method = (arguments.try_get_u16()?, arguments.try_get_u16()?);
        match (method, route) {
            (DELIVER, Some(route)) => {
                // A delivery for a consumer that has ended stays unsettled until the channel closes.
                if let Some(arrivals) = route.consumers.get(decode::short(&mut arguments)?) {
                    let message = decode::delivery(arguments, arrivals.queue.clone())?;
                    route.arriving =
                        Some(Arriving { message, arrivals: Some(arrivals.clone()), body: Vec::new(), size: 0 });
                }
            }
            (RETURN, Some(route)) => {
                let message = decode::returned(arguments)?;
                route.arriving = Some(Arriving { message, arrivals: None, body: Vec::new(), size: 0 });
            }
            (ACK | NACK, Some(route)) => {
                let (number, bits) = (arguments.try_get_u64()?, arguments.try_get_u8()?);
                route.state.confirms.lock().answered(number, bits & 1 != 0, method == ACK);
            }
            (CANCEL | CANCEL_OK, Some(route)) => drop(route.consumers.remove(decode::short(&mut arguments)?)),
            (CHANNEL_CLOSE, _) => {
                let cause = Refusal::read(arguments)?.of("channel");
                self.end(frame.channel, &cause, Some(&cause));
                return Ok(Onward::LapinWithoutWords);
            }
            (CHANNEL_CLOSE_OK, _) => self.end(frame.channel, &refusal::closed("the channel was closed"), None),
            _ => {}
        }
        Ok(if matches!(method, DELIVER | RETURN | ACK | NACK) { Onward::Nobody } else { Onward::Lapin })
    }
}

impl Route {
    fn content(&mut self, frame: &Frame<'_>, readers: &mut Vec<Waker>) -> Result<(), Malformed> {
        let Some(arriving) = &mut self.arriving else { return Ok(()) };
        if frame.kind == FRAME_HEADER {
            let size = decode::content_header(frame.payload, &mut arriving.message.properties)?;
            arriving.size = size.try_into().map_err(|_| Malformed)?;
            arriving.body = Vec::with_capacity(arriving.size.min(MAX_RESERVED));
        } else {
            arriving.body.extend_from_slice(frame.payload);
        }
        if arriving.body.len() > arriving.size {
            return Err(Malformed);
        }
        if let Some(Arriving { mut message, arrivals, body, .. }) = self.arriving.take_if(|it| it.body.len() == it.size)
        {
            message.body = body.into();
            match arrivals {
                Some(arrivals) => readers.extend(arrivals.push(message)),
                None => self.state.confirms.lock().returned(&message),
            }
        }
        Ok(())
    }
}
