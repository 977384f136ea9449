//! Java's client and librdkafka read what we write, and we read what they and the broker write.

use std::collections::BTreeMap;
use std::time::Duration;

use grete_connector::system::{At, Position, Purpose};
use grete_core::batch::partition_for;
use grete_core::{Split, now_ms};

use crate::support::kafka::{Brokers, unique};
use crate::support::streams::{Owned, create, kafka_log, locate, read_all, reader, records, run, write, write_texts};

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

/// Enough for several blocks of each codec. Lines are `key|value`, and `NULL` is null.
fn sample(codec: &str) -> Vec<String> {
    let usual = (0..3000).map(|number| format!("{codec}-{number}|{number:080}"));
    usual.chain([format!("{codec}|NULL"), format!("NULL|{codec}"), format!("{codec}|"), format!("|{codec}")]).collect()
}

fn field(text: &str) -> Option<Vec<u8>> {
    (text != "NULL").then(|| text.into())
}

fn line(record: &Owned) -> String {
    let text = |field: &Option<Vec<u8>>| {
        field.as_ref().map_or("NULL".into(), |bytes| String::from_utf8(bytes.clone()).unwrap())
    };
    format!("{}|{}", text(&record.key), text(&record.value))
}

#[test]
#[ignore = "needs Kafka"]
fn others_read_every_codec_that_we_write() {
    let brokers = Brokers::shared();
    run(async {
        let split = create(&*kafka_log(&brokers.bootstrap(), &[]), 1, Purpose::Data).await?.remove(0);
        let (timestamp, headers) = (now_ms() - 1000, vec![(b"h".into(), field("1")), (b"h".into(), None)]);
        for codec in CODECS {
            let (log, id) = (kafka_log(&brokers.bootstrap(), &[("producer.compression.type", codec)]), unique("id"));
            let mut aborted = log.take(&id, Duration::from_secs(60)).await?;
            write_texts(&mut *aborted, &split, ["aborted"]).await?;
            aborted.flush().await?;
            let mut writer = log.take(&id, Duration::from_secs(60)).await?;
            let record =
                |(key, value)| Owned { timestamp, key: field(key), value: field(value), headers: headers.clone() };
            let sample = sample(codec);
            write(
                &mut *writer,
                &split,
                &Vec::from_iter(sample.iter().filter_map(|line| line.split_once('|')).map(record)),
            )
            .await?;
            writer.commit().await?;
        }
        let (topic, expected) = (&split.stream, CODECS.map(sample).concat());
        let java = brokers.grid(&format!(
            "java org.apache.kafka.tools.consumer.ConsoleConsumer --bootstrap-server {} --topic {topic} --partition 0 \
             --offset earliest --isolation-level read_committed --max-messages {} --timeout-ms 60000 \
             --formatter-property print.timestamp=true --formatter-property print.headers=true \
             --formatter-property print.key=true --formatter-property key.separator=| --formatter-property null.literal=NULL",
            brokers.bootstrap(),
            expected.len()
        ));
        assert!(java.lines().eq(expected.iter().map(|line| format!("CreateTime:{timestamp}|h:1,h:NULL|{line}"))));

        // kcat prints empty as it prints null, so the lengths tell them apart.
        let measured = |line: &String| {
            let length = |text| field(text).map_or(-1, |bytes| bytes.len() as i64);
            line.split_once('|').map(|(key, value)| format!("{timestamp}|h=1,h=NULL|{}|{}", length(key), length(value)))
        };
        assert!(brokers.read(topic, "%T|%h|%K|%S").into_iter().map(Some).eq(expected.iter().map(measured)));
        assert_eq!(brokers.read(topic, "%k|%s")[12_020], expected[12_020]);

        let stored = brokers.grid(&format!(
            "java org.apache.kafka.tools.LogDirsCommand --bootstrap-server {} --describe --topic-list {topic}",
            brokers.bootstrap()
        ));
        let size: usize = stored.split("\"size\":").nth(1).unwrap().split(',').next().unwrap().parse()?;
        assert!(
            size < 2 * sample("none").concat().len(),
            "four fifths should be compressed, but there are {size} bytes"
        );
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn we_read_every_codec_that_others_write_and_place_keys_as_java_does() {
    let brokers = Brokers::shared();
    run(async {
        let log = kafka_log(&brokers.bootstrap(), &[]);
        let (by_java, by_kcat) =
            (create(&*log, 7, Purpose::Data).await?, create(&*log, 1, Purpose::Data).await?.remove(0));
        for codec in CODECS {
            let producer = format!(
                "java org.apache.kafka.tools.ConsoleProducer --bootstrap-server {} --topic {} --compression-codec {codec} \
                 --batch-size 200000 --reader-property parse.key=true --reader-property key.separator=| \
                 --reader-property null.marker=NULL --reader-property parse.headers=true",
                brokers.bootstrap(),
                by_java[0].stream
            );
            let lines: String = sample(codec).iter().map(|line| format!("h:1,h:NULL\t{line}\n")).collect();
            brokers.grid_with_input(&producer, lines.as_bytes());
            let options = format!("-K | -H h=1 -H h -X transactional.id={}", unique("id"));
            brokers.kcat(
                &format!("-P -t {} -z {codec} {options}", by_kcat.stream),
                sample(codec)[..3000].join("\n").as_bytes(),
            );
        }

        let mut read = Vec::new();
        for split in &by_java {
            for (_, record) in read_all(&*log, split).await? {
                assert!(record.key.as_ref().is_none_or(|key| partition_for(key, 7) == split.partition), "{record:?}");
                read.push(record);
            }
        }
        let (mut lines, mut expected) = (Vec::from_iter(read.iter().map(line)), CODECS.map(sample).concat());
        lines.sort();
        expected.sort();
        assert!(lines == expected);

        let from_kcat = Vec::from_iter(read_all(&*log, &by_kcat).await?.into_iter().map(|(_, record)| record));
        assert!(from_kcat.iter().map(line).eq(CODECS.iter().flat_map(|codec| sample(codec).into_iter().take(3000))));
        let headers = [(b"h".to_vec(), field("1")), (b"h".to_vec(), None)];
        assert!(read.iter().chain(&from_kcat).all(|record| record.headers == headers));
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_the_broker_stamps_recompresses_and_compacts_reads_as_in_librdkafka() {
    let brokers = Brokers::shared();
    let topic = brokers.topic(
        "--config cleanup.policy=compact --config segment.ms=100 --config min.cleanable.dirty.ratio=0 \
         --config message.timestamp.type=LogAppendTime --config compression.type=snappy",
    );
    run(async {
        let (log, split, id) = (kafka_log(&brokers.bootstrap(), &[]), Split::new(topic.as_str(), 0), unique("id"));
        for round in 0..6 {
            let mut writer = log.take(&id, Duration::from_secs(60)).await?;
            let keys = (0..100).filter(|key| round == 0 || key % 7 == round || *key == 99);
            write(
                &mut *writer,
                &split,
                &Vec::from_iter(keys.map(|key| Owned { timestamp: 5, ..Owned::keyed(key, round) })),
            )
            .await?;
            if round % 3 == 2 { writer.flush().await? } else { writer.commit().await? }
        }
        log.take(&id, Duration::from_secs(60)).await?;
        // The cleaner leaves the newest segment alone, and only a write starts a new one.
        let mut writer = log.writer().await?;
        while read_all(&*log, &split).await?.iter().filter(|(_, record)| record.key != field("filler")).count() > 100 {
            write(&mut *writer, &split, &[Owned::keyed("filler", "")]).await?;
            writer.commit().await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }

        let shown = |(offset, record): &(i64, Owned)| format!("{offset}|{}|{}", record.timestamp, line(record));
        let ours = read_all(&*log, &split).await?;
        assert_eq!(Vec::from_iter(ours.iter().map(shown))[..100], brokers.read(&topic, "%o|%T|%k|%s")[..100]);

        let gap = ours.windows(2).find(|pair| pair[1].0 > pair[0].0 + 1).unwrap();
        let mut reader =
            reader(&*log, &split, Position { offset: gap[0].0 + 1, ..locate(&*log, &split, At::Oldest).await? });
        assert_eq!(records(&reader.next().await?)[0], gap[1]);
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn the_stock_tool_shows_the_lag_of_mirrored_offsets() {
    let brokers = Brokers::shared();
    run(async {
        let (log, group) = (kafka_log(&brokers.bootstrap(), &[]), unique("group"));
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        brokers.kcat(&format!("-P -t {}", split.stream), b"1\n2\n3\n4\n5\n");
        let expected = [&*group, &*split.stream, "0", "2", "5", "3"];
        // A mirror gives up quietly while the broker is still creating its topic for offsets.
        loop {
            log.mirror(&group, &BTreeMap::from([(split.clone(), 2)])).await?;
            if brokers.grid("groups --list").contains(&group) {
                break;
            }
        }
        let table = brokers.grid(&format!("groups --describe --group {group}"));
        assert!(table.lines().any(|row| row.split_whitespace().take(6).eq(expected)), "{table}");
        Ok(())
    });
}
