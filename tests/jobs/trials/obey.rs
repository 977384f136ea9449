//! Does what each record says: `VERB KEY [NUMBER]`.

use std::time::Duration;

use grete::prelude::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const ORDERS: Topic<Unit, Utf8> = Topic::new("orders");
const ANSWERS: Topic<Unit, Utf8> = Topic::new("answers");

pub fn job(job: &Job) {
    let stage = job.stage();
    let (counts, blobs) = (stage.store::<Utf8, U64>("counts"), stage.store::<Utf8, Raw>("blobs"));
    let answers = stage.output(ANSWERS);
    stage.on_record(ORDERS, move |order, cx| {
        let mut words = order.value.split(' ');
        let (verb, key) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let number: u64 = words.next().map_or(Ok(0), str::parse)?;
        match verb {
            "fill" => return cx.state.put(blobs, key, &blob(key, number)),
            "drop" => return cx.state.delete(blobs, key),
            "check" => {
                let answer = match cx.state.get(blobs, key)? {
                    Some(found) if found == blob(key, number) => "whole",
                    Some(_) => "wrong",
                    None => "missing",
                };
                return cx.out.send(answers, (), answer);
            }
            "call" => {
                call(Duration::from_millis(number), key.into(), cx);
                return Ok(());
            }
            _ => {}
        }
        let count = cx.state.update(counts, key, |count| *count += 1)?;
        cx.out.send(answers, (), &format!("{key}={count}"))?;
        match verb {
            "add" => {}
            "count" => cx.count("counted", 1)?,
            "sleep" => std::thread::sleep(Duration::from_millis(number)),
            "panic" => panic!("as ordered"),
            "abort" => {
                eprintln!("aborting at {key}");
                std::process::abort()
            }
            _ => return Err(Error::permanent(format!("cannot {verb}"))),
        }
        Ok(())
    });
}

/// Calls a service that takes so long, again and again while a file of that name exists.
fn call(time: Duration, file: String, cx: &mut Context) {
    let service = async move {
        tokio::time::sleep(time).await;
        Ok(())
    };
    cx.call(service, move |reply, cx| {
        if std::fs::exists(&file)? {
            call(time, file, cx);
        }
        reply
    });
}

/// Bytes that depend on the key and do not compress.
fn blob(key: &str, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size as usize];
    SmallRng::seed_from_u64(key.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(257) + u64::from(byte)))
        .fill_bytes(&mut bytes);
    bytes
}
