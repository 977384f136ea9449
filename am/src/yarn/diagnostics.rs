//! The end of a run, as YARN's tools show it to every user, and as Grete's read it back.

use grete_control::{Outcome, Secret};
use grete_core::{Error, ErrorKind};
use serde_json::json;

use crate::master::Ending;

const FINISHED: &str = "The job finished.";
const STOPPED: &str = "The job was stopped.";
const FAILED: &str = "The job failed: ";
const REFUSED: &str = "The job's config is wrong: ";
const TOTALS: &str = "\nTotals: ";
const COUNTERS: &str = "\nCounters: ";
const SEALED: &str = "\nFor its owner: ";
/// Beyond 64 KiB, YARN drops the start of the text.
const MOST_SEALED_BYTES: usize = 16 << 10;

/// An error that may quote records is there twice: without those words, and whole but encrypted.
pub fn describe(Ending { result, counters, totals }: &Ending, secret: &Secret) -> String {
    let mut text = match result {
        Ok(Outcome::Finished) => FINISHED.into(),
        Ok(Outcome::Stopped) => STOPPED.into(),
        Err(error) if error.kind() == ErrorKind::Config => format!("{REFUSED}{}", error.public()),
        Err(error) => format!("{FAILED}{}", error.public()),
    };
    text.extend(totals.map(|totals| format!("{TOTALS}{}", json!(totals))));
    text.extend((!counters.is_empty()).then(|| format!("{COUNTERS}{}", json!(counters))));
    let private = result.as_ref().err().filter(|error| error.public() != **error);
    let whole = private.map(|error| error.to_string().into_bytes()).filter(|it| it.len() <= MOST_SEALED_BYTES);
    text.extend(whole.and_then(|whole| secret.seal(whole).ok()).map(|sealed| format!("{SEALED}{sealed}")));
    text
}

/// How a run ended, if its application's diagnostics are its AM's. With the run's secret, an error is whole.
pub fn ending_from(diagnostics: &str, secret: Option<&Secret>) -> Option<Ending> {
    let line = |mark| diagnostics.rsplit_once(mark)?.1.lines().next();
    let end = [TOTALS, COUNTERS, SEALED].iter().filter_map(|mark| diagnostics.find(mark)).min();
    let head = diagnostics[..end.unwrap_or(diagnostics.len())].trim_end();
    let whole = line(SEALED).and_then(|sealed| String::from_utf8(secret?.open(sealed)?).ok());
    let error = |mark, kind| {
        let (_, public) = head.split_once(mark)?;
        let text = whole.as_deref().unwrap_or(public);
        Some(Err(match text.rsplit_once("\n  help: ") {
            Some((message, remedy)) => Error::new(kind, message).remedy(remedy),
            None => Error::new(kind, text),
        }))
    };
    let result = (error(FAILED, ErrorKind::Permanent))
        .or_else(|| error(REFUSED, ErrorKind::Config))
        .or_else(|| head.contains(STOPPED).then_some(Ok(Outcome::Stopped)))
        .or_else(|| head.contains(FINISHED).then_some(Ok(Outcome::Finished)))?;
    Some(Ending {
        result,
        counters: line(COUNTERS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
        totals: line(TOTALS).and_then(|json| serde_json::from_str(json).ok()),
    })
}

#[cfg(test)]
mod tests {
    use grete_control::Totals;

    use super::*;

    #[test]
    fn an_ending_reads_back_from_its_diagnostics() {
        let totals = Some(Totals { records_in: 3, ..Totals::default() });
        let refused = Error::config("bad").remedy("mend it");
        for result in [Ok(Outcome::Finished), Ok(Outcome::Stopped), Err(refused), Err(Error::permanent("worse"))] {
            let counted = Ending { result: result.clone(), counters: [("a/\"b\"\n".into(), 7)].into(), totals };
            for ending in [result.into(), counted] {
                assert_eq!(ending_from(&describe(&ending, &Secret::generate()), None), Some(ending));
            }
        }
    }

    #[test]
    fn only_the_runs_secret_shows_what_may_quote_a_record() {
        let secret = Secret::generate();
        let text = describe(&Err(Error::permanent("ada").private().context("offset 7")).into(), &secret);
        let message = |secret| ending_from(&text, secret).unwrap().result.unwrap_err().message().to_owned();
        assert!(!text.contains(": ada"), "{text}");
        assert_eq!(message(Some(&secret)), "offset 7: ada");
        let other = Secret::generate();
        assert!([None, Some(&other)].map(message).iter().all(|it| it.starts_with("offset 7: (not shown")));
    }
}
