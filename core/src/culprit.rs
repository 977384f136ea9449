//! Tells from a standard error's type whether the record at hand can be at fault.

use std::error::Error;
use std::io::{self, ErrorKind};

/// What an error that was passed up with `?` is owed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Culprit {
    /// The record, as far as anyone can tell.
    #[default]
    Record,
    /// Some other I/O, such as a disk or a pipe.
    Surroundings,
    /// A service that cannot be reached, or is overloaded.
    Service,
}

impl Culprit {
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        std::iter::successors(Some(error), |cause| (*cause).source()).find_map(Self::by_type).unwrap_or_default()
    }

    fn by_type(error: &(dyn Error + 'static)) -> Option<Self> {
        #[cfg(feature = "http")]
        if let Some(error) = error.downcast_ref::<reqwest::Error>() {
            let is_busy =
                error.status().is_some_and(|status| status.is_server_error() || [408, 429].contains(&status.as_u16()));
            return (is_busy || error.is_request() || error.is_timeout() || error.is_body()).then_some(Self::Service);
        }
        if error.is::<tokio::time::error::Elapsed>() {
            return Some(Self::Service);
        }
        Some(match error.downcast_ref::<io::Error>()?.kind() {
            ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::NotConnected
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable
            | ErrorKind::NetworkDown
            | ErrorKind::AddrNotAvailable
            | ErrorKind::TimedOut
            | ErrorKind::WouldBlock => Self::Service,
            ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::InvalidFilename | ErrorKind::NotFound => {
                Self::Record
            }
            _ => Self::Surroundings,
        })
    }
}
