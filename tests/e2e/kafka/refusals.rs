//! What cannot work is refused, with its cause and a remedy.

use std::io::Write;
use std::net::TcpListener;

use grete_connector::Systems;
use grete_connector::system::{Patience, Position, Purpose, StreamSpec};
use grete_core::{Config, Error, ErrorKind};

use crate::support::kafka::Brokers;
use crate::support::streams::{Owned, create, kafka_config, kafka_log, reader, run, write, write_texts};

fn assert_refusal(error: &Error, words: &[&str]) {
    assert!(matches!(error.kind(), ErrorKind::Permanent | ErrorKind::Config), "{:?}: {error}", error.kind());
    assert!(words.iter().chain(&["help:"]).all(|word| error.to_string().contains(word)), "{error}");
}

#[test]
fn a_person_is_soon_told_that_no_broker_is_there() {
    let web_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = [&web_server, &hanging_up].map(|listener| listener.local_addr().unwrap().to_string());
    let reply =
        |mut client: std::net::TcpStream| client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").map(|()| client);
    std::thread::spawn(move || Vec::from_iter(web_server.incoming().flatten().map(reply)));
    std::thread::spawn(move || hanging_up.incoming().for_each(drop));
    run(async {
        let [web, mute] = addresses
            .each_ref()
            .map(|address| Systems::new(&kafka_config(address, &[]), Patience::Brief).source("kafka").unwrap());
        let (web, mute) = tokio::join!(web.describe("topic"), mute.describe("topic"));
        assert_refusal(&web.unwrap_err(), &[&addresses[0], "not in Kafka's protocol"]);
        assert_refusal(&mute.unwrap_err(), &[&addresses[1], "security.protocol"]);
        Ok(())
    });
}

#[test]
fn bad_urls_are_refused_and_meaningless_keys_named() {
    for url in ["kafka://host:9092", "kafka:///topic", "kafka://host:port/topic", "kafka://host/a topic", "kafka://h/"]
    {
        assert_refusal(&grete_connector::locate(&mut Config::default(), url).unwrap_err(), &[]);
    }
    assert_eq!(grete_connector::locate(&mut Config::default(), "kafka://a,[::1]:9093/topic").unwrap().name, "topic");

    let settings = [
        ("consumer.bootstrap.servers", "a:1"),
        ("consumer.client.id", "second"),
        ("consumer.zookeeper.connect", "z"),
        ("producer.client.id", "first"),
        ("producer.compression.type", "LZ4"),
    ];
    let system = Systems::new(&kafka_config("a:1", &settings), Patience::Brief).get("kafka").unwrap();
    assert_eq!(system.ignored_keys(), ["systems.kafka.consumer.client.id", "systems.kafka.consumer.zookeeper.connect"]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_record_that_the_topic_refuses_stops_the_writer() {
    run(async {
        let log = kafka_log(&Brokers::shared().bootstrap(), &[]);
        for (purpose, record, remedy) in [
            (Purpose::Data, Owned::text("x".repeat(2 << 20)), "max.message.bytes"),
            (Purpose::Changelog, Owned::text("no key"), "key"),
        ] {
            let split = create(&*log, 1, purpose).await?.remove(0);
            let mut writer = log.writer().await?;
            let outcome = async {
                write(&mut *writer, &split, &[record]).await?;
                writer.commit().await
            };
            assert_refusal(&outcome.await.unwrap_err(), &[&split.to_string(), remedy]);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_is_made_anew_stops_its_reader() {
    let bootstrap = Brokers::shared().bootstrap();
    run(async {
        let (log, operator) = (kafka_log(&bootstrap, &[]), kafka_log(&bootstrap, &[]));
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        // Without topic ids, only a topic that has not regrown can be told from the old one.
        let has_ids = log.describe(&split.stream).await?.unwrap().identity.is_some();
        let fill = async |count| {
            let mut writer = operator.writer().await?;
            write_texts(&mut *writer, &split, 0..count).await?;
            writer.commit().await
        };
        fill(5).await?;
        let mut reader = reader(&*log, &split, Position::default());
        while reader.next().await?.next < 5 {}

        operator.delete(&[split.stream.to_string()]).await?;
        operator
            .create(&[StreamSpec { name: split.stream.to_string(), partitions: 1, purpose: Purpose::Data }])
            .await?;
        fill(if has_ids { 9 } else { 2 }).await?;
        assert_refusal(&reader.next().await.unwrap_err(), &[&split.to_string(), "grete checkpoint"]);
        Ok(())
    });
}
