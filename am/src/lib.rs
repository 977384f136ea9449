//! Grete's application master: one state machine and its drivers.
