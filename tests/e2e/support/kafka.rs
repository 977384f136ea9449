//! The broker that `tests/run` starts, and the clients that judge us: Kafka's stock tools and librdkafka's `kcat`.

use std::net::TcpStream;

/// The port of the shared broker, which must be running.
pub fn port() -> u16 {
    let port = std::env::var("KAFKA_PORT").map_or(9092, |port| port.parse().unwrap());
    assert!(TcpStream::connect(("127.0.0.1", port)).is_ok(), "no Kafka on port {port}: run tests/grid/kafka-grid up");
    port
}

/// A name that no other test uses, now or in a later run.
pub fn unique(name: &str) -> String {
    format!("{name}-{:08x}", rand::random::<u32>())
}
