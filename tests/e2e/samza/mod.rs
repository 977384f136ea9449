//! Samza's config files, groupers and recorded jobs.

mod config;
mod long;
mod take_over;
