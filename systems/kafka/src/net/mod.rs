//! Connections to single brokers.

mod api;
mod buffers;
mod connection;
mod wire;

pub use self::api::{Api, check, text};
pub use self::connection::{Address, Connection};
