//! The fuzz targets under seeded mutations, which need no nightly compiler.

#[path = "../fuzz/targets.rs"]
mod targets;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

#[test]
fn damaged_bytes_panic_no_parser() {
    let (seeds, mut random) = (targets::seeds(), StdRng::seed_from_u64(crate::support::streams::seed()));
    for _ in 0..3000 {
        let mut input = seeds.choose(&mut random).unwrap().clone();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(1..=input.len());
            let end = input.len().min(at + random.random_range(0..4));
            let byte = *[0, 1, 0x7f, 0x80, 0xff, b'"', b'\n', b'9', random.random()].choose(&mut random).unwrap();
            let count = if random.random_ratio(3, 4) { end - at } else { random.random_range(0..12) };
            input.splice(at..end, std::iter::repeat_n(byte, count));
        }
        assert!(std::panic::catch_unwind(|| targets::run(&input)).is_ok(), "{}", input.escape_ascii());
    }
}
