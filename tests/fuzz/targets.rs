//! The parsers of bytes that come from outside. None may panic, hang or take memory without bound.
//!
//! An input's first byte chooses the parser.

use std::path::Path;

use grete_connector::system::{Framing, Patience, Position};
use grete_connector::{Systems, block_on};
use grete_core::batch::{Batch, BatchBuilder, HeaderList, OutBatch, RawRecord};
use grete_core::{Config, Result, Split};

const TARGETS: [fn(&[u8]); 6] = [batch, fetch, grete_kafka::fuzzing::credentials, lines, csv, folder_log];

pub fn run(input: &[u8]) {
    if let Some((target, bytes)) = input.split_first() {
        TARGETS[usize::from(*target) % TARGETS.len()](bytes);
    }
}

/// Valid inputs to start from.
pub fn seeds() -> Vec<Vec<u8>> {
    let sample = || {
        let (mut builder, mut headers) = (BatchBuilder::default(), HeaderList::default());
        headers.push("name", Some(b"value"));
        let record = RawRecord {
            key: Some(b"key"),
            value: Some(&[7; 200]),
            headers: headers.as_headers(),
            ..RawRecord::default()
        };
        let _never_full = [record, RawRecord::default(), record].map(|record| builder.push(&record, usize::MAX));
        builder.finish().unwrap()
    };
    let plain = sample().as_ref().to_vec();
    let manifest = format!(
        r#"{{"version":1,"create":[{{"name":"s","partitions":1,"purpose":"table"}}],"append":[["s",[[0,{},3]]]]}}"#,
        plain.len()
    );
    let key = [&b"\x30\x2e\x30\0\x04\x2a"[..], &[9; 42]].concat();
    let key_store = [
        &b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x01\0\0\0\x01\0\x01a12345678\0\0\0\x30"[..],
        &key,
        b"\0\0\0\x01\0\x01X\0\0\0\x01C",
        &[0; 20],
    ];
    let others = [
        (0, plain.clone()),
        (2, br#"a.Module required username="a\"b" useKeyTab=true;"#.into()),
        (2, key_store.concat()),
        (3, "\u{feff}one\r\n\ntwo".into()),
        (3, b"\xff\xfea\0\n\0".into()),
        (3, b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\xe4\x02\0\x07\xa1\xea\xdd\x02\0\0\0".into()),
        (4, "sep=;\nTitle\n\na;b\r\n1;\"x\"\"\ny\"\n;\n2;3\n".into()),
        (5, [&plain, manifest.as_bytes(), &(manifest.len() as u32).to_be_bytes()].concat()),
    ];
    let fetches = (0..5).map(|codec| (1, grete_kafka::fuzzing::stored(sample(), codec).unwrap().to_vec()));
    others.into_iter().chain(fetches).map(|(target, bytes)| [vec![target], bytes].concat()).collect()
}

/// Whatever can be read can be written again, and reads the same.
fn rewrite(batch: &Batch) {
    for record in batch.records().map_while(Result::ok) {
        let again = OutBatch::of(&record).into_batch(record.offset);
        assert_eq!(again.records().next().unwrap().unwrap(), record);
    }
}

fn batch(bytes: &[u8]) {
    Batch::placed(0, bytes.to_vec().into()).iter().for_each(rewrite);
}

fn fetch(bytes: &[u8]) {
    grete_kafka::fuzzing::fetched(bytes.to_vec()).iter().for_each(rewrite);
}

fn lines(bytes: &[u8]) {
    read_file(bytes, "s", "files", Framing::Lines);
    read_file(bytes, "s", "files", Framing::JsonLines);
    read_file(bytes, "s.snappy", "files", Framing::Words);
}

fn csv(bytes: &[u8]) {
    read_file(bytes, "s", "files", Framing::CsvRows);
}

fn folder_log(bytes: &[u8]) {
    read_file(bytes, "job.1/life/0000000000", "folder-log", Framing::Lines);
}

fn read_file(bytes: &[u8], name: &str, system: &str, framing: Framing) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, bytes)).unwrap();
    let config =
        Config::from_iter([("job.name", "job"), ("systems.folder-log.folder", folder.path().to_str().unwrap())]);
    let stream = if system == "files" { &path } else { Path::new("s") };
    let _ = block_on::<()>(async {
        let mut reader = Systems::new(&config, Patience::Brief).source(system)?.reader();
        reader.subscribe(0, Split::new(stream.to_str().unwrap(), 0), Position::default(), framing);
        loop {
            let chunk =
                reader.next().await.inspect_err(|error| assert!(!error.message().contains("panicked"), "{error}"))?;
            chunk.batches.iter().for_each(rewrite);
            if chunk.end == Some(chunk.next) {
                return Ok(());
            }
        }
    });
}
