//! Reads config files.

use std::path::PathBuf;

use grete_core::{Config, Error, Result};
use java_properties::PropertiesIter;
use url::Url;

const FACTORIES: [&str; 2] = ["PropertiesConfigFactory", "PropertiesConfigLoaderFactory"];

/// Reads Java properties files in UTF-8, named by path or `file:` URL. A later value wins.
pub fn load_config(paths: &[String], factory: Option<&str>) -> Result<Config> {
    if let Some(factory) = factory.filter(|factory| !FACTORIES.iter().any(|known| factory.ends_with(known))) {
        return Err(Error::config(format!("there is no config factory {factory}"))
            .remedy("leave --config-factory out; config files are Java properties"));
    }
    let mut config = Config::default();
    for path in paths {
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::config(format!("cannot read the config {path}: {cause}"));
        let bytes =
            std::fs::read(local_path(path)).map_err(|cause| unreadable(&cause).remedy("check --config-path"))?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(unreadable(&"it is not UTF-8").remedy("save it as UTF-8, or write other characters as \\uXXXX"));
        }
        parse(&text, path, &mut config).map_err(|cause| unreadable(&cause))?;
    }
    Ok(config)
}

fn parse(text: &str, path: &str, config: &mut Config) -> Result<(), java_properties::PropertiesError> {
    PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|key, value| config.insert_from(path, key, value))
}

/// The file that a path or a `file:` URL names.
pub fn local_path(path: &str) -> PathBuf {
    let url = Url::parse(path).ok().filter(|url| url.scheme() == "file");
    url.and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| path.strip_prefix("file://").unwrap_or(path).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(files: &[&[u8]]) -> Result<Config> {
        let directory = tempfile::tempdir().unwrap();
        let write = |(number, bytes)| {
            let path = directory.path().join(format!("job {number}.properties"));
            std::fs::write(&path, bytes).unwrap();
            Url::from_file_path(path).unwrap().to_string()
        };
        load_config(&files.iter().enumerate().map(write).collect::<Vec<_>>(), None)
    }

    #[test]
    fn reads_files_as_editors_save_them() {
        let first = "\u{feff}a=1\r\n# note\r\n\r\nb : two \\\r\n  lines\r\nc=流\\u5904\\n\r\nd=old";
        let config = load(&[first.as_bytes(), b"d new\n"]).unwrap();
        assert_eq!(Vec::from_iter(config.iter()), [("a", "1"), ("b", "two lines"), ("c", "流处\n"), ("d", "new")]);
    }

    #[test]
    fn names_the_file_that_cannot_be_read() {
        for (bytes, cause) in [(&b"a=caf\xe9"[..], "not UTF-8"), (b"a=1\nb=\\u12", "2")] {
            let error = load(&[bytes]).unwrap_err().to_string();
            assert!(error.contains("0.properties") && error.contains(cause), "{error}");
        }
    }
}
