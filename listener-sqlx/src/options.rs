use std::sync::{Arc, OnceLock};

use listener_core::{
    container::Listener,
    handler::{KeySource, Setup},
};

use crate::{
    IdSource, Versioned,
    screen::{Screens, VersionReader},
};

/// What a `Tx` leaves for the options that follow it, which do not know its database.
#[derive(Clone)]
pub(crate) struct TxNote {
    pub(crate) screens: Arc<Screens>,
    pub(crate) start_pruning: fn(&mut Setup<'_>),
}

/// The attribute's database options, on a listener made by hand. Its handler must take [`Tx`](crate::Tx).
pub trait DatabaseOptions: Sized {
    /// Records each message's id in the handler's transaction, and skips a message whose id is there already.
    fn idempotent_by<Kind>(self, id: impl IdSource<Kind>) -> Self;

    /// Records each key's version in the handler's transaction, and skips a message that is not newer.
    fn newest_by<Source: KeySource, R: Versioned>(self, version: impl Fn(&Source) -> R + Send + Sync + 'static)
    -> Self;
}

impl DatabaseOptions for Listener {
    fn idempotent_by<Kind>(self, id: impl IdSource<Kind>) -> Self {
        self.setup(idempotent_by(id))
    }

    fn newest_by<Source: KeySource, R: Versioned>(
        self,
        version: impl Fn(&Source) -> R + Send + Sync + 'static,
    ) -> Self {
        self.setup(newest_by(version))
    }
}

#[doc(hidden)]
pub fn idempotent_by<Kind>(id: impl IdSource<Kind>) -> Box<dyn FnOnce(&mut Setup<'_>) + Send> {
    Box::new(move |setup| {
        let Some(note) = tx_note(setup, "idempotent_by") else { return };
        match id.into_reader(&|text| setup.expand(text).map_err(|error| error.problems().join(" "))) {
            Ok(reader) => set_once(setup, "idempotent_by", &note.screens.id, reader),
            Err(problem) => setup.problem(problem),
        }
        (note.start_pruning)(setup);
    })
}

#[doc(hidden)]
pub fn newest_by<Source: KeySource, R: Versioned>(
    version: impl Fn(&Source) -> R + Send + Sync + 'static,
) -> Box<dyn FnOnce(&mut Setup<'_>) + Send> {
    let reader = VersionReader::new(version);
    Box::new(move |setup| {
        if let Some(note) = tx_note(setup, "newest_by") {
            set_once(setup, "newest_by", &note.screens.version, reader);
        }
    })
}

fn tx_note(setup: &mut Setup<'_>, option: &str) -> Option<TxNote> {
    let note = setup.take_note::<TxNote>();
    match &note {
        Some(note) => setup.leave_note(note.clone()),
        None => setup.problem(format!(
            "`{option}` keeps its record in the handler's transaction. Take `Tx<Postgres>` or `Tx<Sqlite>` as an \
             argument, and write through it."
        )),
    }
    note
}

fn set_once<T>(setup: &mut Setup<'_>, option: &str, slot: &OnceLock<T>, reader: T) {
    if slot.set(reader).is_err() {
        setup.problem(format!("it has `{option}` twice. Give it once."));
    }
}
