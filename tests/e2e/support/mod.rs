//! What the tests share.

pub mod kafka;
pub mod proxy;
pub mod sandbox;
pub mod streams;
