//! What a reader asks a broker for.

use grete_connector::system::Subscription;
use grete_core::Split;

use crate::cluster::metadata::Route;

/// A partition to be fetched, for all subscriptions to it.
pub struct Wanted {
    pub split: Split,
    pub route: Route,
    pub offset: i64,
    /// The epoch of the batch before that offset.
    pub epoch: Option<i32>,
    /// Whether this leader has not been fetched from yet.
    pub new_leader: bool,
    pub max_bytes: i32,
    pub subscriptions: Vec<Subscription>,
}
