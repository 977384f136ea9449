//! Counts words: runs of bytes that are not ASCII whitespace, with their case kept.

use grete_core::Result;
use grete_task::codec::{Codec, Format, Framing, Raw, RecordFormat, Text, U64, Unit};
use grete_task::{Context, Input, Job, KeyedBy, Output, Record, Step, Store, Task, Topic};

const BY_WORD: Topic<Raw, U64> = Topic::repartition("by-word");
const COUNTS: Topic<Raw, Text<u64>> = Topic::new("counts");

pub(crate) fn word_count(job: &Job) {
    // A task takes a record at a time, so one huge line would otherwise decide how much memory it needs.
    let format = RecordFormat { key: Unit::format(), value: Format { framing: Framing::Words, ..Raw::format() } };
    let lines = Topic::<Unit, Option<Raw>>::new("lines").with_format(format);
    job.task(Input::new(lines).unordered(), |stage| Split { seen: stage.buffer(), by_word: stage.output(BY_WORD) });
    job.task(BY_WORD, |stage| Sum {
        totals: stage.keyed_by(KeyedBy::Key, stage.store("totals")),
        counts: stage.output(COUNTS),
    });
}

/// Counts between commits, so that a word crosses the repartition once per commit.
#[derive(Clone)]
struct Split {
    seen: Store<Raw, U64>,
    by_word: Output<Raw, U64>,
}

impl Task<Unit, Option<Raw>> for Split {
    fn process(&mut self, line: Record<'_, Unit, Option<Raw>>, cx: &mut Context) -> Result<()> {
        // Unlike `is_ascii_whitespace`, this takes the vertical tab, as C and the coreutils do.
        let words = line.value.unwrap_or_default().split(|byte| matches!(byte, b' ' | b'\t'..=b'\r'));
        words
            .filter(|word| !word.is_empty())
            .try_for_each(|word| cx.state.update(self.seen, word, |count| *count += 1).map(drop))
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        cx.empty(self.seen, |word, count, cx| cx.out.send(self.by_word, word, count))
    }
}

/// Sends each word's final count if the input ends, and otherwise each new count.
#[derive(Clone)]
struct Sum {
    totals: Store<Raw, U64>,
    counts: Output<Raw, Text<u64>>,
}

impl Task<Raw, U64> for Sum {
    fn process(&mut self, word: Record<'_, Raw, U64>, cx: &mut Context) -> Result<()> {
        let total = cx.state.update(self.totals, word.key, |total| *total += word.value)?;
        if cx.is_bounded() { Ok(()) } else { cx.out.send(self.counts, word.key, total) }
    }

    fn end(&mut self, cx: &mut Context) -> Result<Step> {
        cx.visit(self.totals, |word, total, cx| cx.out.send(self.counts, word, total))
    }
}
