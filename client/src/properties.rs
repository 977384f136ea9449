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
        let text = without_comments(&text);
        if let Some(place) = text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed) {
            let line = 1 + text[..place].matches('\n').count();
            return Err(unreadable(&format!("line {line} is not UTF-8"))
                .remedy("save it as UTF-8, or write other characters as \\uXXXX"));
        }
        PropertiesIter::new_with_encoding(with_pairs_joined(&text).as_bytes(), encoding_rs::UTF_8)
            .read_into(|key, value| config.insert_from(path, key, value))
            .map_err(|cause| unreadable(&cause))?;
    }
    Ok(config)
}

/// Java does not look into comments, but the parser would refuse a Windows path in one.
fn without_comments(text: &str) -> String {
    let mut kept = String::new();
    let mut goes_on = false;
    for line in text.replace("\r\n", "\n").split(['\r', '\n']) {
        // Files that were joined end to end have a byte order mark each.
        let line = line.trim_start_matches('\u{feff}');
        let line = if !goes_on && line.trim_ascii_start().starts_with(['#', '!']) { "" } else { line };
        goes_on = (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        kept.extend([line, "\n"]);
    }
    kept
}

/// Java escapes a character beyond U+FFFF as two halves, each of which the parser would refuse.
fn with_pairs_joined(mut text: &str) -> String {
    let half = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut joined = String::new();
    while let Some(place) = text.find('\\') {
        let (before, escape) = text.split_at(place);
        let halves = half(escape).and_then(|high| Some([high, half(&escape[6..])?]));
        let whole = halves.and_then(|halves| char::decode_utf16(halves).next()?.ok()).filter(|it| it.len_utf16() == 2);
        let length = if escape.starts_with("\\\\") { 2 } else { 1 };
        joined += before;
        text = match whole {
            Some(character) => {
                joined.push(character);
                &escape[12..]
            }
            None => {
                joined += &escape[..length];
                &escape[length..]
            }
        };
    }
    joined + text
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
    fn reads_files_as_java_writes_them() {
        let config = load(&[b"# caf\xe9 in C:\\users\\\na=\\ud83d\\uDE00\\\n  #\\\\ud83d\\u0041\n"]).unwrap();
        assert_eq!(Vec::from_iter(config.iter()), [("a", "😀#\\ud83dA")]);
    }

    #[test]
    fn names_the_file_that_cannot_be_read() {
        for (bytes, cause) in [(&b"a=caf\xe9"[..], "not UTF-8"), (b"a=1\nb=\\u12", "2")] {
            let error = load(&[bytes]).unwrap_err().to_string();
            assert!(error.contains("0.properties") && error.contains(cause), "{error}");
        }
    }
}
