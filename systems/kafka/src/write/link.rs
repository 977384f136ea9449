//! The produce requests in flight to one broker.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use grete_core::{Error, Result, Split};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::producer::Producer;
use super::request;
use crate::net::{Connection, check};

/// For each batch, its partition and the offset that it was given.
pub type Answers = Vec<(Split, Result<i64>)>;

pub struct Link {
    pub connection: Connection,
    /// Each request's partitions, in order.
    requests: VecDeque<Vec<Split>>,
    /// The pause that the broker has asked for, until the writer takes note of it.
    pub pause: Option<Duration>,
}

impl Link {
    pub fn new(connection: Connection) -> Self {
        Self { connection, requests: VecDeque::new(), pause: None }
    }

    pub fn in_flight(&self) -> usize {
        self.requests.len()
    }

    /// Whether a request would have to wait until after a deadline.
    pub fn is_stalled(&self, deadline: Option<Instant>) -> bool {
        deadline.is_some_and(|deadline| self.connection.is_muted_beyond(deadline))
    }

    pub fn send(&mut self, batches: Vec<(Split, Bytes)>, producer: &Producer, timeout_ms: i32) -> Result<()> {
        let version = self.connection.version::<ProduceRequest>(producer.newest_produce_version())?;
        let body = request::encode(version, producer.transactional_id(), timeout_ms, &batches);
        self.requests.push_back(batches.into_iter().map(|(split, _)| split).collect());
        self.connection.send_encoded::<ProduceRequest>(body, version)
    }

    /// Writes what it can, and gives the answers to the oldest request; or, if the connection fails, to all.
    pub fn poll_answers(&mut self, context: &mut Context<'_>) -> Poll<Answers> {
        if self.requests.is_empty() {
            return Poll::Pending;
        }
        Poll::Ready(match ready!(self.connection.poll_response::<ProduceRequest>(context)) {
            Ok(response) => {
                let pause = self.connection.throttle(response.throttle_time_ms);
                self.pause = self.pause.max(Some(pause).filter(|pause| !pause.is_zero()));
                answers(self.requests.pop_front().unwrap_or_default(), &response)
            }
            Err(error) => self.requests.drain(..).flatten().map(|split| (split, Err(error.clone()))).collect(),
        })
    }
}

fn answers(splits: Vec<Split>, response: &ProduceResponse) -> Answers {
    let mut given: Vec<((&str, u32), &PartitionProduceResponse)> = (response.responses.iter())
        .flat_map(|topic| {
            topic.partition_responses.iter().map(|answer| ((topic.name.as_str(), answer.index as u32), answer))
        })
        .collect();
    given.sort_unstable_by_key(|(key, _)| *key);
    let offset = |split: &Split| {
        let place = given.binary_search_by_key(&(&*split.stream, split.partition), |(key, _)| *key);
        let (_, answer) = given[place.map_err(|_| Error::transient(format!("Kafka gave no answer for {split}")))?];
        let of_record = answer.record_errors.iter().find_map(|record| record.batch_index_error_message.as_deref());
        check(
            answer.error_code,
            of_record.or(answer.error_message.as_deref()),
            "Write",
            format_args!("write {split}"),
        )?;
        Ok(answer.base_offset)
    };
    splits.into_iter().map(|split| (offset(&split), split)).map(|(offset, split)| (split, offset)).collect()
}
