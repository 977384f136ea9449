//! A DAG with all three kinds of edge, whose stages each have their own parallelism.
//!
//! ```sh
//! cargo run --release --example dag -- plan --input book.txt
//! ```

use grete::prelude::*;

/// Under a word, its count; without a key, the count of all words.
type Counts = Topic<Option<Utf8>, U64>;

/// Writes each word with how often it occurs in a million.
fn frequencies(job: &Job) {
    let words = job
        .read(Topic::<Unit, Utf8>::new("lines"))
        .flat_map::<Utf8, Unit>(|(), line, out| line.split_ascii_whitespace().try_for_each(|word| out.send(word, ())));
    let counts = words.count("by-word").parallelism(4);
    let total = words.key_by::<Unit>(|_, ()| ()).count("all-words").parallelism(1);

    let (own, everyone) = (Counts::repartition("counts"), Counts::repartition("total"));
    counts.key_by(|word, _| Some(*word)).write(own.clone());
    total.key_by(|(), _| None).write(everyone.clone());

    let stage = job.stage();
    let (counts, total) = (stage.store::<Utf8, U64>("counts"), stage.store::<Unit, U64>("total"));
    let shares = stage.output(Topic::<Utf8, Text<u64>>::new("frequencies"));
    stage.on_record(Input::new(own).one_to_one(), move |count, cx| {
        cx.state.put(counts, count.key.unwrap_or_default(), count.value)
    });
    stage.on_record(Input::new(everyone).broadcast(), move |all, cx| cx.state.put(total, (), all.value));
    stage.on_end(move |cx| {
        let all = cx.state.get(total, ())?.unwrap_or(1);
        cx.visit(counts, |word, count, cx| cx.out.send(shares, word, count * 1_000_000 / all))
    });
}

fn main() -> std::process::ExitCode {
    grete::main("frequencies", frequencies)
}
