use std::fs;
use std::time::UNIX_EPOCH;

use grete_connector::system::Framing;
use grete_core::Config;
use tempfile::TempDir;

use super::*;
use crate::StreamSettings;
use crate::file_system::LocalDisk;
use crate::read::CsvSettings;

struct Watched {
    folder: TempDir,
    watch: Watch,
}

impl Watched {
    fn new(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        let disk: Arc<dyn FileSystem> = Arc::new(LocalDisk);
        let stream = folder.path().to_str().unwrap();
        let parquet =
            ParquetInput::new(&disk, &StreamSettings::new(&Config::default()), stream, Framing::Lines).unwrap();
        let watched = Self { watch: Watch::new(disk, stream, &Position::default(), parquet).unwrap(), folder };
        files.iter().for_each(|(name, bytes)| watched.write(name, bytes));
        watched
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    /// The records of one read, which does not wait for its second.
    fn read(&mut self) -> Result<Vec<String>> {
        self.watch.last.iter_mut().for_each(|last| last.looked_at -= INTERVAL);
        let cutting = Cutting { framing: Framing::Lines, csv: CsvSettings::of("files", &Config::default())? };
        let chunk = self.watch.read(0, &cutting)?;
        let records = chunk.batches.iter().flat_map(|batch| batch.records());
        records.map(|record| Ok(String::from_utf8(record?.value.unwrap().to_vec())?)).collect()
    }

    fn read_all(&mut self) -> Result<Vec<String>> {
        Ok((0..6).map(|_| self.read()).collect::<Result<Vec<_>>>()?.concat())
    }
}

#[test]
fn a_commit_of_a_files_last_record_counts_the_file_as_read() {
    for lines in [1, 200_000] {
        let mut watched = Watched::new(&[("a", "line\n".repeat(lines).as_bytes())]);
        let mut position = Position::default();
        while position.offset < lines as i64 {
            position.offset += watched.read().unwrap().len() as i64;
        }
        watched.watch.trail.update(&mut position).unwrap();
        let bookmark = Bookmark::parse(&position.identity.unwrap()).unwrap();
        assert!(bookmark.current.is_none() && bookmark.done.len() == 1, "{lines}");
    }
}

#[test]
fn a_half_written_file_is_waited_for_and_holds_up_no_other() {
    for compression in [Compression::Gzip, Compression::Xz, Compression::Zstd] {
        let whole = compression.compress(b"one\ntwo\n").unwrap();
        let mut watched = Watched::new(&[("a", b""), ("b", b"other\n"), ("c", b"PAR1\x15\x04")]);
        assert_eq!(watched.read_all().unwrap(), ["other"]);
        watched.write("a", &whole[..whole.len() - 2]);
        assert_eq!(watched.read_all().unwrap(), [""; 0]);
        watched.write("a", &whole);
        assert_eq!(watched.read_all().unwrap(), ["one", "two"]);
    }
}

#[test]
fn compressed_text_is_read_alike_whether_or_not_it_is_short_enough_to_be_kept() {
    let line = "x".repeat(1 << 16);
    for lines in [2, 130] {
        // Only its name says how this is compressed, and so says it of the text too.
        let file = Compression::Deflate.compress(format!("\u{feff}{}", format!("{line}\n").repeat(lines)).as_bytes());
        let mut watched = Watched::new(&[("a.deflate", &file.unwrap())]);
        let mut read = Vec::new();
        while watched.watch.ahead.done.is_empty() {
            read.extend(watched.read().unwrap());
        }
        assert!(read == vec![line.clone(); lines], "{lines}");
    }
}

#[test]
fn a_half_written_file_that_has_lost_its_writer_stops_the_job() {
    let mut watched = Watched::new(&[("a.gz", &Compression::Gzip.compress(b"one\n").unwrap()[..14])]);
    fs::File::open(watched.folder.path().join("a.gz")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let error = watched.read_all().unwrap_err();
    assert!(error.message().contains("a.gz breaks off"), "{error}");
}

#[test]
fn a_file_that_is_emptied_after_it_was_read_stops_the_job() {
    let mut watched = Watched::new(&[("a", b"one\n")]);
    assert_eq!(watched.read_all().unwrap(), ["one"]);
    watched.write("a", b"");
    // Its folder has not changed, so only the next full listing shows it.
    watched.watch.last.as_mut().unwrap().stale_at = Instant::now();
    assert!(watched.read_all().unwrap_err().message().contains("has changed since it was read"));
}

#[test]
fn a_quiet_folder_is_listed_again_only_when_it_has_changed() {
    let mut watched = Watched::new(&[("a", b"one\n")]);
    fs::File::open(watched.folder.path()).unwrap().set_modified(UNIX_EPOCH + INTERVAL).unwrap();
    watched.read_all().unwrap();
    let far = Instant::now() + Duration::from_hours(1);
    watched.watch.last.as_mut().unwrap().stale_at = far;
    watched.read_all().unwrap();
    assert_eq!(watched.watch.last.as_ref().unwrap().stale_at, far);
    watched.write("b", b"two\n");
    assert_eq!(watched.read_all().unwrap(), ["two"]);
}
