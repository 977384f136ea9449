//! Ctrl-C and SIGTERM.

use grete_core::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Hears of each from its making on. They then no longer end the process.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
