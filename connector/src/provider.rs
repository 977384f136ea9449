//! The one way to find a provider: of a system, a store's local copy, a metrics reporter or a job factory.

use grete_core::config::short_class;
use grete_core::{Error, inventory};

/// Something that any crate can register with `inventory::submit!`, and that a config chooses by a class's name.
pub trait Provider: inventory::Collect {
    /// The names that choose it, without `org.apache.` or `samza.`; the short one first.
    fn names(&self) -> &'static [&'static str];

    /// Its short name.
    fn name(&self) -> &'static str {
        self.names().first().copied().unwrap_or_default()
    }

    /// All providers of this kind, in a fixed order whatever the linker did.
    fn all() -> Vec<&'static Self> {
        let mut all = Vec::from_iter(inventory::iter::<Self>);
        all.sort_by_key(|provider| provider.names());
        all
    }

    /// The provider that a class's name chooses.
    fn named(class: &str) -> Option<&'static Self> {
        let class = short_class(class);
        Self::all().into_iter().find(|provider| provider.names().iter().any(|name| name.eq_ignore_ascii_case(class)))
    }

    /// The error for a config key that chooses no provider.
    fn unknown(problem: impl std::fmt::Display, key: &str) -> Error {
        let names = Vec::from_iter(Self::all().into_iter().map(Self::name));
        Error::config(problem).remedy(format!("set {key} to one of {}", names.join(", ")))
    }
}
