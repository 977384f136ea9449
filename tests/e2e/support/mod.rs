//! What the tests share.

pub mod browser;
pub mod hadoop;
pub mod hdfs;
pub mod health;
pub mod kafka;
pub mod proxy;
pub mod sandbox;
pub mod streams;
