//! Requests that are lost, late or throttled change nothing about what is written and read.

use std::time::{Duration, Instant};

use grete_connector::Systems;
use grete_connector::system::{Patience, Position, Purpose};
use grete_core::ErrorKind;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::kafka::{Brokers, unique};
use crate::support::proxy::{END_TXN, FETCH, Fate, INIT_PRODUCER_ID, PRODUCE, Proxy};
use crate::support::streams::{
    create, kafka_config, kafka_log, read_texts, reader, records, run, seed, texts, write_texts,
};

const TIMEOUT: Duration = Duration::from_secs(60);

fn once(proxy: &Proxy, api: i16, fate: Fate) {
    let mut fate = Some(fate);
    proxy.set_rule(move |asked, _| fate.take_if(|_| asked == api).unwrap_or(Fate::Pass));
}

#[test]
#[ignore = "needs Kafka"]
fn a_bad_network_loses_repeats_and_reorders_nothing() {
    let (brokers, seed) = (Brokers::shared(), seed());
    for (proxy, transactional) in [
        (Proxy::new(&brokers.ports), false),
        (Proxy::new(&brokers.ports), true),
        (Proxy::new(&brokers.ports).hide_v2(), true),
    ] {
        let mut random = StdRng::seed_from_u64(seed);
        proxy.set_rule(move |api, _| {
            let late = Duration::from_millis(random.random_range(0..50));
            let fates = [Fate::Lose, Fate::LoseAnswer, Fate::Haunt(late), Fate::Delay(late)];
            let odds = if matches!(api, PRODUCE | FETCH) { 16 } else { 80 };
            // Those two could rightly end in a fence, and have tests of their own.
            let spared = matches!(api, INIT_PRODUCER_ID | END_TXN);
            fates.get(random.random_range(0..odds)).copied().filter(|_| !spared).unwrap_or(Fate::Pass)
        });
        run(async {
            let log = kafka_log(&proxy.bootstrap(), &[]);
            let splits = create(&*log, 3, Purpose::Data).await?;
            let mut writer = if transactional { log.take(&unique("id"), TIMEOUT).await? } else { log.writer().await? };
            let written = Vec::from_iter((0..40_000).map(|number| format!("{number:0100}")));
            for (round, values) in written.chunks(1000).enumerate() {
                for split in &splits {
                    write_texts(&mut *writer, split, values).await?;
                }
                if round % 10 == 9 {
                    // A write that comes after its commit could rightly end in a fence too.
                    writer.flush().await?;
                    proxy.await_ghosts();
                    writer.commit().await?;
                }
            }
            assert!(read_texts(&*log, &splits[0]).await? == written);
            let judged = brokers.read(&splits[0].stream, "%p|%s");
            for prefix in ["0|", "1|", "2|"] {
                assert!(judged.iter().filter_map(|line| line.strip_prefix(prefix)).eq(&written));
            }
            Ok(())
        });
    }
}

#[test]
#[ignore = "needs Kafka"]
fn an_unanswered_commit_is_repeated_with_v2_transactions() {
    let proxy = Proxy::new(&Brokers::shared().ports);
    run(async {
        let log = kafka_log(&proxy.bootstrap(), &[]);
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        let mut writer = log.take(&unique("id"), TIMEOUT).await?;
        for (value, fate) in
            [Fate::Lose, Fate::LoseAnswer, Fate::Haunt(Duration::from_millis(30)), Fate::Pass].iter().enumerate()
        {
            once(&proxy, END_TXN, *fate);
            write_texts(&mut *writer, &split, [value]).await?;
            writer.commit().await?;
        }
        assert_eq!(read_texts(&*log, &split).await?, ["0", "1", "2", "3"]);
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_late_commit_cannot_end_the_next_v1_transaction() {
    let (proxy, id) = (Proxy::new(&Brokers::shared().ports).hide_v2(), unique("id"));
    run(async {
        let log = kafka_log(&proxy.bootstrap(), &[]);
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        for (value, fate) in [("unanswered", Fate::LoseAnswer), ("late", Fate::Haunt(Duration::from_secs(2)))] {
            let mut writer = log.take(&id, TIMEOUT).await?;
            once(&proxy, END_TXN, fate);
            write_texts(&mut *writer, &split, [value]).await?;
            assert_eq!(writer.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
        }
        let mut next = log.take(&id, TIMEOUT).await?;
        write_texts(&mut *next, &split, ["never committed"]).await?;
        next.flush().await?;
        proxy.await_ghosts();
        log.take(&id, TIMEOUT).await?;
        let read = read_texts(&*log, &split).await?;
        assert!(read[0] == "unanswered" && !read.contains(&"never committed".into()), "{read:?}");
        Ok(())
    });
}

/// The broker refuses the late write, but remembers its sequence, and then refuses all higher ones of that epoch.
#[test]
#[ignore = "needs Kafka"]
fn a_write_that_comes_after_its_v1_commit_ends_in_a_fence() {
    let (proxy, id) = (Proxy::new(&Brokers::shared().ports).hide_v2(), unique("id"));
    run(async {
        let log = kafka_log(&proxy.bootstrap(), &[]);
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        let mut writer = log.take(&id, TIMEOUT).await?;
        once(&proxy, PRODUCE, Fate::Haunt(Duration::from_secs(5)));
        write_texts(&mut *writer, &split, ["first"]).await?;
        writer.commit().await?;
        proxy.await_ghosts();
        write_texts(&mut *writer, &split, ["second"]).await?;
        assert_eq!(writer.commit().await.unwrap_err().kind(), ErrorKind::Fenced);

        let mut writer = log.take(&id, TIMEOUT).await?;
        write_texts(&mut *writer, &split, ["second"]).await?;
        writer.commit().await?;
        assert_eq!(read_texts(&*log, &split).await?, ["first", "second"]);
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn an_outage_is_waited_out_and_explained() {
    let proxy = Proxy::new(&Brokers::shared().ports);
    run(async {
        let systems = Systems::new(&kafka_config(&proxy.bootstrap(), &[]), Patience::Endless);
        let log = systems.log("kafka")?;
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        let (mut writer, mut reader) = (log.writer().await?, reader(&*log, &split, Position::default()));
        reader.next().await?;
        assert_eq!(systems.trouble(), None);

        proxy.set_rule(|_, _| Fate::Lose);
        write_texts(&mut *writer, &split, ["patient"]).await?;
        let repair = async {
            while !systems.trouble().is_some_and(|trouble| trouble.error.message().contains(&proxy.bootstrap())) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            proxy.set_rule(|_, _| Fate::Pass);
            Ok(())
        };
        let (chunk, ..) = tokio::try_join!(reader.next(), writer.commit(), repair)?;
        assert_eq!((texts(records(&chunk)), systems.trouble()), (vec!["patient".into()], None));
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_transaction_that_times_out_is_fenced() {
    run(async {
        let log = kafka_log(&Brokers::shared().bootstrap(), &[]);
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        let mut writer = log.take(&unique("id"), Duration::from_millis(500)).await?;
        write_texts(&mut *writer, &split, ["too slow"]).await?;
        writer.flush().await?;
        assert!(read_texts(&*log, &split).await?.is_empty());
        assert_eq!(writer.commit().await.unwrap_err().kind(), ErrorKind::Fenced);
        Ok(())
    });
}

#[test]
#[ignore = "needs Kafka"]
fn quotas_slow_it_down_and_no_more() {
    let (brokers, client) = (Brokers::shared(), unique("client"));
    let quotas = "producer_byte_rate=200000,consumer_byte_rate=200000";
    brokers.grid(&format!("configs --alter --entity-type clients --entity-name {client} --add-config {quotas}"));
    run(async {
        let log = kafka_log(&brokers.bootstrap(), &[("producer.client.id", &client)]);
        let split = create(&*log, 1, Purpose::Data).await?.remove(0);
        // The broker lets ten seconds' worth pass before it throttles.
        let (written, began) = (Vec::from_iter((0..2400).map(|number| format!("{number:01000}"))), Instant::now());
        let mut writer = log.writer().await?;
        write_texts(&mut *writer, &split, &written).await?;
        writer.commit().await?;
        assert!(read_texts(&*log, &split).await? == written);
        assert!(began.elapsed() > Duration::from_secs(1), "the quota did not bite, so nothing was tested");
        Ok(())
    });
}
