//! Everything about a message follows from its number.

const KEYS: usize = 101;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Plain,
    Keyed,
    Inbox,
}

impl Queue {
    pub(crate) const ALL: [Self; 3] = [Self::Plain, Self::Keyed, Self::Inbox];

    /// One message in 25 goes to the inbox, because a transaction costs about ten times the CPU.
    pub(crate) fn of(number: usize) -> Self {
        match number % 25 {
            0 => Self::Inbox,
            rest if rest % 2 == 0 => Self::Keyed,
            _ => Self::Plain,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Keyed => "keyed",
            Self::Inbox => "inbox",
        }
    }
}

pub(crate) fn key(number: usize) -> usize {
    number % KEYS
}

/// Whether its handler refuses it, so that it belongs in the dead-letter queue.
pub(crate) fn is_bad(number: usize) -> bool {
    number % 4999 == 4998
}

pub(crate) fn body(number: usize) -> String {
    let fate = match number {
        _ if is_bad(number) => "bad",
        _ if number.is_multiple_of(997) => "fails-once",
        _ if number.is_multiple_of(53) => "slow",
        _ => "quick",
    };
    format!(r#"{{"number":{number},"key":{},"fate":"{fate}"}}"#, key(number))
}

pub(crate) fn number_in(body: &[u8]) -> Option<usize> {
    str::from_utf8(body).ok()?.strip_prefix(r#"{"number":"#)?.split(',').next()?.parse().ok()
}
