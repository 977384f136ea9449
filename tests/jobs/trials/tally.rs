//! Two stages with state, whose output shows any record that was lost, repeated or overtaken.

use grete::prelude::*;

const NUMBERS: Topic<Unit, Text<u64>> = Topic::new("numbers");
const TALLIES: Topic<Text<u64>, Utf8> = Topic::new("tallies");

const KEYS: u64 = 101;

/// For each number, writes its key and then: the number, its partition, its rank there, and its rank under its key.
pub fn job(job: &Job) {
    let shuffle = Topic::<Text<u64>, Utf8>::repartition_named(job.setting("tally.shuffle", "by-key".to_owned()));
    let first = job.stage();
    let (seen, by_key) = (first.store::<Utf8, U64>("seen"), first.output(shuffle.clone()));
    first.on_record(NUMBERS, move |number, cx| {
        let rank = cx.state.update(seen, "all", |count| *count += 1)?;
        let text = format!("{} {} {rank}", number.value, cx.partition());
        cx.out.send(by_key, number.value % KEYS, &text)
    });

    let second = job.stage();
    // Stands for a change of the code that would misread its state.
    if job.setting("tally.binary", false) {
        second.store::<U64, U64>("totals");
        return second.on_record(shuffle, |_, _| Ok(()));
    }
    let (totals, tallies) = (second.store::<Text<u64>, Text<u64>>("totals"), second.output(TALLIES));
    second.keyed_by(KeyedBy::Key, totals);
    second.on_record(shuffle, move |record, cx| {
        let rank = cx.state.update(totals, record.key, |count| *count += 1)?;
        cx.out.send(tallies, record.key, &format!("{} {rank}", record.value))
    });
}
