//! Removes the local state that jobs have left behind in a folder that outlives them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use grete_connector::system::DELETIONS_KEPT;

const MARKER: &str = ".in-use";
const MARK_INTERVAL: Duration = Duration::from_secs(600);

/// Keeps this job's folder marked as in use, and removes those of its neighbours that are not. Failures cost only disk.
pub async fn keep_clearing(state_dir: PathBuf) {
    loop {
        let state_dir = state_dir.clone();
        let _ = tokio::task::spawn_blocking(move || mark_and_clear(&state_dir)).await;
        tokio::time::sleep(MARK_INTERVAL).await;
    }
}

/// A copy that is older than its changelog's deletions would be rebuilt anyway. Unmarked folders are not ours.
fn mark_and_clear(state_dir: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(state_dir)?;
    std::fs::write(state_dir.join(MARKER), "Grete removes this folder once this file is a day old.\n")?;
    for neighbour in std::fs::read_dir(state_dir.with_file_name(""))? {
        let folder = neighbour?.path();
        let marked = std::fs::metadata(folder.join(MARKER)).and_then(|marker| marker.modified());
        if marked.is_ok_and(|marked| marked.elapsed().is_ok_and(|age| age > DELETIONS_KEPT)) {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_with_an_old_mark_are_removed() {
        let base = tempfile::tempdir().unwrap();
        let [old, recent, foreign, own] = ["old", "recent", "foreign", "own"].map(|name| base.path().join(name));
        [&old, &recent, &own].iter().for_each(|folder| mark_and_clear(folder).unwrap());
        std::fs::create_dir(&foreign).unwrap();
        for path in [old.join(MARKER), own.join(MARKER), foreign.clone()] {
            std::fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        mark_and_clear(&own).unwrap();
        assert_eq!([old, recent, foreign, own].map(|folder| folder.exists()), [false, true, true, true]);
    }
}
