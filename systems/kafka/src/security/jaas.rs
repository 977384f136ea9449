//! Reads `sasl.jaas.config`: a login module's class, a flag, and options up to a semicolon.

use std::collections::BTreeMap;

use grete_core::config::Value;

/// A login module's options.
#[derive(Default)]
pub struct Jaas(pub BTreeMap<String, String>);

impl Jaas {
    pub fn get(&self, option: &str) -> Option<String> {
        self.0.get(option).cloned()
    }
}

impl Value for Jaas {
    fn parse(text: &str) -> Result<Self, String> {
        options(text)
            .map(Self)
            .ok_or_else(|| r#"one login module, like: CLASS required username="NAME" password="WORD";"#.into())
    }
}

fn options(mut rest: &str) -> Option<BTreeMap<String, String>> {
    let (_class, flag) = (word(&mut rest)?, word(&mut rest)?);
    ["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_ascii_lowercase()).then_some(())?;
    let mut options = BTreeMap::new();
    while !matches!(rest.trim(), ";" | "") {
        let name = word(&mut rest)?;
        rest = rest.trim_start().strip_prefix('=')?;
        options.insert(name, word(&mut rest)?);
    }
    Some(options)
}

/// Takes a bare word, or text in either kind of quotes with backslash escapes.
fn word(rest: &mut &str) -> Option<String> {
    let text = rest.trim_start();
    let mut letters = text.chars();
    let Some(quote) = letters.next().filter(|first| "\"'".contains(*first)) else {
        let word;
        (word, *rest) = text
            .split_at(text.find(|letter: char| letter.is_whitespace() || "=;".contains(letter)).unwrap_or(text.len()));
        return (!word.is_empty()).then(|| word.to_owned());
    };
    let mut word = String::new();
    loop {
        word.push(match letters.next()? {
            end if end == quote => break,
            '\\' => match letters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            letter => letter,
        });
    }
    *rest = letters.as_str();
    Some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_java_reads_them() {
        let options =
            options(" a.B Required\n username = 'al ice' password=\"x;=\\\"\\\\'é\" useKeyTab=true empty=\"\" ; ")
                .unwrap();
        assert_eq!(Vec::from_iter(options.values()), ["", "x;=\"\\'é", "true", "al ice"]);
        for wrong in
            ["", "a.B", "a.B username=x;", "a.B required x=\"open;", "a.B required x;", "a.B required; c.D required;"]
        {
            assert!(super::options(wrong).is_none(), "{wrong}");
        }
    }
}
