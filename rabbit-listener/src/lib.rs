//! RabbitMQ consumers from annotated functions.
//!
//! ```no_run
//! use rabbit_listener::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Payment {
//!     cents: u64,
//! }
//!
//! #[rabbit_listener(queue = "payment.queue")]
//! async fn charge(Json(payment): Json<Payment>) -> Result<(), Failure> {
//!     if payment.cents == 0 {
//!         return Err(Failure::permanent("a payment needs an amount"));
//!     }
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), rabbit_listener::Error> {
//!     ContainerFactory::new(Settings::load()?).run().await
//! }
//! ```
//!
//! [`macro@rabbit_listener`] has the options of a listener, [`ContainerFactory`] starts them, and [`Containers`]
//! steers them while they run.

#![deny(missing_docs)]

mod admin;
mod factory;
mod foreground;
#[cfg(not(any(feature = "postgres", feature = "sqlite")))]
mod no_database;
mod panics;
pub mod testing;

pub use bytes::Bytes;
pub use factory::ContainerFactory;
pub use listener_config::{Settings, SettingsError};
pub use listener_core::{
    container::{Containers, DeadLettered, Error, Listener},
    dead_letters,
    handler::{Ack, Batch, Handler, Json, Meta, Skipped, State},
    message::{BoxError, ClassifiedError, DeadLetterReason, Failure, HeaderValue, Headers, PermanentExt, Properties},
    publish::{Message, PublishError, PublishErrorKind, Publisher, Reply, partition_of},
};
pub use listener_macros::rabbit_listener;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use listener_sqlx::{Tx, sqlx};

/// What most services need.
pub mod prelude {
    pub use crate::{
        Ack, Batch, Bytes, ContainerFactory, Containers, Failure, Json, Listener, Message, Meta, PermanentExt,
        Publisher, Settings, Skipped, State, rabbit_listener,
    };
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub use crate::{Tx, database::DatabaseOptions};
}

/// The outbox outside a handler, the tables, and what goes with [`Tx`].
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub mod database {
    pub use listener_sqlx::{
        Database, DatabaseError, DatabaseOptions, IdSource, Migration, Outbox, Versioned, migrate, migrations,
    };
}

/// What running listeners tell about themselves.
pub mod status {
    pub use listener_config::InForce;
    pub use listener_core::container::{
        Bottleneck, Counts, Event, EventKind, Events, ListenerState, ListenerStatus, Percentiles, QueueStatus,
        ScalingReason, Status,
    };
}

/// For writing your own arguments, body formats and layers.
pub mod extend {
    pub use listener_config::ListenerSettings;
    pub use listener_core::{
        handler::{
            Call, CallFuture, CallService, Deferred, FromBody, FromCall, FromHeader, HandlerResult, KeySource, Outcome,
            Outcomes, Setup, Success, around,
        },
        message::{Content, ContentError, Outgoing},
    };
    pub use tower::{Layer, Service};
}

/// What the attribute's expansion names. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use inventory;
    pub use listener_core::handler::{FromCall, HandlerResult};

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub use listener_sqlx::{idempotent_by, newest_by};

    #[cfg(not(any(feature = "postgres", feature = "sqlite")))]
    pub use crate::no_database::{option as idempotent_by, option as newest_by};

    pub struct Registration(pub fn() -> crate::Listener);

    inventory::collect!(Registration);
}
