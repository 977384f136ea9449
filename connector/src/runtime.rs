//! The single-threaded runtime on which systems are used.

use grete_core::Result;

/// Runs a future on a new single-threaded runtime that allows `tokio::task::spawn_local`.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, future);
    // A blocking read of stdin would otherwise keep the thread alive.
    runtime.shutdown_background();
    result
}
