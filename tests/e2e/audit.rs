//! Every dependency comes from crates.io, under a licence that lets a job's package be passed on freely.

use std::process::Command;

use serde_json::Value;
use spdx::{Expression, LicenseReq, ParseMode};

use crate::support::kafka::output;

const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";
const ALLOWED: [&str; 13] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "bzip2-1.0.6",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Zlib",
];

fn is_allowed(licence: &str) -> bool {
    let is_listed = |term: &LicenseReq| term.license.id().is_some_and(|id| ALLOWED.contains(&id.name));
    Expression::parse_mode(licence, ParseMode::LAX).is_ok_and(|expression| expression.evaluate(is_listed))
}

#[test]
fn dependencies_have_permissive_licences_and_come_from_crates_io() {
    assert!(is_allowed("GPL-2.0-only OR MIT") && !is_allowed("GPL-2.0-only AND MIT") && !is_allowed(""));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "metadata",
        "--format-version=1",
        "--locked",
        "--all-features",
        "--filter-platform=x86_64-unknown-linux-gnu",
    ]);
    let metadata: Value = serde_json::from_str(&output(cargo.current_dir(env!("CARGO_MANIFEST_DIR")), b"")).unwrap();
    let foreign: Vec<_> =
        metadata["packages"].as_array().unwrap().iter().filter(|it| !it["source"].is_null()).collect();
    assert!(foreign.len() > 100);
    let is_fine = |it: &Value| it["source"] == CRATES_IO && is_allowed(it["license"].as_str().unwrap_or_default());
    let refused: Vec<_> =
        foreign.iter().filter(|it| !is_fine(it)).map(|it| format!("{} {}", it["id"], it["license"])).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}
