//! A Kafka system's settings, under the names that Samza passes on to Java's clients.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use grete_connector::system::{Patience, StreamSettings};
use grete_core::config::Value;
use grete_core::settings::{CONTAINER_CORES, CONTAINER_MEMORY_MB, JOB_ID, JOB_NAME};
use grete_core::{Config, Error, Result, setting};

use crate::compression::Codec;
use crate::net::Address;
use crate::reading::Reading;
use crate::security::Security;

const DEFAULT_PORT: u16 = 9092;

setting! {
    /// Some of the cluster's brokers.
    pub BOOTSTRAP: Vec<Address> =
        ["systems.*.producer.bootstrap.servers", "systems.*.consumer.bootstrap.servers", "systems.*.bootstrap.servers"];
    /// The name by which brokers log and throttle us. Jobs that shared one would share its quota.
    CLIENT_ID: String = ["systems.*.producer.client.id", "systems.*.consumer.client.id"];
    /// How long a broker may take over a request.
    REQUEST_TIMEOUT: NonZeroU64 =
        ["systems.*.producer.request.timeout.ms", "systems.*.consumer.request.timeout.ms"], default "30000";
    /// How written batches are compressed.
    COMPRESSION: Codec = ["systems.*.producer.compression.type"], default "none";
    /// Whether writes outside transactions carry sequence numbers.
    IDEMPOTENCE: bool = ["systems.*.producer.enable.idempotence"], default "true";
    /// How many produce requests a broker is sent before it answers. More than five count as five.
    IN_FLIGHT: NonZeroU32 = ["systems.*.producer.max.in.flight.requests.per.connection"], default "5";
    /// The size of a fetch from one broker.
    FETCH_BYTES: NonZeroU32 = ["systems.*.consumer.fetch.max.bytes"], default "4194304";
    /// One partition's share of a fetch.
    PARTITION_FETCH_BYTES: NonZeroU32 = ["systems.*.consumer.max.partition.fetch.bytes"], default "1048576";
    /// How much a broker waits to gather before it answers a fetch.
    FETCH_MIN_BYTES: NonZeroU32 = ["systems.*.consumer.fetch.min.bytes"], default "1";
    /// How long it waits for that.
    FETCH_WAIT: Duration = ["systems.*.consumer.fetch.max.wait.ms"], default "500";
    /// The replicas of each partition of the topics that Grete creates.
    REPLICAS: u16 = ["systems.*.default.stream.replication.factor"];
}

pub struct Settings {
    pub bootstrap: Vec<Address>,
    pub security: Security,
    pub client_id: String,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub compression: Codec,
    pub idempotence: bool,
    pub in_flight: usize,
    /// What a reader may have handed out and not yet seen used, over all its partitions.
    pub reader_bytes: usize,
    pub fetch_bytes: i32,
    pub partition_fetch_bytes: i32,
    pub fetch_min_bytes: i32,
    pub fetch_wait: Duration,
    pub replicas: Option<i16>,
    /// What is set under `default.stream.`, for all topics that Grete creates.
    pub topic_defaults: StreamSettings,
    /// The producer and consumer keys that none of these was read from.
    pub ignored: Vec<String>,
}

impl Settings {
    pub fn of(system: &str, config: &Config, patience: Patience) -> Result<Self> {
        let mut read = Reading::new(system, config);
        let bootstrap = read.get(&BOOTSTRAP)?;
        if bootstrap.is_empty() {
            return Err(Error::config(format!("{} is empty", BOOTSTRAP.of(system).key())).remedy("set it to HOST:PORT"));
        }
        let request_timeout = Duration::from_millis(read.get(&REQUEST_TIMEOUT)?.get().min(i32::MAX as u64));
        let worker_bytes =
            ((config.get(&CONTAINER_MEMORY_MB)?.get() as usize) << 20) / config.get(&CONTAINER_CORES)?.get() as usize;
        Ok(Self {
            bootstrap,
            security: Security::read(&mut read)?,
            client_id: read.optional(&CLIENT_ID)?.map_or_else(|| own_client_id(config), Ok)?,
            connect_timeout: Duration::from_secs(if patience == Patience::Brief { 5 } else { 10 }),
            request_timeout,
            compression: read.get(&COMPRESSION)?,
            idempotence: read.get(&IDEMPOTENCE)?,
            // A broker knows a retried batch only among the last five.
            in_flight: read.get(&IN_FLIGHT)?.get().min(5) as usize,
            reader_bytes: worker_bytes / 16,
            fetch_bytes: read.bytes(&FETCH_BYTES)?,
            partition_fetch_bytes: read.bytes(&PARTITION_FETCH_BYTES)?,
            fetch_min_bytes: read.bytes(&FETCH_MIN_BYTES)?,
            fetch_wait: read.get(&FETCH_WAIT)?.min(request_timeout),
            replicas: read.optional(&REPLICAS)?.map(|replicas| replicas.min(i16::MAX as u16) as i16),
            topic_defaults: (config.under(&format!("systems.{system}.default.stream.")))
                .map(|(name, value)| (name.to_owned(), value.trim().to_owned()))
                .collect(),
            ignored: read.unread,
        })
    }

    /// The request timeout, as requests carry it.
    pub fn timeout_ms(&self) -> i32 {
        self.request_timeout.as_millis() as i32
    }
}

fn own_client_id(config: &Config) -> Result<String> {
    let Some(job) = config.optional(&JOB_NAME)? else { return Ok("grete".into()) };
    Ok(format!("grete.{}.{}", job.trim(), config.get(&JOB_ID)?.trim()))
}

impl Value for Address {
    fn parse(text: &str) -> Result<Self, String> {
        // Java's clients take a listener's name in front, too.
        let text = text.split_once("://").map_or(text, |(_, address)| address);
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()),
            None => (text, Some(DEFAULT_PORT)),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || ".-_:%".contains(letter);
        match port {
            Some(port) if !host.is_empty() && host.chars().all(allowed) => Ok(Self { host: host.into(), port }),
            _ => Err("HOST:PORT, or several with commas between them".into()),
        }
    }
}
