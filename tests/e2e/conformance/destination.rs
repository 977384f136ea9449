//! What every `Destination` and its `Delivery` must do. For tables, Parquet and S3, that takes the place of a `Writer`.

use grete_connector::Systems;
use grete_connector::delivery::{DeliveredOutput, Delivery, DeliveryTask, Receipt, Rejection};
use grete_connector::system::Patience;
use grete_core::batch::RawRecord;
use grete_core::format::RecordFormat;
use grete_core::{ErrorKind, Result, Split, StreamName};

use super::{Subject, rows, suite};

suite!(files, #[ignore = "needs DuckDB"] parquet, #[ignore = "needs HDFS"] hdfs, #[ignore = "needs MinIO"] s3, #[ignore = "needs PostgreSQL"] postgres => [
    publishes_in_order_what_a_successor_then_knows_of,
]);

async fn open(subject: &Subject, split: &Split) -> Result<(Box<dyn Delivery>, Receipt)> {
    let mut config = subject.config.clone();
    config.bind("output", &StreamName { system: subject.system.into(), name: split.stream.to_string() });
    config.insert("streams.output.schema", "v STRING");
    let mut format = RecordFormat::default();
    format.value.name = "json".into();
    let output = DeliveredOutput::new("output", &split.stream, &format, &config)?;
    let task = DeliveryTask { lineage: "0123".into(), partition: 0, partitions: 1, stops_at_bad_records: false };
    let destination = Systems::new(&config, Patience::Endless).destination(subject.system)?;
    destination.check(&output).await?;
    destination.open(&output, &task).await
}

fn add(delivery: &mut dyn Delivery, rows: &[String]) -> Result<()> {
    rows.iter().try_for_each(|row| delivery.add(&RawRecord { value: Some(row.as_bytes()), ..RawRecord::default() }))
}

async fn publishes_in_order_what_a_successor_then_knows_of(subject: &Subject) -> Result<()> {
    let split = Split::new(subject.new_name().as_str(), 0);
    subject.database.iter().for_each(|database| database.own(&format!(r#"CREATE TABLE "{}" (v text)"#, split.stream)));
    let written = rows("a", 20_000);
    let (mut zombie, _) = open(subject, &split).await?;
    add(&mut *zombie, &written[..2])?;
    assert!(add(&mut *zombie, &["{\n".into()]).is_err());
    zombie.make_room().await?;
    assert!(subject.visible(&split).await?.is_empty());
    let receipt = Receipt { next: 3, rejected: vec![Rejection::new(2, "it is cut short")] };
    zombie.publish(receipt.clone()).await?;
    add(&mut *zombie, &written[2..9])?;

    let (mut successor, last) = open(subject, &split).await?;
    assert_eq!(last, receipt);
    let up_to = |next| Receipt { next, rejected: Vec::new() };
    assert_eq!(zombie.publish(up_to(10)).await.unwrap_err().kind(), ErrorKind::Fenced);
    add(&mut *successor, &written[2..])?;
    successor.publish(up_to(20_001)).await?;
    assert!(subject.visible(&split).await? == written);
    Ok(())
}
