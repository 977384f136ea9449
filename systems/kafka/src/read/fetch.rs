//! One fetch from one broker.

use std::cell::RefCell;
use std::rc::Rc;

use grete_connector::refusals;
use grete_connector::system::At;
use grete_core::{Error, Result, ResultExt, Split};
use kafka_protocol::ResponseError::{self, FetchSessionIdNotFound, FetchSessionTopicIdError, InvalidFetchSessionEpoch};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{FetchRequest, OffsetForLeaderEpochRequest};

use super::fetched::Fetched;
use super::session::{Changes, Session};
use super::wanted::Wanted;
use crate::cluster::metadata::{Route, by_topic, split_of};
use crate::cluster::{Cluster, Node};
use crate::net::{Connection, check};

const READ_COMMITTED: i8 = 1;
/// From this version on, a fetch itself notices truncation. The next names topics by id.
const CHECKS_EPOCHS: i16 = 12;

/// A partition's batches, and the offset up to which it can be read. A throttled fetch brings neither, nor does
/// one in a session where nothing has changed.
pub type Answer = Result<Option<(Fetched, i64)>>;

pub struct Fetch {
    pub cluster: Rc<Cluster>,
    pub node: Node,
    pub session: Rc<RefCell<Session>>,
    /// The broker fills its response in this order.
    pub wanted: Vec<Wanted>,
    /// Whether the broker may wait for records.
    pub patient: bool,
}

impl Fetch {
    pub async fn run(self) -> Vec<(Wanted, Answer)> {
        let answers = match self.exchange().await {
            Ok(answers) => answers,
            Err(error) => self.wanted.iter().map(|_| Err(error.clone())).collect(),
        };
        self.wanted.into_iter().zip(answers).collect()
    }

    async fn exchange(&self) -> Result<Vec<Answer>> {
        let mut connection = self.cluster.connect(&self.cluster.address_of(self.node)?).await?;
        let have_ids = self.wanted.iter().all(|wanted| !wanted.route.topic.id.is_nil());
        let version = connection.version::<FetchRequest>(if have_ids { i16::MAX } else { CHECKS_EPOCHS })?;
        if version < CHECKS_EPOCHS {
            self.check_epochs(&mut connection).await?;
        }
        let changes = self.session.borrow_mut().begin(&self.wanted, !self.patient);
        let response = connection.call_in(&self.request(&changes, version), version).await?;
        let pause = connection.throttle(response.throttle_time_ms);
        self.cluster.release(connection);
        let mut answers: Vec<Answer> = self.wanted.iter().map(|_| Ok(None)).collect();
        if let Some(FetchSessionIdNotFound | InvalidFetchSessionEpoch | FetchSessionTopicIdError) =
            ResponseError::try_from_code(response.error_code)
        {
            // The broker has dropped the session, and the next fetch starts another.
            return Ok(answers);
        }
        check(response.error_code, None, "Read", "fetch")?;
        // A throttled answer is empty, and may or may not have counted in the session.
        if pause.is_zero() {
            self.session.borrow_mut().answered(changes.epoch, response.session_id);
        }
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }

        // Answers mostly come in the order of the request, so each search starts where the last one ended.
        let mut places = (0..self.wanted.len()).cycle();
        for topic in response.responses {
            for data in topic.partitions {
                let asked = |&place: &usize| {
                    let Wanted { split, route, .. } = &self.wanted[place];
                    let same_topic = if version > CHECKS_EPOCHS {
                        route.topic.id == topic.topic_id
                    } else {
                        route.topic.name == topic.topic
                    };
                    same_topic && split.partition as i32 == data.partition_index
                };
                if let Some(place) = places.by_ref().take(self.wanted.len()).find(asked) {
                    answers[place] = match ResponseError::try_from_code(data.error_code) {
                        Some(ResponseError::OffsetOutOfRange) => self.out_of_range(&self.wanted[place]).await,
                        _ => answer(&self.wanted[place], data),
                    };
                }
            }
        }
        Ok(answers)
    }

    fn request(&self, changes: &Changes<'_>, version: i16) -> FetchRequest {
        let settings = &self.cluster.settings;
        let topics = by_topic(
            &changes.named,
            |wanted| &wanted.split,
            |wanted| {
                FetchPartition::default()
                    .with_partition(wanted.split.partition as i32)
                    .with_current_leader_epoch(wanted.route.leader.epoch)
                    .with_fetch_offset(wanted.offset)
                    .with_last_fetched_epoch(wanted.epoch.filter(|_| version >= CHECKS_EPOCHS).unwrap_or(-1))
                    .with_partition_max_bytes(wanted.max_bytes)
            },
            |Wanted { route: Route { topic, .. }, .. }, partitions| {
                FetchTopic::default().with_topic(topic.name.clone()).with_topic_id(topic.id).with_partitions(partitions)
            },
        );
        let forgotten = by_topic(
            &changes.forgotten,
            |(split, _)| split,
            |(split, _)| split.partition as i32,
            |(_, Route { topic, .. }), partitions| {
                let named = ForgottenTopic::default().with_topic(topic.name.clone()).with_topic_id(topic.id);
                named.with_partitions(partitions)
            },
        );
        FetchRequest::default()
            .with_session_id(changes.id)
            .with_session_epoch(changes.epoch)
            .with_forgotten_topics_data(forgotten)
            .with_max_wait_ms(if self.patient { settings.fetch_wait.as_millis() as i32 } else { 0 })
            .with_min_bytes(settings.fetch_min_bytes)
            .with_max_bytes(settings.fetch_bytes)
            .with_isolation_level(READ_COMMITTED)
            .with_topics(topics)
    }

    /// Asks a new leader whether it has all that was read from the old one.
    async fn check_epochs(&self, connection: &mut Connection) -> Result<()> {
        let mut unchecked: Vec<_> =
            self.wanted.iter().filter(|wanted| wanted.new_leader && wanted.epoch.is_some()).collect();
        if unchecked.is_empty() {
            return Ok(());
        }
        unchecked.sort_by_key(|wanted| &wanted.split);
        let topics = by_topic(
            &unchecked,
            |wanted| &wanted.split,
            |wanted| {
                OffsetForLeaderPartition::default()
                    .with_partition(wanted.split.partition as i32)
                    .with_current_leader_epoch(wanted.route.leader.epoch)
                    .with_leader_epoch(wanted.epoch.unwrap_or(-1))
            },
            |wanted, all| {
                OffsetForLeaderTopic::default().with_topic(wanted.route.topic.name.clone()).with_partitions(all)
            },
        );
        let request = OffsetForLeaderEpochRequest::default().with_replica_id((-1).into()).with_topics(topics);
        for topic in connection.call(&request).await?.topics {
            for end in topic.partitions {
                let split = split_of(&topic.topic, end.partition);
                check(end.error_code, None, "Describe", format_args!("look up an epoch of {split}"))?;
                match unchecked.iter().find(|wanted| wanted.split == split) {
                    Some(_) if end.end_offset < 0 => return Err(unknown_epoch(&split)),
                    Some(wanted) if end.end_offset < wanted.offset => {
                        return Err(refusals::truncated(&split, wanted.offset, end.end_offset));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn out_of_range(&self, Wanted { split, route, offset, .. }: &Wanted) -> Answer {
        let locate = async |at| self.cluster.locate(std::slice::from_ref(split), at).await.map(|mut all| all.remove(0));
        let (oldest, newest) = (locate(At::Oldest).await?, locate(At::Newest).await?);
        refusals::check_identity(split, &newest, route.topic.identity().as_deref())?;
        refusals::check_offset(split, *offset, oldest.offset..newest.offset)?;
        Err(unknown_epoch(split))
    }
}

/// The leader lags behind its successor; or, without topic ids, the topic was made anew.
fn unknown_epoch(split: &Split) -> Error {
    Error::transient(format!("the leader of {split} does not know the records that were read last"))
        .remedy("if the topic was created anew, choose where to go on with `grete checkpoint`")
}

fn answer(Wanted { split, offset, .. }: &Wanted, data: PartitionData) -> Answer {
    check(data.error_code, None, "Read", format_args!("read {split}"))?;
    if data.diverging_epoch.end_offset >= 0 {
        return Err(refusals::truncated(split, *offset, data.diverging_epoch.end_offset.min(*offset)));
    }
    let aborted = data.aborted_transactions.into_iter().flatten();
    let aborted = aborted.map(|transaction| (transaction.first_offset, transaction.producer_id.0)).collect();
    let mut fetched = Fetched::new(data.records.unwrap_or_default(), aborted).context(|| split)?;
    fetched.hides_more = data.high_watermark > data.last_stable_offset;
    Ok(Some((fetched, data.last_stable_offset)))
}
