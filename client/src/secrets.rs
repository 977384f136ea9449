//! Fetches the secrets that a config refers to, so that it need not hold them.

use grete_core::config::Origin;
use grete_core::{Config, Error, Result};

/// Replaces each `${env:NAME}` and `${file:PATH}` in a value, and marks that value as a secret.
pub fn fetch_secrets(config: &mut Config) -> Result<()> {
    for (key, text) in config.clone().iter() {
        let (mut value, mut rest, mut sources) = (String::new(), text, Vec::new());
        while let Some(start) = ["${env:", "${file:"].into_iter().filter_map(|mark| rest.find(mark)).min() {
            let unclosed = || Error::config(format!("{key} has a reference without its closing brace"));
            let (source, after) = rest[start + 2..].split_once('}').ok_or_else(unclosed)?;
            value = value + &rest[..start] + &fetch(source).map_err(|error| error.context(key))?;
            sources.push(source);
            rest = after;
        }
        if !sources.is_empty() {
            config.insert(key, value + rest);
            config.origins().insert(key.into(), Origin { place: sources.join(", "), is_secret: true });
        }
    }
    Ok(())
}

fn fetch(source: &str) -> Result<String> {
    match source.split_once(':').unwrap_or_default() {
        ("env", name) => std::env::var(name).map_err(|_| {
            Error::config(format!("the variable {name} is not set")).remedy("export it before this command")
        }),
        (_, path) => std::fs::read_to_string(path)
            .map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
            .map_err(|cause| Error::config(format!("cannot read {path}: {cause}")).remedy("check the path")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_replaced_once_and_never_shown() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}${env:X}\r\n").unwrap();
        let text = format!("<${{file:{}}}> ${{env:CARGO_PKG_NAME}} ${{HOME}}", file.path().display());
        let mut config = Config::from_iter([("task.commit.ms", text)]);
        fetch_secrets(&mut config).unwrap();
        assert_eq!(config.text("task.commit.ms"), Some("<${env:X}> grete-client ${HOME}"));
        assert!(!config.check().unwrap_err().to_string().contains("grete-client"));
    }

    #[test]
    fn a_reference_that_leads_nowhere_is_named() {
        for (text, cause) in
            [("${env:GRETE_UNSET}", "GRETE_UNSET"), ("${file:/absent}", "/absent"), ("${env:X", "brace")]
        {
            let error = fetch_secrets(&mut Config::from_iter([("pin", text)])).unwrap_err().to_string();
            assert!(error.contains("pin") && error.contains(cause), "{error}");
        }
    }
}
