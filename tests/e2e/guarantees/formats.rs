//! What an earlier release has stored can be read. The fixtures change only together with a format's version.
//!
//! `GRETE_WRITE_FIXTURES=1` writes the archive anew.

use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use grete_connector::Systems;
use grete_connector::system::{Patience, Purpose, StreamSpec};
use grete_control::coordinator::{Affinity, Grant, Intent, Placement, Run};
use grete_core::stored::Stored;
use grete_core::{Config, Split};
use grete_plan::JobModel;
use grete_plan::checkpoint::Checkpoint;
use grete_plan::time::Report;
use serde_json::Value;

use crate::support::sandbox::{GRETE, Sandbox, example, sorted, until};
use crate::support::streams::{Owned, read_texts, run, write, write_texts};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats");
const TALLY: &str = "run tally --input embedded:numbers --output embedded:tallies --until-caught-up";
const WATCH: &str =
    "run copy --name watch --input in --output out --config streams.input.watch=true --config systems.files.roll.ms=1";

/// `records.json` has version 1 of each kind, and `records-2.json` what that is in version 2, where there is one.
#[test]
fn each_kind_of_record_reads_and_is_written_the_same() {
    fn check<T: Stored>(fixtures: &[Value], name: &str) {
        let versions = &fixtures[..T::VERSION as usize];
        let mut newest = versions.last().unwrap()[name].clone();
        for stored in versions {
            let written = T::from_stored(stored[name].to_string().as_bytes()).unwrap().to_stored().unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), newest);
        }
        newest["version"] = (T::VERSION + 1).into();
        assert!(T::from_stored(newest.to_string().as_bytes()).err().unwrap().to_string().contains("or a newer one"));
    }
    let read = |name| serde_json::from_slice(&std::fs::read(format!("{FIXTURES}/{name}.json")).unwrap()).unwrap();
    let fixtures: [Value; 2] = ["records", "records-2"].map(read);
    check::<Checkpoint>(&fixtures, "checkpoint");
    check::<JobModel>(&fixtures, "model");
    check::<Report>(&fixtures, "report");
    check::<Run>(&fixtures, "run");
    check::<Intent>(&fixtures, "intent");
    check::<Placement>(&fixtures, "placement");
    check::<Affinity>(&fixtures, "affinity");
    check::<Grant>(&fixtures, "grant");
}

fn systems(sandbox: &Sandbox) -> Systems {
    let path = |name| sandbox.path(name).display().to_string();
    let config = [
        ("job.name", "job".into()),
        ("systems.folder-log.folder", path("logs")),
        ("systems.embedded.path", path(".grete")),
    ];
    Systems::new(&Config::from_iter(config), Patience::Brief)
}

fn tar(sandbox: &Sandbox, verb: &str, names: &[&str]) {
    let mut tar = Command::new("tar");
    tar.args([verb, &format!("{FIXTURES}/stopped-jobs.tar.gz"), "--no-same-owner"]).args(names);
    assert!(tar.current_dir(sandbox.path("")).status().unwrap().success());
}

/// Has a job pass on a new file of its watched folder, and stops it.
fn pass_on(sandbox: &Sandbox, name: &str, part: &str) {
    sandbox.write(&format!("in/{name}"), name);
    // The archive keeps whole seconds.
    std::fs::File::open(sandbox.path(&format!("in/{name}")))
        .unwrap()
        .set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30))
        .unwrap();
    let mut command = Sandbox::new(GRETE).command(WATCH);
    command.current_dir(sandbox.path("")).env("XDG_STATE_HOME", sandbox.path(".state"));
    let mut job = crate::support::sandbox::Running::new(command);
    until("it appears", || sandbox.path(part).exists() || job.has_ended());
    job.interrupt();
    assert_eq!(std::fs::read_to_string(sandbox.path(part)).unwrap().trim(), name);
}

fn write_archive() {
    let sandbox = Sandbox::new(example("trials"));
    sandbox.feed("produce embedded:numbers", "1\n2\n");
    sandbox.run(TALLY);
    pass_on(&sandbox, "first", "out/part-00000-00000");
    run(async {
        let log = systems(&sandbox).log("folder-log")?;
        let spec = |name: &str| StreamSpec { name: name.into(), partitions: 2, purpose: Purpose::Data };
        log.create(&[spec("kept"), spec("deleted")]).await?;
        let mut writer = log.take("id", Duration::ZERO).await?;
        write_texts(&mut *writer, &Split::new("kept", 1), ["a", "b"]).await?;
        writer.commit().await?;
        log.delete(&["deleted".into()]).await
    });
    tar(&sandbox, "-czf", &["--owner=0", "--group=0", ".grete", "in", "out", "logs"]);
}

/// The archive has an embedded log, local copies of state, a position in a watched folder, a promise of part files,
/// and a folder log.
#[test]
fn stopped_jobs_go_on() {
    if std::env::var_os("GRETE_WRITE_FIXTURES").is_some() {
        write_archive();
    }
    let sandbox = Sandbox::new(example("trials")).with("GRETE_LOG", "info");
    tar(&sandbox, "-xzf", &[]);
    run(async {
        let (log, embedded) = (systems(&sandbox).log("folder-log")?, systems(&sandbox).log("embedded")?);
        assert_eq!(
            (read_texts(&*log, &Split::new("kept", 1)).await?, log.describe("deleted").await?),
            (vec!["a".into(), "b".into()], None)
        );

        let enveloped = |key, value, header: &[u8]| Owned {
            headers: vec![(b"grete".into(), Some(header.into()))],
            ..Owned::keyed(key, value)
        };
        let records = [
            enveloped("2", "left over", &[1, 0, 0, 0, 0, 0, 0, 0, 0, 7]),
            enveloped("numbers/0", r#"{"watermark":5}"#, &[1, 1]),
        ];
        let mut writer = embedded.writer().await?;
        write(&mut *writer, &Split::new("grete.tally.1.repartition.by-key", 0), &records).await?;
        writer.commit().await
    });
    sandbox.feed("produce embedded:numbers", "102\n");
    let log = String::from_utf8(sandbox.output(TALLY, "").stderr).unwrap();
    // A copy that is only too old is read before it is rebuilt.
    assert!(log.matches("rebuilding").count() == log.matches("which is stale").count(), "{log}");
    assert_eq!(
        sorted(&sandbox.run("consume embedded:tallies")),
        ["1\t1 0 1 1", "1\t102 0 3 2", "2\t2 0 2 1", "2\tleft over 2"]
    );
    pass_on(&sandbox, "second", "out/part-00000-00001");
}
