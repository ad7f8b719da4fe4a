//! Settings for `rabbit-listener`: files and the environment, bound once to checked, plain values.

#![deny(missing_docs)]

mod values;

pub use values::*;
