//! Prints so many Nexmark events as JSON Lines, the same ones each time.
//!
//! With `--suite`, each line is an event's time, a tab, and the event as a row of the suite's table for Flink.

use std::io::{BufWriter, Write};

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::Event;
use serde_json::{Value, json};

fn timestamp(millis: u64) -> grete::Result<String> {
    Ok(jiff::Timestamp::from_millisecond(millis.try_into()?)?.strftime("%F %T%.3f").to_string())
}

/// A JSON object with its fields in the order given, which is that of the table's columns.
fn object(fields: &[(&str, Value)]) -> String {
    format!("{{{}}}", Vec::from_iter(fields.iter().map(|(name, value)| format!("\"{name}\":{value}"))).join(","))
}

fn suite_row(event: &Event) -> grete::Result<String> {
    let time = ("dateTime", json!(timestamp(event.timestamp())?));
    let (kind, row) = match event {
        Event::Person(it) => (
            0,
            object(&[
                ("id", json!(it.id)),
                ("name", json!(it.name)),
                ("emailAddress", json!(it.email_address)),
                ("creditCard", json!(it.credit_card)),
                ("city", json!(it.city)),
                ("state", json!(it.state.to_uppercase())),
                time,
                ("extra", json!(it.extra)),
            ]),
        ),
        Event::Auction(it) => (
            1,
            object(&[
                ("id", json!(it.id)),
                ("itemName", json!(it.item_name)),
                ("description", json!(it.description)),
                ("initialBid", json!(it.initial_bid)),
                ("reserve", json!(it.reserve)),
                time,
                ("expires", json!(timestamp(it.expires)?)),
                ("seller", json!(it.seller)),
                ("category", json!(it.category)),
                ("extra", json!(it.extra)),
            ]),
        ),
        Event::Bid(it) => (
            2,
            object(&[
                ("auction", json!(it.auction)),
                ("bidder", json!(it.bidder)),
                ("price", json!(it.price)),
                ("channel", json!(it.channel)),
                ("url", json!(it.url)),
                time,
                ("extra", json!(it.extra)),
            ]),
        ),
    };
    let [person, auction, bid] = [0, 1, 2].map(|column| if column == kind { &*row } else { "null" });
    Ok(format!(r#"{{"event_type":{kind},"person":{person},"auction":{auction},"bid":{bid}}}"#))
}

fn main() -> grete::Result<()> {
    let count = std::env::args().nth(1).ok_or_else(|| grete::Error::config("usage: nexmark-events COUNT [--suite]"))?;
    let is_for_suite = std::env::args().nth(2).is_some_and(|option| option == "--suite");
    let config = NexmarkConfig { base_time: 1_700_000_000_000, ..NexmarkConfig::default() };
    let mut out = BufWriter::new(std::io::stdout().lock());
    for event in EventGenerator::new(config).take(count.parse()?) {
        if is_for_suite {
            write!(out, "{}\t{}", event.timestamp(), suite_row(&event)?)?;
        } else {
            serde_json::to_writer(&mut out, &event)?;
        }
        out.write_all(b"\n")?;
    }
    Ok(out.flush()?)
}
