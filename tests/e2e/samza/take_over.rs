//! Continues from topics in the formats that Samza writes. `long` does so from Samza itself.

use std::process::Command;

use grete::codec::{self, Codec, I32, Utf8};
use grete::samza::{HashCode, KeyValue, Uuid};
use serde_json::json;

use crate::support::kafka::{Brokers, output, unique};
use crate::support::sandbox::{Sandbox, example};

pub fn properties(brokers: &Brokers, name: &str) -> String {
    format!(
        "job.name={name}\njob.default.system=kafka\nsystems.kafka.producer.bootstrap.servers={}\ntask.inputs=kafka.{name}-in
        streams.output.samza.physical.name={name}-on\nstores.counts.changelog=kafka.{name}-changelog
        stores.counts.key.serde=string\nstores.counts.msg.serde=long
        serializers.registry.string.class=org.apache.samza.serializers.StringSerdeFactory
        serializers.registry.long.class=org.apache.samza.serializers.LongSerdeFactory",
        brokers.bootstrap()
    )
}

#[test]
#[ignore = "needs Kafka"]
fn a_job_continues_from_the_checkpointed_offsets_and_state_only_when_told_to() {
    let (brokers, name, sandbox) = (Brokers::shared(), unique("old"), Sandbox::new(example("trials")));
    let [checkpoints, coordinator] =
        ["checkpoint_ver_1_for", "coordinator"].map(|kind| format!("__samza_{kind}_{name}_1"));
    let [input, changelog, out] = ["in", "changelog", "on"].map(|topic| format!("{name}-{topic}"));
    for (topic, partitions) in [(&checkpoints, 1), (&coordinator, 1), (&input, 2), (&changelog, 2), (&out, 7)] {
        sandbox.run(&format!("produce kafka://{}/{topic} --partitions {partitions}", brokers.bootstrap()));
    }
    let send = |topic: &str, partition: u32, lines: &str| {
        brokers.kcat(&format!("-P -K| -t {topic} -p {partition}"), lines.as_bytes())
    };
    send(&input, 0, "a|x\na|x\na|x\n");
    send(&input, 1, "b|x\nb|x\n");
    // The tasks have each other's numbers here, and the first has written past its checkpoint.
    send(&changelog, 1, "a|\0\0\0\0\0\0\0\x01\na|\0\0\0\0\0\0\0\x02\n");
    send(&changelog, 0, "b|\0\0\0\0\0\0\0\x01\n");
    send(
        &coordinator,
        0,
        &format!("{}|{}\n", json!([1, "set-changelog", "Partition 1"]), json!({"values": {"Partition": "0"}})),
    );
    let entry = |stream, partition, offset| json!({"system": "kafka", "stream": stream, "partition": partition, "offset": offset});
    let values = [
        json!({"i": entry(&input, "0", "0"), "c": entry(&changelog, "1", "1-2:0")}),
        json!({"i": entry(&input, "1", "0")}),
    ];
    for (task, value) in values.iter().enumerate() {
        send(
            &checkpoints,
            0,
            &format!("{}|{value}\n", json!({"taskName": format!("Partition {task}"), "type": "checkpoint"})),
        );
    }

    sandbox.write("job.properties", properties(&brokers, &name));
    let run = "run successor --config-path job.properties --until-caught-up";
    sandbox.fails(run, 2, &[&checkpoints, "--from-samza", "job.from.samza=false"]);
    sandbox.fails(&format!("{run} --from-samza --config stores.counts.msg.serde=string"), 2, &["would misread"]);
    sandbox.fails(&format!("{run} --from-samza --config stores.more.changelog=x"), 2, &["store more"]);
    sandbox.fails(
        &format!("{run} --from-samza --config stores.counts.changelog=kafka.{input}-absent"),
        2,
        &["cannot continue"],
    );
    // "c" is 99 to Java.
    send(&out, 1, "c|\0\0\0\0\0\0\0\x01\n");
    let began = grete_core::now_ms();
    for flag in ["--from-samza", "--from-samza"] {
        sandbox.run(&format!("{run} {flag}"));
    }
    send(&input, 1, "b|x\n");
    sandbox.run(run);
    let times = brokers.read(&out, "%T");
    assert_eq!(times.iter().filter(|time| time.parse::<i64>().unwrap() >= began).count(), 4, "{times:?}");
    let counts = brokers.kcat(&format!("-C -e -t {out} -s value=>q -f %k=%s@%p\\n"), b"");
    let mut counts: Vec<_> = counts.lines().collect();
    counts.sort_unstable();
    // "a" is 97 to Java, and "b" 98.
    assert_eq!(counts, ["a=2@6", "a=3@6", "b=2@0", "b=3@0", "c=1@1"]);
    assert_eq!([&checkpoints, &coordinator, &changelog].map(|topic| brokers.read(topic, "%o").len()), [2, 1, 3]);
}

#[test]
#[ignore = "needs Kafka"]
fn tables_that_samza_fills_at_each_start_are_read_whole() {
    let brokers = Brokers::shared();
    for table in ["stores.names.side.inputs=table", "streams.table.samza.reset.offset=true"] {
        let name = unique("old");
        let sandbox = Sandbox::new(example("trials"));
        let url = |topic: &str| format!("kafka://{}/{topic}", brokers.bootstrap());
        let send = |topic: &str, lines: &str| sandbox.feed(&format!("produce {} --key-separator |", url(topic)), lines);
        let [input, names, out] = ["in", "names", "out"].map(|topic| format!("{name}-{topic}"));
        send(&names, "a|Ada\n");
        send(&input, "a|\na|\n");
        let entry = |stream| json!({"system": "kafka", "stream": stream, "partition": "0", "offset": "0"});
        let offsets = if table.contains("reset") {
            json!({"i": entry(&input), "t": entry(&names)})
        } else {
            json!({"i": entry(&input)})
        };
        let key = json!({"taskName": "Partition 0", "type": "checkpoint"});
        send(&format!("__samza_checkpoint_ver_1_for_{name}_1"), &format!("{key}|{offsets}\n"));
        sandbox.run(&format!(
            "run successor --config successor.table=true --name {name} --input input={} --input table={} --output {} --config {table} \
             --from-samza --until-caught-up",
            url(&input),
            url(&names),
            url(&out)
        ));
        assert_eq!(brokers.read(&out, "%s"), ["Ada"], "{table}");
    }
}

#[test]
#[ignore = "needs Java"]
fn hash_codes_and_uuids_are_javas() {
    const UUID: &str = "f81d4fae-7dec-11d0-a765-00a0c91e6bf6";
    let sandbox = Sandbox::new("java");
    let keys = format!(
        r#""polygenelubricants", "\u6d41\ud83e\udd80", -7, -1234567890123L, 0.1, java.util.UUID.fromString("{UUID}")"#
    );
    let body = format!("for (Object key : new Object[] {{{keys}}}) System.out.println(key.hashCode());");
    sandbox.write("Hashes.java", format!("class Hashes {{ public static void main(String[] all) {{ {body} }} }}"));
    let theirs = output(Command::new("java").arg(sandbox.path("Hashes.java")), b"");
    let (mut bytes, mut text) = (Vec::new(), Vec::new());
    Uuid::encode_from_text(UUID, &mut bytes).unwrap();
    let uuid = Uuid::decode(codec::Field::of(&bytes)).unwrap();
    Uuid::encode_text(&uuid, &mut text).unwrap();
    assert_eq!(text, UUID.as_bytes());
    let keys: [&dyn HashCode; 6] = [&"polygenelubricants", &"流🦀", &-7, &-1_234_567_890_123_i64, &0.1, &uuid];
    assert_eq!(keys.map(|key| format!("{}\n", key.hash_code())).concat(), theirs);
}

#[test]
fn a_key_and_value_have_the_bytes_of_samzas_kv_serde() {
    let bytes = b"\0\0\0\x01k\0\0\0\x04\0\0\0\x07\0\0\0\0\0\0\0\0";
    assert_eq!(codec::encode::<KeyValue<Utf8, I32>>(&("k", 7), &mut Vec::new()), Ok(Some(&bytes[..])));
    assert_eq!(KeyValue::<Utf8, I32>::decode(codec::Field::of(bytes)), Ok(("k", 7)));
}
