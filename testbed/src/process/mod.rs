//! Child processes, and the ports and folders that they use.

mod command;
mod folder;
mod port;
mod server;
mod service;

pub use command::run;
pub(crate) use folder::Folder;
pub use port::Port;
pub use rustix::process::Signal;
pub(crate) use server::Server;
pub use service::Service;
