//! Grete's embedded log, on SQLite.
