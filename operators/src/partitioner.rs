//! The rule by which an input's producer has placed its keys. Operators that rely on one check it.

use grete_core::{choices, setting};
use grete_task::{Context, Error, Result, partition_for};

setting! {
    /// The rule by which an input's keys were placed. Unless it is set, the client finds it from a sample.
    pub PARTITIONER: Partitioner = ["streams.*.partitioner"], default "murmur2";
}

choices! {
    /// A rule that gives each key its partition.
    pub enum Partitioner {
        /// That of Java's producer, and of Grete.
        Murmur2 = "murmur2",
        /// That of librdkafka, and so of kcat.
        Crc32 = "crc32",
        /// Another one, which the user vouches for.
        Custom = "custom",
        /// Equal keys may be in different partitions.
        None = "none",
    }
}

impl Partitioner {
    /// Whether a key may be in one of so many partitions.
    #[inline]
    pub fn allows(self, key: &[u8], partition: u32, partitions: u32) -> bool {
        match self {
            _ if partitions == 1 => true,
            Self::Murmur2 => partition_for(key, partitions) == partition,
            Self::Crc32 => crc_fast::crc32_iso_hdlc(key) % partitions == partition,
            Self::Custom | Self::None => true,
        }
    }
}

/// Stops a job whose operator would otherwise meet one key in two tasks.
pub(crate) struct KeyCheck {
    pub partitioner: Partitioner,
    pub operator: String,
    pub input: String,
}

impl KeyCheck {
    #[inline]
    pub fn check(&self, key: &[u8], cx: &Context) -> Result<()> {
        if self.partitioner.allows(key, cx.partition(), cx.partitions()) { Ok(()) } else { Err(self.refusal()) }
    }

    #[cold]
    fn refusal(&self) -> Error {
        let Self { partitioner, operator, input } = self;
        let setting = PARTITIONER.of(input).key();
        Error::config(format!(
            "{operator}: the key is not in the partition where {partitioner} puts it, so it may miss its equals"
        ))
        .remedy(format!(
            "if the input was empty at the start, start the job again. Otherwise set {setting} to none, which \
             repartitions it; or to custom, if equal keys do share a partition"
        ))
    }
}
