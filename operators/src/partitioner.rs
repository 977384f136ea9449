//! The rule by which an input's producer has placed its keys. Operators that rely on one check it.

pub(crate) use grete_core::settings::{Partitioner, STREAM_PARTITIONER as PARTITIONER};
use grete_task::{Context, Error, Result, partition_for};

/// Whether a rule lets a key be in one of so many partitions.
#[inline]
pub fn is_in_place(rule: Partitioner, key: &[u8], partition: u32, partitions: u32) -> bool {
    match rule {
        _ if partitions == 1 => true,
        Partitioner::Murmur2 => partition_for(key, partitions) == partition,
        Partitioner::Crc32 => crc_fast::crc32_iso_hdlc(key) % partitions == partition,
        Partitioner::HashCode | Partitioner::Custom | Partitioner::None => true,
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
        if is_in_place(self.partitioner, key, cx.partition(), cx.partitions()) { Ok(()) } else { Err(self.refusal()) }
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
