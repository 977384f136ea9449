//! Grete.
