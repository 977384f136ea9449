//! What a process on YARN says of its own end. If it fails, its NodeManager shows that to every user of the cluster.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

static PLACE: OnceLock<File> = OnceLock::new();

/// Names the file whose end the NodeManager copies. Without one, last words go nowhere.
pub fn keep_in(file: File) {
    assert!(PLACE.set(file).is_ok(), "a process starts its log once");
}

/// Adds a line, which must not quote a record.
pub fn leave(line: &str) {
    if let Some(mut file) = PLACE.get() {
        // On a full disk there is nowhere to say so.
        let _ = file.write_all(format!("{line}\n").as_bytes());
    }
}
