//! Connections to single brokers.

mod api;
mod buffers;
mod certificates;
mod connection;
mod wire;

pub use self::api::{Api, check, text};
pub use self::certificates::is_wrong_name;
pub use self::connection::{Address, Connection, broken, lost};
pub use self::wire::Socket;
