//! Decides, inside the transaction, which of a call's deliveries reach the handler.

mod inbox;
mod newest;

use std::{
    any::TypeId,
    collections::{BTreeMap, HashSet},
    sync::OnceLock,
};

pub(crate) use inbox::IdReader;
pub use inbox::IdSource;
use listener_core::{
    handler::{Meta, Outcome, Skipped},
    message::Failure,
};
pub(crate) use newest::VersionReader;
pub use newest::Versioned;

use crate::{Database, database::Parameter, key::Key, version::Version};

/// What one handler's options ask for. They are set up after its `Tx`, which is why they are filled in later.
#[derive(Default)]
pub(crate) struct Screens {
    pub(crate) id: OnceLock<IdReader>,
    pub(crate) version: OnceLock<VersionReader>,
}

/// The deliveries of one call on their way through the screens.
pub(crate) struct Screening {
    /// For each delivery its outcome, or `None` while it is still meant for the handler.
    pub(crate) outcomes: Vec<Option<Outcome>>,
    ids: Vec<(usize, Key)>,
    versions: Vec<(usize, Key, Version)>,
}

impl Screens {
    /// Reads ids and versions, and fails the deliveries that have none.
    pub(crate) fn read(&self, deliveries: &[Meta]) -> Screening {
        let (mut ids, mut versions) = (Vec::new(), Vec::new());
        let mut read = |place, meta| {
            let id = self.id.get().map(|reader| reader.read(meta)).transpose()?;
            let version = self.version.get().map(|reader| reader.read(meta)).transpose()?;
            ids.extend(id.map(|id| (place, id)));
            versions.extend(version.map(|(key, version)| (place, key, version)));
            Ok::<_, Failure>(())
        };
        let outcomes =
            deliveries.iter().enumerate().map(|(place, meta)| read(place, meta).err().map(Outcome::Failed)).collect();
        Screening { outcomes, ids, versions }
    }
}

impl Screening {
    pub(crate) fn is_settled(&self) -> bool {
        self.outcomes.iter().all(Option::is_some)
    }

    /// Records ids and versions, and skips what was not new. A rival transaction waits here until this one ends.
    // Both tables are written in key order, so that two batches cannot deadlock on them.
    pub(crate) async fn record<Db: Database>(
        &mut self,
        connection: &mut Db::Connection,
        listener: &str,
    ) -> sqlx::Result<()> {
        let first_with_id: BTreeMap<_, _> = self.ids.iter().rev().map(|(place, id)| (id.as_str(), *place)).collect();
        if !first_with_id.is_empty() {
            let parameters = [Parameter::Text(listener), Parameter::Texts(first_with_id.keys().copied().collect())];
            let rows = Db::fetch(connection, Db::SQL.record_ids, &parameters).await?;
            skip_others(&mut self.outcomes, &places::<Db>(&rows, &first_with_id)?, Skipped::Duplicate);
        }

        let mut candidates: Vec<_> =
            self.versions.iter().filter(|(place, ..)| self.outcomes[*place].is_none()).collect();
        candidates.sort_by(|(_, key, version), (_, other_key, other)| key.cmp(other_key).then(other.cmp(version)));
        candidates.dedup_by_key(|(_, key, _)| key);
        if !candidates.is_empty() {
            let (keys, versions) = candidates.iter().map(|(_, key, version)| (key.as_str(), version.as_str())).unzip();
            let parameters = [Parameter::Text(listener), Parameter::Texts(keys), Parameter::Texts(versions)];
            let rows = Db::fetch(connection, Db::SQL.record_versions, &parameters).await?;
            let newest_of_key = candidates.iter().map(|(place, key, _)| (key.as_str(), *place)).collect();
            skip_others(&mut self.outcomes, &places::<Db>(&rows, &newest_of_key)?, Skipped::Outdated);
        }
        Ok(())
    }
}

/// The places in the call of the keys that a statement returned.
fn places<Db: Database>(rows: &[Db::Row], by_key: &BTreeMap<&str, usize>) -> sqlx::Result<HashSet<usize>> {
    let changed = || sqlx::Error::Protocol("the database returned a key that it was not given".into());
    rows.iter().map(|row| by_key.get(Db::text(row, 0)?).copied().ok_or_else(changed)).collect()
}

fn skip_others(outcomes: &mut [Option<Outcome>], passed: &HashSet<usize>, why: Skipped) {
    for (_, outcome) in outcomes.iter_mut().enumerate().filter(|(place, _)| !passed.contains(place)) {
        outcome.get_or_insert(Outcome::Skipped(why));
    }
}

/// The part of a producer's batch, for a closure that reads the properties, which all parts share.
fn part_unless_body<Source: 'static>(meta: &Meta) -> Option<u32> {
    meta.part().filter(|_| TypeId::of::<Source>() == TypeId::of::<Meta>())
}
