//! Grete's Kafka system.
