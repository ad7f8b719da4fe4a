//! Settings for `rabbit-listener`: files and the environment, bound once to checked, plain values.
//!
//! ```
//! use listener_config::{ListenerRequest, Settings};
//!
//! let settings = Settings::from_yaml("rabbitmq.listeners.charge.concurrency: 5-20")?;
//! let charge = settings.listener(&ListenerRequest { id: "charge".into(), ..Default::default() })?;
//! assert_eq!(charge.max_concurrency.get(), 20);
//! # Ok::<(), listener_config::SettingsError>(())
//! ```

#![deny(missing_docs)]

mod bind;
mod error;
mod in_force;
mod keys;
mod section;
mod settings;
mod source;
mod spelling;
mod values;

pub use bind::ListenerRequest;
pub use error::SettingsError;
pub use in_force::{InForce, Overview};
pub use keys::{json_schema, reference_page};
pub use settings::Settings;
pub use values::*;
