//! The one error type. It says what went wrong, where, and what to do, and crosses process borders whole.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::Culprit;

/// A result that fails with Grete's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What it takes to get past an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The command line or the config is wrong.
    Config,
    /// A retry would fail the same way.
    Permanent,
    /// A retry may succeed.
    Transient,
    /// A task cannot reach a service. Like `Transient`, but no policy skips the record, which is not at fault.
    Unavailable,
    /// A transaction was aborted, or its outcome is unknown. Only the checkpoint can tell what was committed.
    Fenced,
}

/// An error. Any standard error converts into it with `?`, as [`ErrorKind::Transient`]. From a task, one
/// that says that a service cannot be reached counts as [`ErrorKind::Unavailable`].
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    remedy: Option<String>,
    /// How many bytes at the end of the message may quote a record.
    #[serde(default)]
    private_bytes: usize,
    /// Whether the remedy was added after those bytes were marked.
    #[serde(default)]
    is_remedy_plain: bool,
    /// Whether all its words so far are known to quote nothing.
    #[serde(default)]
    is_plain: bool,
    #[serde(skip)]
    culprit: Culprit,
}

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details {
            kind,
            message,
            remedy: None,
            private_bytes: 0,
            is_remedy_plain: false,
            is_plain: false,
            culprit: Culprit::Record,
        }))
    }

    /// The command line or the config is wrong.
    pub fn config(message: impl Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// A retry would fail the same way, so the job stops at once.
    pub fn permanent(message: impl Display) -> Self {
        Self::new(ErrorKind::Permanent, message)
    }

    /// A retry may succeed, so the container is restarted from its last commit.
    pub fn transient(message: impl Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    /// A transaction was aborted, or its outcome is unknown.
    pub fn fenced(message: impl Display) -> Self {
        Self::new(ErrorKind::Fenced, message)
    }

    /// Says what the user can do, unless a more specific remedy was given earlier.
    #[must_use]
    pub fn remedy(mut self, remedy: impl Display) -> Self {
        if self.0.remedy.is_none() {
            self.0.remedy = Some(remedy.to_string());
            self.0.is_remedy_plain = self.0.private_bytes > 0;
            self.0.is_plain = false;
        }
        self
    }

    /// Says where it happened, or what was being done.
    #[must_use]
    pub fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self.0.is_plain = false;
        self
    }

    /// Vouches that what it says so far quotes no record, stored value or secret. The job's page then shows it, unless
    /// a task adds words of its own.
    #[must_use]
    pub fn plain(mut self) -> Self {
        self.0.is_plain = self.0.private_bytes == 0;
        self
    }

    /// Marks what it says so far as perhaps quoting a record or a stored value, unless it is [plain](Self::plain).
    #[must_use]
    pub fn private(mut self) -> Self {
        if !self.0.is_plain {
            self.0.private_bytes = self.0.message.len();
            self.0.is_remedy_plain = false;
        }
        self
    }

    /// The error as anyone may see it.
    pub fn public(&self) -> Self {
        let Details { kind, message, remedy, private_bytes, is_remedy_plain, .. } = &*self.0;
        if *private_bytes == 0 {
            return self.clone();
        }
        let shown = message.get(..message.len().saturating_sub(*private_bytes)).unwrap_or_default();
        let remedy = remedy.iter().filter(|_| *is_remedy_plain).map(|remedy| format!("{remedy}. ")).collect::<String>();
        Self::new(*kind, format!("{shown}(not shown, since it may quote records)"))
            .remedy(format!("{remedy}The job's owner sees all of it in `grete status`, or in its logs"))
    }

    /// What the user can do.
    pub fn help(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// The same error as another kind.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// What it takes to get past it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What its type told of it, if it was converted from a standard error and given no other kind.
    #[doc(hidden)]
    pub fn culprit(&self) -> Culprit {
        if self.0.kind == ErrorKind::Transient { self.0.culprit } else { Culprit::Record }
    }

    /// What went wrong and where, without the remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    #[cold]
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        let mut converted = Self::transient(message);
        converted.0.culprit = Culprit::of(&error);
        converted
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.remedy.iter().try_for_each(|remedy| write!(f, "\n  help: {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Adds context to the error of a result.
pub trait ResultExt<T> {
    /// Says where it happened, or what was being done.
    fn context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context<C: Display>(self, context: impl FnOnce() -> C) -> Result<T> {
        self.map_err(|error| error.into().context(context()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anyone_sees_only_the_words_that_cannot_quote_a_record() {
        let in_task = |error: Error| error.private().context("offset 7").remedy("mend it").public().to_string();
        let timeout = || Error::transient("no reply").remedy("wait").plain();
        assert_eq!(in_task(timeout()), "offset 7: no reply\n  help: wait");
        for error in [timeout().context("ada"), Error::transient("ada"), Error::transient("x").plain().remedy("ada")] {
            let shown = in_task(error);
            assert!(shown.starts_with("offset 7: (not shown") && !shown.contains("ada"), "{shown}");
        }
        assert!(in_task(Error::transient("ada")).contains("help: mend it. "));
    }
}
