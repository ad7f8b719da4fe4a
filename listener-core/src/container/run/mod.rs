//! One running listener. Its supervisor alone consumes, cancels and closes; its workers only take messages from the
//! floor and conclude them.

mod aftermath;
mod attach;
mod consumers;
mod container;
mod copies;
mod declarations;
mod floor;
mod held;
mod intake;
mod item;
mod lanes;
mod ledger;
mod link;
mod notes;
mod session;
mod standing;
mod supervisor;
mod survey;
mod suspects;
mod tuner;
mod worker;

pub(super) use attach::check_broker;
pub(super) use container::Container;
pub(super) use declarations::Declarations;
pub(super) use supervisor::supervise;
pub(super) use worker::is_called_by;
