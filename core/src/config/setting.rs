//! Typed settings. Each is declared once, beside the code that it steers.

use std::marker::PhantomData;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Result};

/// A config key with its type, old aliases and default. Declare one with [`setting!`](crate::setting).
pub struct Setting<T> {
    patterns: &'static [&'static str],
    default: Option<&'static str>,
    name: Option<String>,
    value: PhantomData<fn() -> T>,
}

impl<T> Setting<T> {
    #[doc(hidden)]
    pub const fn new(patterns: &'static [&'static str], default: Option<&'static str>) -> Self {
        Self { patterns, default, name: None, value: PhantomData }
    }

    /// The setting of one system, stream or store: `name` fills the key's `*`.
    pub fn of(&self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::new(self.patterns, self.default) }
    }

    /// The key.
    pub fn key(&self) -> String {
        self.keys().next().unwrap_or_default()
    }

    /// The key and its aliases.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.patterns.iter().map(|pattern| pattern.replace('*', self.name.as_deref().unwrap_or("*")))
    }
}

impl<T: Value> Setting<T> {
    pub(super) fn default_value(&self) -> Result<T> {
        let key = self.key();
        let text = self.default.ok_or_else(|| {
            Error::config(format!("{key} is not set"))
                .remedy(format!("add it to the config file, or pass --config {key}=VALUE"))
        })?;
        T::parse(text).map_err(|expected| super::bad_value(&key, text, &expected))
    }
}

/// Declares a [`Setting`] and makes it known to [`Config::check`](crate::Config::check).
///
/// ```
/// grete_core::setting! {
///     /// How many greetings a system sends.
///     pub GREETINGS: u32 = ["systems.*.greetings", "systems.*.hellos"], default "3";
/// }
/// let config = grete_core::Config::from_iter([("systems.post.hellos", "7")]);
/// assert_eq!(config.get(&GREETINGS.of("post")), Ok(7));
/// assert_eq!(config.get(&GREETINGS.of("mail")), Ok(3));
/// ```
#[macro_export]
macro_rules! setting {
    ($($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty = [$($key:literal),+] $(, default $default:literal)?;)+) => {$(
        $(#[$doc])*
        $visibility static $name: $crate::config::Setting<$type> =
            $crate::config::Setting::new(&[$($key),+], $crate::setting!(@default $($default)?));
        $crate::inventory::submit!($crate::config::KnownKey::new::<$type>(module_path!(), &[$($key),+], $crate::setting!(@default $($default)?)));
    )+};
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
}

/// Declares an enum whose variants are a setting's choices.
#[macro_export]
macro_rules! choices {
    ($(#[$doc:meta])* $visibility:vis enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl $crate::config::Value for $name {
            const IS_PLAIN: bool = true;

            fn parse(text: &str) -> ::std::result::Result<Self, String> {
                $(if text.trim().eq_ignore_ascii_case($text) { return Ok(Self::$variant); })+
                Err(format!("one of {}", [$($text),+].join(", ")))
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $text,)+ })
            }
        }
    };
}

/// A type that config text parses into.
pub trait Value: Sized {
    /// Whether its text can only be a number or one of a few words, and so can hold nothing private.
    const IS_PLAIN: bool = false;

    /// Parses the text, or says what was expected, such as "a whole number".
    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! parsed_values {
    ($($type:ty: $expected:literal,)+) => {$(
        impl Value for $type {
            const IS_PLAIN: bool = true;

            fn parse(text: &str) -> Result<Self, String> {
                text.trim().to_ascii_lowercase().parse().map_err(|_| $expected.to_owned())
            }
        }
    )+};
}

parsed_values! {
    bool: "true or false",
    i32: "a whole number",
    i64: "a whole number",
    u16: "a whole number from 0 to 65535",
    u32: "a whole number, 0 or more",
    u64: "a whole number, 0 or more",
    usize: "a whole number, 0 or more",
    f64: "a number",
    NonZeroU32: "a whole number, 1 or more",
    NonZeroU64: "a whole number, 1 or more",
}

/// The text exactly as given.
impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.trim().into())
    }
}

/// Milliseconds.
impl Value for Duration {
    const IS_PLAIN: bool = true;

    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self::from_millis).map_err(|_| "a whole number of milliseconds, 0 or more".to_owned())
    }
}

/// A list with commas between its items.
impl<T: Value> Value for Vec<T> {
    const IS_PLAIN: bool = T::IS_PLAIN;

    fn parse(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }
}
