//! Words for whoever watches the standard error. The work goes on if they have gone away, or their disk is full.

use std::fmt::Display;
use std::io::Write;

/// Writes text as it is.
pub fn write(text: impl Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}

/// Writes a line to the standard error, as `eprintln!` does, but never panics.
#[macro_export]
macro_rules! tell {
    ($($line:tt)*) => {
        $crate::stderr::write(format_args!("{}\n", format_args!($($line)*)))
    };
}
