//! Settings, through the public API.

mod connection;
mod folder;
mod formats;
mod layers;
mod limits;
mod listeners;
mod mistakes;
mod properties;
mod secrets;
mod section;
mod topology;
