//! What takes minutes.

mod cluster;
mod company;
mod install;
mod layout;
