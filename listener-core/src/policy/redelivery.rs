//! What to do with a message that keeps coming back.
//!
//! A quorum queue counts every return of a prefetched message, run or not, so the count alone cannot tell a
//! message that crashes the process from its neighbours. Suspects are therefore run alone before they are blamed.

use std::time::Duration;

/// A channel on which no worn message has come for this long has worked them off.
pub(crate) const CALM: Duration = Duration::from_secs(2);

/// From this count a message is a suspect.
const SUSPECT_FROM: u32 = 5;

/// A suspect that was running alone at this many crashes is the culprit.
const STRIKES_IN_SUSPECTS_QUEUE: u32 = 5;

/// Fewer for an ordered listener, whose whole window pays for each.
pub(crate) const STRIKES_IN_PLACE: u32 = 3;

/// The limit of a quorum queue that sets none, since RabbitMQ 4.0.
pub(crate) const DEFAULT_DELIVERY_LIMIT: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Run,
    /// Move it to the suspects queue, which resets its count.
    SetAside,
    /// Move it to the back of its own queue, which resets its count.
    MoveToTail,
    /// Run it while no other call runs.
    RunAlone,
    /// Run it alone in its turn, after leaving a note on the broker that names it.
    RunAloneAfterNote,
    DeadLetter,
}

/// For a delivery from the listener's own queue. `limit` is the count past which the broker drops it. `excused` is
/// how often this process has itself given messages back: those returns were no crashes.
pub(crate) fn treatment(count: u32, excused: u32, limit: u32, ordered: bool) -> Treatment {
    let is_suspect = count.saturating_sub(excused) >= SUSPECT_FROM.min(limit.div_ceil(2)).max(1);
    match (ordered, is_suspect) {
        (false, true) => Treatment::SetAside,
        (false, false) if is_worn(count, limit) => Treatment::MoveToTail,
        // Not losing wins over handling: the next returns would drop it.
        (true, _) if is_nearly_dropped(count, limit) => Treatment::DeadLetter,
        (true, true) => Treatment::RunAloneAfterNote,
        (_, false) => Treatment::Run,
    }
}

/// For a delivery from the suspects queue. `survived` says that this process has had it before, and still runs.
pub(crate) fn treatment_of_suspect(count: u32, survived: bool) -> Treatment {
    if count >= STRIKES_IN_SUSPECTS_QUEUE && !survived { Treatment::DeadLetter } else { Treatment::RunAlone }
}

/// Whether messages with this count can be given back once more and still have half of their limit left for crashes.
pub(crate) fn can_afford_return(count: u32, limit: u32) -> bool {
    count < limit / 2
}

/// Whether a message has used up half of its limit.
pub(crate) fn is_worn(count: u32, limit: u32) -> bool {
    count > 0 && !can_afford_return(count, limit)
}

/// Whether this may be the last that anybody sees of a message.
pub(crate) fn is_nearly_dropped(count: u32, limit: u32) -> bool {
    count > 0 && count.saturating_add(1) >= limit
}

/// The highest count that messages may have once a channel is lost. `before` is that of the channel before, and `seen`
/// the highest that came by. The broker also counts what was still on its way, so only a calm channel clears `before`.
pub(crate) fn wear_after_loss(before: u32, seen: u32, was_calm: bool) -> u32 {
    if was_calm { seen } else { seen.max(before) }.saturating_add(1)
}

#[cfg(test)]
mod tests {
    use super::{Treatment::*, *};

    #[test]
    fn a_count_alone_never_dead_letters_an_unordered_message() {
        assert_eq!([0, 4, 5, 1000].map(|count| treatment(count, 0, 20, false)), [Run, Run, SetAside, SetAside]);
    }

    #[test]
    fn an_ordered_message_is_dead_lettered_before_the_broker_would_drop_it() {
        let treatments = [4, 5, 18, 19].map(|count| treatment(count, 0, 20, true));
        assert_eq!(treatments, [Run, RunAloneAfterNote, RunAloneAfterNote, DeadLetter]);
        assert_eq!(treatment(0, 0, 0, true), Run);
    }

    #[test]
    fn returns_that_this_process_survived_make_no_suspects_but_still_near_the_limit() {
        assert_eq!([9, 10].map(|count| treatment(count, 10, 20, false)), [Run, MoveToTail]);
        assert_eq!([18, 19].map(|count| treatment(count, 19, 20, true)), [Run, DeadLetter]);
    }

    #[test]
    fn losses_add_up_unseen_until_a_channel_is_calm() {
        let wear = (0..10).fold(0, |wear, _| wear_after_loss(wear, 0, false));
        assert!(is_worn(wear, 20) && !is_worn(wear - 1, 20));
        assert_eq!([0, 12].map(|seen| wear_after_loss(wear, seen, true)), [1, 13]);
    }

    #[test]
    fn lost_connections_are_not_blamed_on_a_suspect() {
        assert_eq!(treatment_of_suspect(9, true), RunAlone);
        assert_eq!(treatment_of_suspect(5, false), DeadLetter);
    }
}
