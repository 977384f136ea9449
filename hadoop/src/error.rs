/// Why a call to Hadoop failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The site files or the environment are missing or wrong. Nothing was dialled.
    #[error("{0}")]
    Setup(String),
    /// No server answered; the call may or may not have taken effect.
    #[error("cannot reach the {service} at {addresses}: {cause}")]
    Unreachable {
        /// The kind of daemon.
        service: &'static str,
        /// Every address that was tried.
        addresses: String,
        /// The last failure.
        cause: String,
    },
    /// The server answered with an exception.
    #[error("{message} ({class})")]
    Refused {
        /// The exception's class, without its package.
        class: String,
        /// Its message, without the stack trace.
        message: String,
    },
    /// Authentication failed, or an answer made no sense.
    #[error("{0}")]
    Protocol(String),
}

/// The result of a call to Hadoop.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn refused(class: &str, message: &str) -> Self {
        Self::Refused {
            class: class.rsplit(['.', '$']).next().unwrap_or(class).to_owned(),
            message: message.split("\n\tat ").next().unwrap_or(message).trim().to_owned(),
        }
    }

    pub(crate) fn missing(field: &str) -> Self {
        Self::Protocol(format!("YARN's answer has no {field}"))
    }

    /// Whether the server threw an exception of this class, named without its package.
    pub fn is(&self, exception: &str) -> bool {
        matches!(self, Self::Refused { class, .. } if class == exception)
    }
}
