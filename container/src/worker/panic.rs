//! Turns a panic into an error that says where it happened.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use grete_core::{Error, Result};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `work`. A panic in it is not printed, unless `RUST_BACKTRACE` asks for more than the error will hold.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        let always_print = std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0");
        panic::set_hook(Box::new(move |info| {
            CAUGHT.set(Some(info.to_string().replacen('\n', " ", 1)));
            if always_print || !CATCHING.get() {
                print(info);
            }
        }));
    });
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    result.unwrap_or_else(|_| Err(Error::transient(CAUGHT.take().unwrap_or_else(|| "panicked".into()))))
}
