//! The standard output, whose reader may go away.

use std::io::{self, Write};

/// The standard output. Its error for a closed pipe ends the program quietly.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        grete_files::print(bytes).map_err(|error| io::Error::other(error.message().to_owned()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
