//! MapReduce: an index of words by their letters, so that anagrams stand together.
//!
//! ```sh
//! cargo run --release --example map-reduce -- run --input book.txt
//! ```

use std::collections::BTreeMap;

use grete::prelude::*;

/// Writes `letters<TAB>word:count word:count …` for letters that spell more than one word.
fn anagrams(job: &Job) {
    job.read(Topic::<Unit, Utf8>::new("lines"))
        .flat_map::<Utf8, U64>(|(), line, out| {
            out.cx.count("lines", 1)?;
            let mut words = line.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
            words.try_for_each(|word| out.send(&word.to_lowercase(), 1))
        })
        .combine(|a, b| a + b)
        .flat_map::<Utf8, (Utf8, U64)>(|word, count, out| {
            let mut letters = Vec::from_iter(word.chars());
            letters.sort_unstable();
            out.send(&String::from_iter(letters), (word, *count))
        })
        .reduce_groups::<Utf8, Utf8>("by-letters", |letters, group| {
            let mut counts = BTreeMap::<String, u64>::new();
            while let Some((word, count)) = group.next_value()? {
                *counts.entry(word.to_owned()).or_default() += count;
            }
            if counts.len() < 2 {
                return Ok(());
            }
            group.cx.count("anagrams", 1)?;
            group.send(letters, &Vec::from_iter(counts.iter().map(|(word, count)| format!("{word}:{count}"))).join(" "))
        })
        .write(Topic::new("anagrams"));
}

fn main() -> std::process::ExitCode {
    grete::main("anagrams", anagrams)
}
