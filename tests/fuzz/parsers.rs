//! Runs the targets under libFuzzer: `cargo +nightly fuzz run --fuzz-dir tests/fuzz parsers`.

#![no_main]

mod targets;

use grete_files as _;

fn write_seeds() {
    let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/parsers");
    std::fs::create_dir_all(corpus).unwrap();
    for (number, seed) in targets::seeds().iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| targets::run(input));
