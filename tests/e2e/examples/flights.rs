//! The windows and joins of the `flights` example.
//!
//! With `FLIGHTS_DIR` set to a folder that has the real data and its `expected/` answers, they run on that.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{parts, run_under_fire, shell, sorted};
use crate::support::kafka::{Brokers, unique};
use crate::support::sandbox::{Sandbox, example};
use crate::support::streams::seed;

/// A job, its inputs, and its answer.
type Case = (&'static str, &'static [&'static str], Vec<String>);

/// Writes `flights.csv`, `weather.csv` and `airlines.csv`.
fn cases(sandbox: &Sandbox) -> Vec<Case> {
    let [days, rain] = match std::env::var("FLIGHTS_DIR") {
        Ok(folder) => {
            let inputs = "for name in flights weather airlines; do zcat -f \"$DATA\"/$name.csv* > $name.csv; done";
            shell(sandbox, &format!("DATA='{folder}'; {inputs}"));
            ["by-origin-and-utc-day", "in-rain"]
                .map(|job| shell(sandbox, &format!("tail -n +2 '{folder}/expected/{job}.csv'")))
        }
        Err(_) => generate(sandbox),
    };
    vec![("by-origin-and-utc-day", &["flights"], days), ("in-rain", &["flights", "weather", "airlines"], rain)]
}

fn generate(sandbox: &Sandbox) -> [Vec<String>; 2] {
    const ORIGINS: [&str; 3] = ["EWR", "JFK", "LGA"];
    const HOURS: i64 = 20 * 24;
    let mut random = SmallRng::seed_from_u64(seed());
    let time = |hour: i64| format!("2013-01-{:02}T{:02}:00:00Z", hour / 24 + 1, hour % 24);
    let mut weather =
        "origin,year,month,day,hour,temp,dewp,humid,wind_dir,wind_speed,wind_gust,precip,pressure,visib,time_hour\n"
            .to_owned();
    let mut rainy = Vec::new();
    for (hour, origin) in (0..HOURS).flat_map(|hour| ORIGINS.map(|origin| (hour, origin))) {
        let precip = ["0", "0", "NA", "0.02"][random.random_range(0..4)];
        weather += &format!("{origin},2013,1,1,1,39,26,59,270,10,NA,{precip},1012,10,{}\n", time(hour));
        rainy.extend((precip == "0.02").then_some((hour, origin)));
    }
    let mut flights = "year,month,day,dep_time,sched_dep_time,dep_delay,arr_time,sched_arr_time,arr_delay,carrier,\
        flight,tailnum,origin,dest,air_time,distance,hour,minute,time_hour\n"
        .to_owned();
    let (mut days, mut in_rain) = (BTreeMap::<_, (u32, Option<i64>)>::new(), BTreeMap::<u32, u32>::new());
    for newest in (22..HOURS).flat_map(|hour| [hour; 15]) {
        let (hour, origin) = (newest - random.random_range(0..=22), ORIGINS[random.random_range(0..3)]);
        let (carrier, delay) =
            (random.random_range(0..5), random.random_bool(0.9).then(|| random.random_range(-20..200)));
        let shown = delay.map_or("NA".into(), |delay: i64| delay.to_string());
        flights += &format!("2013,1,1,5,5,{shown},8,8,1,C{carrier},1,N1,{origin},IAH,2,1,5,15,{}\n", time(hour));
        let day = days.entry((origin, hour / 24 + 1)).or_default();
        *day = (day.0 + 1, day.1.max(delay));
        *in_rain.entry(carrier).or_default() += u32::from(rainy.contains(&(hour, origin)));
    }
    sandbox.write("flights.csv", flights);
    sandbox.write("weather.csv", weather);
    sandbox.write(
        "airlines.csv",
        String::from_iter((0..5).map(|n| format!("C{n},\"Air {n}, Inc.\"\n"))).replacen("", "carrier,name\n", 1),
    );
    let day_row = |((origin, day), (flights, worst)): (_, (_, Option<i64>))| {
        format!("{origin},2013-01-{day:02},{flights},{}", worst.map(|worst| worst.to_string()).unwrap_or_default())
    };
    [
        sorted(days.into_iter().map(day_row)),
        sorted(in_rain.iter().map(|(n, flights)| format!("\"Air {n}, Inc.\",{flights}"))),
    ]
}

#[test]
fn windows_and_joins_are_right_from_files() {
    let sandbox = Sandbox::new(example("flights"));
    for (job, inputs, expected) in cases(&sandbox) {
        let line =
            format!("run {job} {}", String::from_iter(inputs.iter().map(|id| format!(" --input {id}={id}.csv"))));
        assert_eq!(sorted(sandbox.run(&line).lines()), expected);
        run_under_fire(&sandbox, &format!("{line} --output {job} --config job.intermediate.stream.partitions=7"));
        assert_eq!(parts(&sandbox, job), expected);
    }
}

fn from_kafka(partitions: u32) {
    let (sandbox, brokers, name) = (Sandbox::new(example("flights")), Brokers::shared(), unique("flights"));
    let url = |topic: &str| format!("kafka://{}/{name}-{topic}", brokers.bootstrap());
    let cases = cases(&sandbox);
    for id in ["flights", "weather", "airlines"] {
        sandbox.run(&format!("produce {} --partitions {partitions}", url(id)));
        let rows = std::fs::read(sandbox.path(&format!("{id}.csv"))).unwrap();
        brokers
            .kcat(&format!("-P -t {name}-{id} -X enable.idempotence=true -X sticky.partitioning.linger.ms=0"), &rows);
    }
    for (job, inputs, expected) in cases {
        let inputs = String::from_iter(inputs.iter().map(|id| format!(" --input {id}={}", url(id))));
        let line = |output: &str| format!("run {job} --bounded {inputs} --output {}", url(output));
        let (calm, killed) = (format!("{job}-calm"), format!("{job}-killed"));
        // The results bear the times of 2013, which the broker's usual retention is long past.
        for output in [&calm, &killed] {
            brokers.grid(&format!("topics --create --topic {name}-{output} --config retention.ms=-1"));
        }
        sandbox.run(&format!("{} --name {name}-{calm}", line(&calm)));
        run_under_fire(&sandbox, &line(&killed));
        for output in [calm, killed] {
            assert_eq!(sorted(brokers.read(&format!("{name}-{output}"), "%s")), expected, "{output}");
        }
    }
}

#[test]
#[ignore = "needs Kafka"]
fn windows_and_joins_are_right_from_one_partition() {
    from_kafka(1);
}

#[test]
#[ignore = "needs Kafka"]
fn windows_and_joins_are_right_from_seven_partitions() {
    from_kafka(7);
}

mod long {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::support::hadoop;
    use crate::support::sandbox::until;

    const PARTITIONS: usize = 4;
    const BURSTS: usize = 4;

    #[test]
    #[ignore = "needs YARN, HDFS and Kafka"]
    fn answers_are_right_on_yarn_when_the_input_comes_in_bursts() {
        let (sandbox, brokers, name) = (hadoop::client(example("flights")), Brokers::shared(), unique("bursts"));
        let url = |topic: &str| format!("kafka://{}/{name}-{topic}", brokers.bootstrap());
        let send = |id: &str, partition, rows: &[&str]| {
            brokers.kcat(
                &format!("-P -t {name}-{id} -p {partition} -X enable.idempotence=true"),
                rows.join("\n").as_bytes(),
            )
        };
        let cases = cases(&sandbox);
        let [flights, weather, airlines] = ["flights", "weather", "airlines"].map(|id| {
            sandbox.run(&format!("produce {} --partitions {PARTITIONS}", url(id)));
            std::fs::read_to_string(sandbox.path(&format!("{id}.csv"))).unwrap()
        });
        send("airlines", 0, &Vec::from_iter(airlines.lines()));
        for (job, inputs, _) in &cases {
            let inputs = String::from_iter(inputs.iter().map(|id| format!(" --input {id}={}", url(id))));
            sandbox.run(&format!(
                "submit {job} --name {name}-{job} {inputs} --output {} --package {} --containers 2 \
                 --config yarn.container.memory.mb=512",
                url(job),
                hadoop::package("flights").display()
            ));
        }

        // One partition at a time gets its share of a burst, so each is far ahead of the next for a while.
        for burst in 0..BURSTS {
            for (id, rows) in [("flights", &flights), ("weather", &weather)] {
                let rows = Vec::from_iter(rows.lines().skip(1));
                let rows = rows.chunks(rows.len().div_ceil(BURSTS)).nth(burst).unwrap();
                for partition in 0..PARTITIONS {
                    send(id, partition, &Vec::from_iter(rows.iter().copied().skip(partition).step_by(PARTITIONS)));
                }
            }
            let paused = Instant::now();
            until("the pause is over", || paused.elapsed() > Duration::from_secs(15));
        }
        let later = "2015,1,1,5,5,0,8,8,1,none,1,N1,none,IAH,2,1,5,15,2015-01-01T00:00:00Z";
        (0..PARTITIONS).for_each(|partition| drop(send("flights", partition, &[later])));

        for (job, _, expected) in cases {
            // A count on a stream that never ends gives each of its steps. The last ones are the answer.
            let answers = || {
                let mut last = BTreeMap::new();
                for row in brokers.read(&format!("{name}-{job}"), "%s") {
                    let (subject, number) = row.rsplit_once(',').unwrap();
                    let (best, kept) = last.entry(subject.to_owned()).or_insert((i64::MIN, String::new()));
                    assert!(job == "in-rain" || kept.is_empty(), "{row} comes twice");
                    if number.parse().unwrap_or(0) > *best {
                        (*best, *kept) = (number.parse().unwrap_or(0), row);
                    }
                }
                sorted(last.into_values().map(|(_, row)| row))
            };
            until("all answers are there", || answers().len() >= expected.len());
            sandbox.run(&format!("stop {name}-{job} --drain"));
            assert_eq!(answers(), expected, "{job}");
        }
    }
}
