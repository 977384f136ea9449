//! The single-threaded runtime on which systems are used.

use std::pin::Pin;

use grete_core::Result;

/// Runs a future on a new single-threaded runtime that allows `tokio::task::spawn_local`.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let mut result = None;
    run(Box::pin(async { result = Some(future.await) }))?;
    result.expect("the future has ended")
}

/// Without type parameters, the runtime's code is compiled once instead of for each caller.
fn run(future: Pin<Box<dyn Future<Output = ()> + '_>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, future);
    // A blocking read of stdin would otherwise keep the thread alive.
    runtime.shutdown_background();
    Ok(())
}
