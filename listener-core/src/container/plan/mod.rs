//! From definitions and settings to what will run. Everything that can be wrong without a broker is found here.

mod blueprint;
mod definition;
mod layout;
mod stack;
mod summary;

pub(super) use blueprint::{Blueprint, Step, Target, delay_queue};
pub(super) use definition::{Definition, Wish};
pub(super) use layout::{Layout, Order, Place};
pub(super) use stack::{Layers, Plan};
pub(super) use summary::summary;
