//! Statistics of Wikipedia's edits: hello-samza's feed, parser and stats tasks, and its application that does all three.
//!
//! The input is the text of the recent-changes channel, a line for each edit:
//! `[[Title]] MB https://en.wikipedia.org/w/index.php?diff=2 * User * (+12) Summary`

use std::collections::BTreeSet;
use std::time::Duration;

use grete::prelude::*;
use serde::{Deserialize, Serialize};

const RAW: Topic<Unit, Utf8> = Topic::new("raw");
const EDITS: Topic<Unit, Json<Edit>> = Topic::new("edits");
const STATS: Topic<Unit, Json<Stats>> = Topic::new("stats");

#[derive(Serialize, Deserialize)]
struct Edit {
    title: String,
    flags: String,
    user: String,
    bytes_added: i64,
}

/// The channel also has lines that are not edits.
fn parse(line: &str) -> Option<Edit> {
    let (title, rest) = line.strip_prefix("[[")?.split_once("]] ")?;
    let ((flags, _), (user, rest)) = (rest.split_once(' ')?, rest.split_once(" * ")?.1.split_once(" * (")?);
    let bytes_added = rest.split_once(')')?.0.parse().ok()?;
    Some(Edit { title: title.into(), flags: flags.into(), user: user.into(), bytes_added })
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Stats {
    edits: u64,
    by_bots: u64,
    bytes_added: i64,
    titles: BTreeSet<String>,
}

impl Stats {
    fn add(&mut self, edit: &Edit) {
        self.edits += 1;
        self.by_bots += u64::from(edit.flags.contains('B'));
        self.bytes_added += edit.bytes_added;
        self.titles.insert(edit.title.clone());
    }
}

/// Puts lines from anywhere, such as an IRC client's stdout, into a topic.
fn feed(job: &Job) {
    job.read(Topic::new("channel")).write(RAW);
}

fn parser(job: &Job) {
    job.read(RAW).filter_map(|(), line| parse(line)).write(EDITS);
}

/// Each partition's statistics, every `task.window.ms`, on the Task API.
#[derive(Clone)]
struct Tally {
    current: Store<Unit, Json<Stats>>,
    all_time: grete::Counter,
    stats: Output<Unit, Json<Stats>>,
}

impl Task<Unit, Json<Edit>> for Tally {
    fn process(&mut self, edit: Record<'_, Unit, Json<Edit>>, cx: &mut Context) -> Result<()> {
        self.all_time.add(1, cx);
        cx.state.update(self.current, (), |stats| stats.add(&edit.value)).map(drop)
    }

    fn window(&mut self, cx: &mut Context) -> Result<()> {
        cx.out.send(self.stats, (), cx.state.get(self.current, ())?.unwrap_or_default())?;
        cx.state.delete(self.current, ())
    }
}

fn stats(job: &Job) {
    job.task(EDITS, |stage| Tally {
        current: stage.store("current"),
        all_time: stage.counter("edits"),
        stats: stage.output(STATS),
    });
}

/// All three steps with operators, and one result for all partitions.
fn whole(job: &Job) {
    job.read(RAW)
        .filter_map::<Json<Edit>>(|(), line| parse(line))
        .window(Windows::tumbling(Duration::from_secs(10)))
        .aggregate::<Json<Stats>>("stats", Stats::add)
        .key_by(|_, _| ())
        .write(STATS);
}

fn main() -> std::process::ExitCode {
    grete::App::new().job("feed", feed).job("parser", parser).job("stats", stats).job("whole", whole).main()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [&str; 3] = ["[[Tea]] MB http://x * Bot * (+12) tidy", "PING", "[[Tea]]  http://x * Ada * (-2) a * b"];

    fn expected() -> [((), Stats); 1] {
        [((), Stats { edits: 2, by_bots: 1, bytes_added: 10, titles: ["Tea".into()].into() })]
    }

    #[test]
    fn the_three_jobs_count_edits() {
        let (mut feed, mut parser) = (TestJob::new(feed), TestJob::new(parser));
        let mut stats = TestJob::new(stats).config("task.window.ms", 10_000);
        LINES.into_iter().for_each(|line| feed.send(Topic::<Unit, Utf8>::new("channel"), (), line));
        feed.output(RAW).iter().for_each(|line| parser.send(RAW, (), line.value));
        parser.output(EDITS).iter().for_each(|edit| stats.send(EDITS, (), edit.value));
        stats.advance_clock(Duration::from_secs(10));
        stats.expect(STATS, expected());
    }

    #[test]
    fn so_does_the_whole_one() {
        let mut job = TestJob::new(whole).partitions(3);
        LINES.into_iter().for_each(|line| job.send(RAW, (), line));
        job.end();
        job.expect(STATS, expected());
    }
}
