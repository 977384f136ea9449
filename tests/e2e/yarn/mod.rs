//! Packaged jobs on real YARN, HDFS and Kafka.

mod alone;
mod changes;
mod insight;
mod job;
mod launch;
mod long;
mod refusals;
mod secrets;
mod survival;
mod tally;
