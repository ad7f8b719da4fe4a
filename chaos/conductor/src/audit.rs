//! The checker: compares what the broker confirmed with what became of it.

use std::collections::HashMap;

use crate::numbering::{Queue, is_bad, key};

/// Each field lists the numbers of messages.
#[derive(Clone, Default)]
pub(crate) struct Evidence {
    pub(crate) confirmed: Vec<usize>,
    /// In the order of the handlers' ends, repeats included.
    pub(crate) journal: Vec<usize>,
    /// The rows that the inbox's handler committed.
    pub(crate) effects: Vec<usize>,
    pub(crate) dead_letters: Vec<usize>,
    pub(crate) still_queued: Vec<usize>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Findings {
    pub(crate) lost: Vec<usize>,
    pub(crate) never_handled: Vec<usize>,
    pub(crate) wrongly_dead_lettered: Vec<usize>,
    /// First handled after a later message of the same key.
    pub(crate) out_of_order: Vec<usize>,
    pub(crate) duplicate_effects: Vec<usize>,
    /// Which delivery at least once allows.
    pub(crate) handled_again: usize,
}

pub(crate) fn audit(evidence: &Evidence) -> Findings {
    let Evidence { confirmed, journal, effects, dead_letters, still_queued } = evidence;
    let [is_confirmed, calls, effects, dead, queued] =
        [confirmed, journal, effects, dead_letters, still_queued].map(Tally::of);
    // A call of the inbox's handler counts only if it was committed.
    let handled = |number| if Queue::of(number) == Queue::Inbox { effects.get(number) } else { calls.get(number) };
    let those = |holds: &dyn Fn(usize) -> bool| confirmed.iter().copied().filter(|&number| holds(number)).collect();
    Findings {
        lost: those(&|number| handled(number) + dead.get(number) + queued.get(number) == 0),
        never_handled: those(&|number| handled(number) + dead.get(number) == 0 && queued.get(number) > 0),
        wrongly_dead_lettered: dead_letters.iter().copied().filter(|&number| !is_bad(number)).collect(),
        out_of_order: out_of_order(journal, &is_confirmed),
        duplicate_effects: (0..effects.0.len()).filter(|&number| effects.get(number) > 1).collect(),
        handled_again: calls.0.iter().map(|calls| calls.saturating_sub(1) as usize).sum(),
    }
}

/// A message that was not confirmed has no known place in its queue.
fn out_of_order(journal: &[usize], is_confirmed: &Tally) -> Vec<usize> {
    let (mut seen, mut latest) = (vec![false; is_confirmed.0.len()], HashMap::new());
    let keyed = journal.iter().copied().filter(|&n| Queue::of(n) == Queue::Keyed && is_confirmed.get(n) > 0);
    let first_calls = keyed.filter(|&number| !std::mem::replace(&mut seen[number], true));
    let is_late = |&number: &usize| {
        let latest = latest.entry(key(number)).or_insert(number);
        *latest = number.max(*latest);
        number < *latest
    };
    first_calls.filter(is_late).collect()
}

/// How often each number occurs.
struct Tally(Vec<u32>);

impl Tally {
    fn of(numbers: &(impl AsRef<[usize]> + ?Sized)) -> Self {
        let numbers = numbers.as_ref();
        let mut counts = vec![0; numbers.iter().max().map_or(0, |last| last + 1)];
        numbers.iter().for_each(|&number| counts[number] += 1);
        Self(counts)
    }

    fn get(&self, number: usize) -> u32 {
        self.0.get(number).copied().unwrap_or(0)
    }
}

impl Findings {
    /// What must be empty, by name.
    pub(crate) fn faults(&self) -> [(&'static str, &[usize]); 5] {
        [
            ("lost", &self.lost),
            ("left in a queue unhandled", &self.never_handled),
            ("dead-lettered although good", &self.wrongly_dead_lettered),
            ("out of order", &self.out_of_order),
            ("duplicate effects with the inbox", &self.duplicate_effects),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: usize = 1;
    const INBOX: usize = 25;
    const BAD: usize = 4998;
    /// Two messages of one key.
    const KEYED: [usize; 2] = [2, 204];

    fn audit_of(change: impl FnOnce(&mut Evidence)) -> Findings {
        let journal: Vec<_> = (0..6000).filter(|&number| !is_bad(number)).collect();
        let effects = journal.iter().copied().filter(|&number| Queue::of(number) == Queue::Inbox).collect();
        let mut evidence = Evidence {
            confirmed: (0..6000).collect(),
            journal,
            effects,
            dead_letters: vec![BAD],
            still_queued: vec![],
        };
        change(&mut evidence);
        audit(&evidence)
    }

    #[test]
    fn repeats_after_a_redelivery_are_counted_but_allowed() {
        let findings = audit_of(|evidence| evidence.journal.extend([PLAIN, KEYED[0], KEYED[1], INBOX]));
        assert_eq!(findings, Findings { handled_again: 4, ..Findings::default() });
    }

    #[test]
    fn a_missing_call_commit_or_dead_letter_is_a_loss() {
        let findings = audit_of(|evidence| {
            evidence.journal.retain(|&number| number != PLAIN);
            evidence.effects.retain(|&number| number != INBOX);
            evidence.dead_letters.clear();
        });
        assert_eq!(findings, Findings { lost: vec![PLAIN, INBOX, BAD], ..Findings::default() });
    }

    #[test]
    fn a_message_that_was_not_confirmed_may_be_missing() {
        let findings = audit_of(|evidence| {
            evidence.journal.retain(|&number| number != PLAIN);
            evidence.confirmed.retain(|&number| number != PLAIN);
        });
        assert_eq!(findings, Findings::default());
    }

    #[test]
    fn a_good_message_belongs_in_no_queue() {
        let findings = audit_of(|evidence| {
            evidence.journal.retain(|&number| number != PLAIN && number != 3);
            evidence.dead_letters.push(PLAIN);
            evidence.still_queued.push(3);
        });
        assert_eq!((findings.wrongly_dead_lettered, findings.never_handled), (vec![PLAIN], vec![3]));
    }

    #[test]
    fn an_overtaken_message_of_a_key_is_noticed() {
        assert_eq!(audit_of(|evidence| evidence.journal.swap(KEYED[0], KEYED[1])).out_of_order, [KEYED[0]]);
    }

    #[test]
    fn a_second_effect_is_noticed() {
        assert_eq!(audit_of(|evidence| evidence.effects.push(INBOX)).duplicate_effects, [INBOX]);
    }
}
