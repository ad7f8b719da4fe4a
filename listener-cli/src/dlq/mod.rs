//! `rabbit-listener dlq`.

mod arguments;
mod run;
mod text;

pub(crate) use arguments::Command;
pub(crate) use run::run;
