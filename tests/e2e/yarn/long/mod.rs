//! What takes minutes.

mod cluster;
mod install;
