//! The job that `bench/recovery` kills and `bench/rescale` moves. It counts each key; one that starts with `f` instead gets a kilobyte of state.

use std::hash::{DefaultHasher, Hasher};

use grete::prelude::*;

fn count(job: &Job) {
    let stage = job.stage();
    let (store, counts) = (stage.store::<Raw, Raw>("totals"), stage.output(Topic::<Raw, U64>::new("output")));
    stage.keyed_by(KeyedBy::Key, store);
    stage.parallelism(job.setting("recoverer.tasks", 4));
    stage.on_record(Topic::<Raw, Unit>::new("input"), move |record, cx| {
        if record.key.starts_with(b"f") {
            return cx.state.put(store, record.key, &noise(record.key));
        }
        let total =
            cx.state.get(store, record.key)?.map_or(Ok(0), |bytes| bytes.try_into().map(u64::from_be_bytes))? + 1;
        cx.state.put(store, record.key, &total.to_be_bytes())?;
        cx.out.send(counts, record.key, total)
    });
}

/// A thousand bytes that do not compress.
fn noise(key: &[u8]) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    let words = (0..125).flat_map(|_| {
        hasher.write(key);
        hasher.finish().to_le_bytes()
    });
    words.collect()
}

fn main() -> std::process::ExitCode {
    grete::main("recoverer", count)
}
