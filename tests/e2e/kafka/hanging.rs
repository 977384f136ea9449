//! A coordinator skips the markers of partitions that have no leader. Each transaction still ends as it was decided.

use std::time::Duration;

use grete_connector::system::{HoldupKind, Log, Patience, Purpose, Writer};
use grete_connector::{Compacted, Systems};
use grete_core::{Result, Split};

use crate::support::kafka::{Brokers, unique};
use crate::support::proxy::{END_TXN, Fate, INIT_PRODUCER_ID, Proxy, WRITE_TXN_MARKERS};
use crate::support::sandbox::until;
use crate::support::streams::{Owned, create, kafka_config, kafka_log, read_texts, run, write, write_texts};

const TIMEOUT: Duration = Duration::from_secs(300);

/// One transaction in a partition that only one broker has. That broker goes away before the transaction ends.
struct Case {
    proxy: Proxy,
    id: String,
    split: Split,
}

impl Case {
    async fn write(&self, writer: &mut dyn Writer, text: &str) -> Result<()> {
        write_texts(writer, &self.split, [text]).await?;
        writer.flush().await
    }

    fn log(&self) -> std::rc::Rc<dyn Log> {
        kafka_log(&self.proxy.bootstrap(), &[])
    }

    async fn take_over(&self) -> Result<Box<dyn Writer>> {
        self.log().take_over(&self.id, TIMEOUT, &[self.split.stream.to_string()]).await
    }
}

fn transactions(brokers: &Brokers, arguments: &str) -> String {
    brokers.grid(&format!(
        "java org.apache.kafka.tools.TransactionsCommand --bootstrap-server {} {arguments}",
        brokers.bootstrap()
    ))
}

/// One outage serves all cases, because it takes longer than they do.
#[test]
#[ignore = "needs Java and Maven"]
fn markers_that_were_skipped_are_made_up_for() {
    let brokers = Brokers::start(3, &[("KAFKA_SETTINGS", "transaction.state.log.num.partitions=1")]);
    run(async { kafka_log(&brokers.bootstrap(), &[]).take("first", TIMEOUT).await.map(drop) });
    let is_led = |topic: &str, leader: i32| {
        brokers.kcat(&format!("-L -m 30 -t {topic}"), b"").contains(&format!("leader {leader},"))
    };
    let victim = (1..=3).find(|broker| !is_led("__transaction_state", *broker)).unwrap();
    let topic = brokers.topic(&format!("--replica-assignment {victim}"));
    let table = brokers.topic(&format!("--replica-assignment {victim}"));
    let proxies = || {
        let without_rights = Proxy::new(&brokers.ports).cap_versions(&[(WRITE_TXN_MARKERS, -1)]);
        [Proxy::new(&brokers.ports), Proxy::new(&brokers.ports).hide_v2(), without_rights]
    };
    let cases = || proxies().map(|proxy| Case { proxy, id: unique("id"), split: Split::new(topic.as_str(), 0) });
    let (committed, orphaned, aborted) = (cases(), cases(), cases());
    let runtime = |test| grete_connector::block_on(test).unwrap();
    runtime(async {
        let mut writers = Vec::new();
        for (cases, text) in [(&committed, "committed"), (&orphaned, "orphaned"), (&aborted, "aborted")] {
            for case in cases {
                let mut writer = case.take_over().await?;
                case.write(&mut *writer, text).await?;
                writers.push(writer);
            }
        }
        for (writer, key) in [(3, "orphaned"), (6, "aborted")] {
            write(&mut *writers[writer], &Split::new(table.as_str(), 0), &[Owned::keyed(key, "{}")]).await?;
            writers[writer].flush().await?;
        }
        brokers.grid(&format!("kill {victim}"));
        until("the partition has no leader", || is_led(&topic, -1));

        let is_in = |case: &Case, state: &str| {
            transactions(&brokers, &format!("describe --transactional-id {}", case.id)).contains(state)
        };
        let count_open = || {
            let producers = transactions(&brokers, &format!("describe-producers --topic {topic} --partition 0"));
            producers.lines().skip(1).filter(|line| !line.trim_end().ends_with("None")).count()
        };
        let (living, dying) = writers.split_at_mut(3);
        let commits = futures_util::future::try_join_all(living.iter_mut().map(|writer| writer.commit()));
        let outage = async {
            for (case, writer) in orphaned.iter().zip(dying) {
                // Its holder dies before it has made sure of its markers.
                commit_until_decided(case, &mut **writer).await;
                until("it is committed", || is_in(case, "CompleteCommit"));
            }
            for case in &aborted {
                let is_waiting = tokio::time::timeout(Duration::from_secs(1), case.take_over()).await.is_err();
                assert!(is_waiting && is_in(case, "Ongoing"), "it did not wait for the leader");
                // This has the coordinator abort it, as its timeout would.
                die_on_asking_for_id(case, case.log().take(&case.id, TIMEOUT)).await;
                until("it is aborted", || is_in(case, "CompleteAbort"));
            }
            until("all are committed", || committed.iter().all(|case| is_in(case, "CompleteCommit")));
            brokers.grid("up");
            until("the leader is back", || is_led(&topic, victim));
            assert_eq!(count_open(), 9, "this broker skips no markers, so nothing was tested");
            Ok(())
        };
        tokio::try_join!(commits, outage)?;

        // A table's reader cannot wait for a successor, who may need that table to start. This one has few rights.
        let mut table = Compacted::new(aborted[2].log(), &table);
        table.look().await?;
        assert_eq!(Vec::from_iter(table.keys("")), ["orphaned"]);

        // The coordinator forgets each outcome here, and those who were told it are gone.
        let takers = orphaned.iter().chain(&aborted).map(|case| die_on_asking_for_id(case, case.take_over()));
        futures_util::future::join_all(takers).await;
        until("the ids are handed over", || orphaned.iter().chain(&aborted).all(|case| is_in(case, "Empty")));
        assert_eq!(count_open(), 0);

        for (case, writer) in committed.iter().zip(&mut writers) {
            case.write(&mut **writer, "abandoned").await?;
        }
        for case in committed.iter().chain(&orphaned).chain(&aborted) {
            case.write(&mut *case.take_over().await?, "abandoned").await?;
            let mut writer = case.take_over().await?;
            case.write(&mut *writer, "next").await?;
            writer.commit().await?;
        }
        Ok(())
    });
    assert_eq!(
        brokers.read(&topic, "%s"),
        [["committed"; 3], ["orphaned"; 3], ["next"; 3], ["next"; 3], ["next"; 3]].concat()
    );

    run(unmet_replicas_are_named(&brokers, victim));
}

/// Drops the commit as soon as it has asked for anything after the transaction's end.
async fn commit_until_decided(case: &Case, writer: &mut dyn Writer) {
    const DESCRIBE_TRANSACTIONS: i16 = 65;
    let (sender, mut decided) = tokio::sync::mpsc::unbounded_channel();
    let mut has_ended = false;
    case.proxy.set_rule(move |api, _| {
        has_ended |= api == END_TXN;
        if has_ended && api == DESCRIBE_TRANSACTIONS {
            let _ = sender.send(());
        }
        Fate::Pass
    });
    tokio::select! {
        outcome = writer.commit() => panic!("the commit did not wait for its marker: {outcome:?}"),
        _ = decided.recv() => {}
    }
}

/// Drops a call once it has asked for the id. The broker carries that request out.
async fn die_on_asking_for_id(case: &Case, taking: impl Future<Output = Result<Box<dyn Writer>>>) {
    let (sender, mut asked) = tokio::sync::mpsc::unbounded_channel();
    case.proxy.set_rule(move |api, _| match api == INIT_PRODUCER_ID && sender.send(()).is_ok() {
        true => Fate::LoseAnswer,
        false => Fate::Pass,
    });
    tokio::select! {
        biased;
        _ = asked.recv() => {}
        taken = taking => panic!("it ended before it asked for the id: {:?}", taken.err()),
    }
}

async fn unmet_replicas_are_named(brokers: &Brokers, victim: i32) -> Result<()> {
    brokers.await_replicas();
    let strict = Split::new(brokers.topic("--replication-factor 3 --config min.insync.replicas=3"), 0);
    let systems = Systems::new(&kafka_config(&brokers.bootstrap(), &[]), Patience::Endless);
    let log = systems.log("kafka")?;
    let mut writer = log.take(&unique("id"), TIMEOUT).await?;
    write_texts(&mut *writer, &strict, ["waits"]).await?;
    writer.flush().await?;
    brokers.grid(&format!("kill {victim}"));

    // A topic that is made meanwhile has a replica on the broker that is down.
    until("it is given up", || brokers.kcat("-L -m 30", b"").contains(" 2 brokers"));
    let new = create(&*log, 1, Purpose::Changelog).await?.remove(0);
    // The grid's own `topics` knows only the first broker, which may be the one that is down.
    let tool = format!("java org.apache.kafka.tools.TopicCommand --bootstrap-server {}", brokers.bootstrap());
    assert!(brokers.grid(&format!("{tool} --describe --topic {}", new.stream)).contains("ReplicationFactor: 3"));

    let repair = async {
        let is_named = |holdup: grete_connector::system::Holdup| {
            holdup.kind == HoldupKind::Unreachable && holdup.error.message().contains("min.insync.replicas")
        };
        while !systems.trouble().is_some_and(is_named) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        brokers.grid("up");
        Ok(())
    };
    tokio::try_join!(writer.commit(), repair)?;
    assert_eq!(read_texts(&*log, &strict).await?, ["waits"]);
    Ok(())
}

mod long {
    use super::*;

    /// Each commit raises the epoch, which has 15 bits. Then the producer gets a new id.
    #[test]
    #[ignore = "needs Kafka"]
    fn the_epoch_rolls_over_between_commits() {
        let brokers = Brokers::shared();
        let test = async {
            let log = kafka_log(&brokers.bootstrap(), &[]);
            let split = create(&*log, 1, Purpose::Data).await?.remove(0);
            let id = unique("id");
            // Taking the id raises it too, and is quicker.
            for _ in 0..i16::MAX - 20 {
                log.take(&id, TIMEOUT).await?;
            }
            let mut writer = log.take(&id, TIMEOUT).await?;
            let written = Vec::from_iter((0..40).map(|number| number.to_string()));
            for text in &written {
                write_texts(&mut *writer, &split, [text]).await?;
                writer.commit().await?;
            }
            assert_eq!(brokers.read(&split.stream, "%s"), written);
            let producers =
                transactions(&brokers, &format!("describe-producers --topic {} --partition 0", split.stream));
            assert_eq!(producers.lines().skip(1).count(), 2, "{producers}");
            Ok(())
        };
        grete_connector::block_on(test).unwrap();
    }
}
