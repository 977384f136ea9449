//! Likely mistakes end in a message that says what to do.

use std::time::Duration;

use grete::prelude::*;

const IN: Topic<Utf8, U64> = Topic::new("in");
const OUT: Topic<Utf8, U64> = Topic::new("out");
const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn refused(mut job: TestJob, words: &str) {
    let error = job.try_commit().unwrap_err().to_string();
    assert!(error.contains(words) && error.contains("help: "), "{error}");
}

#[test]
fn graphs_that_cannot_work_are_refused() {
    refused(TestJob::new(|_| {}), "reads nothing");
    refused(TestJob::new(|job| job.read(IN).write(IN)), "both read and written");
    refused(TestJob::new(|job| job.read(IN).count("n").count("n").write(OUT)), "two stores or operators are named n");
    refused(TestJob::new(|job| job.read(IN).count("my totals").write(OUT)), "not a valid name");
    refused(TestJob::new(|job| job.read(IN).merge(&job.read(IN)).write(OUT)), "in is read twice");
    refused(TestJob::new(|job| job.read(IN).write(Topic::repartition("lost"))), "nothing reads");
    refused(TestJob::new(|job| job.read(IN).parallelism(0).write(OUT)), "parallelism of 0");
    refused(TestJob::new(|job| job.read(IN).one_to_one("twin").parallelism(3).write(OUT)), "one to one");
}

#[test]
fn windows_that_cannot_work_are_refused() {
    let with = |windows: Windows| {
        TestJob::new(move |job| _ = job.read(IN).window(windows).aggregate::<U64>("w", |sum, number| *sum += number))
    };
    refused(with(Windows::hopping(SECOND, 2 * SECOND)), "cannot start every 2000 ms");
    refused(with(Windows::tumbling(Duration::ZERO)), "cannot start every 0 ms");
    refused(with(Windows::session(SECOND)), "aggregate_merging");
}

#[test]
fn a_fold_of_outdated_results_is_refused_unless_input_ends_or_it_is_meant() {
    type Chain = fn(Stream<Utf8, U64>) -> Stream<Utf8, U64>;
    fn together(counts: &Stream<Utf8, U64>) -> Stream<Utf8, U64> {
        counts.key_by::<Utf8>(|_, _| "all")
    }
    let with = |chain: Chain| TestJob::new(move |job| chain(job.read(IN).count("first")).write(OUT));
    let mistakes: [Chain; 3] = [
        |counts| together(&counts).count("second"),
        |counts| counts.filter(|_, _| true).repartition("moved").reduce("second", |a, b| a + b),
        |counts| counts.window(Windows::tumbling(SECOND)).count("second").key_by::<Utf8>(|(_, key), _| key),
    ];
    for mistake in mistakes {
        refused(with(mistake), "first gives a result at each change, and second would");
    }

    let last_result = |mut job: TestJob, ends: bool| {
        for key in ["a", "b", "a"] {
            job.send(IN, key, 1);
            job.commit();
        }
        if ends {
            job.end();
        }
        job.output(OUT).pairs().last().map(|(_, result)| *result)
    };
    assert_eq!(last_result(with(mistakes[0]).bounded(), true), Some(2));
    assert_eq!(last_result(with(|counts| together(&counts.each_change()).count("second")), false), Some(3));
    let replaced: Chain = |counts| {
        counts
            .latest()
            .group_by::<Utf8>("second", |_, _| "all")
            .count()
            .changes()
            .filter_map(|_, it| it.map(i64::cast_unsigned))
    };
    assert_eq!(last_result(with(replaced), false), Some(2));
}

#[test]
fn a_bad_setting_is_refused_by_its_key() {
    refused(TestJob::new(|job| _ = job.setting("my.limit", 1u32)).config("my.limit", "many"), "my.limit");
}

#[test]
fn what_waits_for_the_end_refuses_endless_input() {
    let mut job = TestJob::new(|job| job.read(IN).reduce_groups("groups", |_, _| Ok(())).write(OUT));
    job.send(IN, "a", 1);
    refused(job, "--bounded");
}

#[test]
fn a_join_refuses_input_that_another_partitioner_has_placed() {
    // The test kit places a record by its key's bytes, and the job reads that key as another.
    struct Lower;
    impl Codec for Lower {
        type View<'a> = String;
        fn name() -> String {
            Utf8::name()
        }
        fn decode(field: grete::codec::Field<'_>) -> Result<String> {
            Ok(field.text()?.to_lowercase())
        }
        fn encode(text: &String, into: &mut Vec<u8>) -> Result<()> {
            Utf8::encode(&text.as_str(), into)
        }
    }
    let mut job = TestJob::new(|job| {
        let read = |id| job.read(Topic::<Lower, U64>::new(id));
        read("in")
            .join("join", &read("other"), SECOND, SECOND)
            .inner(|_, a, b| a + b)
            .write(Topic::<Lower, U64>::new("out"));
    })
    .partitions(2);
    ('A'..='Z').for_each(|key| job.send(IN, &key.to_string(), 1));
    refused(job, "streams.in.partitioner");
}

/// The message rests on how rustc chooses among impls, and a doctest on stable cannot tell one error from another.
#[test]
fn the_compiler_says_that_a_codec_which_borrows_cannot_be_kept() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("owned.rs"), include_str!("../../task/src/codec/owned.rs")).unwrap();
    let program = "mod owned;
        pub trait Codec { type View<'a>; }
        struct Utf8;
        impl Codec for Utf8 { type View<'a> = &'a str; }
        fn keep<C: owned::Owned>() {}
        fn fold<C: owned::Owned>(_: impl Fn(C::Value)) {}
        fn main() { keep::<Utf8>() }
        fn other() { fold::<Utf8>(|_| ()) }";
    std::fs::write(folder.path().join("main.rs"), program).unwrap();
    let mut rustc = std::process::Command::new("rustc");
    rustc
        .args(["--edition=2024", "--emit=metadata", "--out-dir"])
        .arg(folder.path())
        .arg(folder.path().join("main.rs"));
    let said = String::from_utf8(rustc.output().unwrap().stderr).unwrap();
    assert_eq!(said.matches("`Utf8` is not a codec whose values can be kept").count(), 2, "{said}");
}

#[test]
fn a_store_after_a_change_of_key_is_refused_until_a_repartition() {
    type Chain = fn(&Stream<Utf8, U64>) -> Stream<Utf8, U64>;
    let with = |chain: Chain| {
        let job = TestJob::new(move |job| {
            let numbers = chain(&job.read(IN));
            let totals = numbers.stage().store::<Utf8, U64>("totals");
            let add = numbers.flat_map::<Utf8, U64>(move |key, number, out| {
                let total = out.cx.state.update(totals, key, |total| *total += number)?;
                out.send(key, total)
            });
            add.write(OUT);
        });
        job.partitions(4)
    };
    let mistakes: [Chain; 4] = [
        |numbers| numbers.key_by::<Utf8>(|_, _| "all"),
        |numbers| numbers.flat_map::<Utf8, U64>(|_, number, out| out.send("all", *number)).filter(|_, _| true),
        |numbers| numbers.merge(&numbers.key_by::<Utf8>(|_, _| "all")),
        |numbers| numbers.key_by::<Utf8>(|_, _| "all").one_to_one("twin"),
    ];
    for mistake in mistakes {
        refused(with(mistake), "store totals follows a change of key");
    }

    let mut job = with(|numbers| numbers.key_by::<Utf8>(|_, _| "all").repartition("together"));
    for key in ["a", "b", "c"] {
        job.send(IN, key, 1);
    }
    job.expect(OUT, [("all", 1), ("all", 2), ("all", 3)]);
}
