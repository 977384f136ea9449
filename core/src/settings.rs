//! The settings that more than one part of Grete reads. Others are declared beside the code that they steer.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::{choices, setting};

/// The name of the system that needs no config: the embedded log.
pub const EMBEDDED_SYSTEM: &str = "embedded";

setting! {
    /// The job's name.
    pub JOB_NAME: String = ["job.name", "app.name"];
    /// Tells instances of one job apart.
    pub JOB_ID: String = ["job.id", "app.id"], default "1";
    /// A bounded job resumes only the work of a run with the same edition.
    pub JOB_EDITION: String = ["job.edition"];
    /// Which of a binary's jobs to run.
    pub JOB_CLASS: String = ["app.class", "task.class"];
    /// Where the job's own streams live.
    pub DEFAULT_SYSTEM: String = ["job.default.system", "job.coordinator.system", "task.checkpoint.system"];
    /// Where inputs that never end are cut off.
    pub READ_UNTIL: ReadUntil = ["job.read.until"], default "stopped";
    /// How many containers run the job.
    pub CONTAINER_COUNT: NonZeroU32 = ["job.container.count", "yarn.container.count"], default "1";
    /// A container's cores, and so its workers.
    pub CONTAINER_CORES: NonZeroU32 = ["cluster-manager.container.cpu.cores", "yarn.container.cpu.cores"], default "1";
    /// A container's memory in MiB, from which its budgets are derived.
    pub CONTAINER_MEMORY_MB: NonZeroU32 =
        ["cluster-manager.container.memory.mb", "yarn.container.memory.mb"], default "1024";
    /// The partitions of a repartition stream.
    pub REPARTITION_PARTITIONS: NonZeroU32 = ["job.intermediate.stream.partitions"];
    /// Whether commits are transactions.
    pub GUARANTEE: Guarantee = ["processing.guarantee"], default "exactly-once";
    /// The longest time between commits.
    pub COMMIT_INTERVAL: Duration = ["task.commit.ms"], default "1000";
    /// How long a transaction may hold up the readers of its partitions.
    pub TRANSACTION_TIMEOUT: Duration = ["task.transaction.timeout.ms"], default "10000";
    /// Samza's list of `system.stream`, which binds a job's only input.
    pub TASK_INPUTS: Vec<String> = ["task.inputs"];

    /// The provider of a system.
    pub SYSTEM_FACTORY: String = ["systems.*.samza.factory"];
    /// Where a system's inputs start without a checkpoint.
    pub SYSTEM_START: Start = ["systems.*.default.stream.samza.offset.default", "systems.*.samza.offset.default"],
        default "oldest";

    /// The system that a stream lives in.
    pub STREAM_SYSTEM: String = ["streams.*.samza.system"];
    /// A stream's name in its system, if that is not its id.
    pub STREAM_NAME: String = ["streams.*.samza.physical.name"];
    /// Where an input starts without a checkpoint.
    pub STREAM_START: Start = ["streams.*.samza.offset.default"];
    /// What becomes of an input's bad records.
    pub STREAM_ON_ERROR: OnError = ["streams.*.on.error"], default "stop";
    /// The input whose cleanup policy and retention an output gets, if Grete creates it.
    pub STREAM_MODELLED_ON: String = ["streams.*.modelled.on"];
    /// How a stream's keys find their partitions. For an input, the client finds that from a sample unless it is set.
    pub STREAM_PARTITIONER: Partitioner = ["streams.*.partitioner"], default "murmur2";
    /// Which time an output's records bear.
    pub STREAM_TIMESTAMPS: Timestamps = ["streams.*.timestamps"], default "event";
    /// Whether an output is read by people, so that numbers are written as digits.
    pub STREAM_TEXT: bool = ["streams.*.text"], default "false";
}

choices! {
    /// Where inputs that never end are cut off.
    pub enum ReadUntil {
        /// Nowhere: the job runs until it is stopped.
        Stopped = "stopped",
        /// At the offsets that were newest when the run began. The job drains, and resumes later.
        CaughtUp = "caught-up",
        /// At those offsets, taken as the end of the input: a one-off with its own checkpoint and state.
        Bounded = "bounded",
    }
}

choices! {
    /// How often a record's effects are seen after a crash.
    pub enum Guarantee {
        /// Once.
        ExactlyOnce = "exactly-once",
        /// Once or more.
        AtLeastOnce = "at-least-once",
    }
}

choices! {
    /// A rule that gives each key its partition.
    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum Partitioner {
        /// That of Java's producer, and of Grete.
        Murmur2 = "murmur2",
        /// That of librdkafka, and so of kcat.
        Crc32 = "crc32",
        /// By Java's `hashCode()`, as with Samza's low-level API.
        HashCode = "hash-code",
        /// Another one, which the user vouches for.
        Custom = "custom",
        /// Equal keys may be in different partitions.
        None = "none",
    }
}

choices! {
    /// Which time an output's records bear.
    pub enum Timestamps {
        /// That of the record or the timer that caused them.
        Event = "event",
        /// That at which they were sent, as in Samza.
        Sent = "sent",
    }
}

choices! {
    /// Where an input starts without a checkpoint.
    pub enum Start {
        /// At the oldest record.
        Oldest = "oldest",
        /// After the newest record.
        Upcoming = "upcoming",
    }
}

choices! {
    /// What becomes of a record that cannot be decoded, or on which the task fails.
    pub enum OnError {
        /// The job stops.
        Stop = "stop",
        /// It is counted, and kept in the job's dead-letter stream.
        DeadLetter = "dead-letter",
        /// It is only counted.
        Skip = "skip",
    }
}
