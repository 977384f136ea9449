//! The versions of each request that we speak, and what a broker's error codes mean for the caller.

use std::fmt::Display;
use std::ops::RangeInclusive;

use grete_core::{Error, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};

pub trait Api: Encodable + HeaderVersion {
    type Response: Decodable + HeaderVersion;
    const KEY: ApiKey;
    /// From what both Kafka 2.4 and Redpanda offer, to the newest that is of use.
    const SPOKEN: RangeInclusive<i16>;
}

macro_rules! spoken {
    ($($key:ident: $request:ty => $response:ty, $versions:expr;)+) => {$(
        impl Api for $request {
            type Response = $response;
            const KEY: ApiKey = ApiKey::$key;
            const SPOKEN: RangeInclusive<i16> = $versions;
        }
    )+};
}

spoken! {
    AddPartitionsToTxn: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse, 1..=3;
    ApiVersions: ApiVersionsRequest => ApiVersionsResponse, 3..=3;
    CreateTopics: CreateTopicsRequest => CreateTopicsResponse, 5..=5;
    DeleteRecords: DeleteRecordsRequest => DeleteRecordsResponse, 1..=2;
    DeleteTopics: DeleteTopicsRequest => DeleteTopicsResponse, 4..=5;
    DescribeConfigs: DescribeConfigsRequest => DescribeConfigsResponse, 2..=4;
    DescribeProducers: DescribeProducersRequest => DescribeProducersResponse, 0..=0;
    DescribeTransactions: DescribeTransactionsRequest => DescribeTransactionsResponse, 0..=0;
    EndTxn: EndTxnRequest => EndTxnResponse, 1..=5;
    Fetch: FetchRequest => FetchResponse, 11..=13;
    FindCoordinator: FindCoordinatorRequest => FindCoordinatorResponse, 3..=3;
    IncrementalAlterConfigs: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse, 0..=1;
    InitProducerId: InitProducerIdRequest => InitProducerIdResponse, 2..=4;
    ListOffsets: ListOffsetsRequest => ListOffsetsResponse, 4..=7;
    ListTransactions: ListTransactionsRequest => ListTransactionsResponse, 0..=0;
    Metadata: MetadataRequest => MetadataResponse, 8..=12;
    OffsetCommit: OffsetCommitRequest => OffsetCommitResponse, 8..=8;
    OffsetForLeaderEpoch: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse, 3..=4;
    Produce: ProduceRequest => ProduceResponse, 7..=12;
    SaslAuthenticate: SaslAuthenticateRequest => SaslAuthenticateResponse, 1..=2;
    SaslHandshake: SaslHandshakeRequest => SaslHandshakeResponse, 1..=1;
    WriteTxnMarkers: WriteTxnMarkersRequest => WriteTxnMarkersResponse, 1..=1;
}

/// Any of the protocol's kinds of string.
pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// Turns an error code into an error: transient if the same request may succeed later, fenced if the producer must
/// start again, and otherwise permanent. `doing` completes "Kafka refused to ...", and `right` is the operation that
/// an ACL must allow for it.
pub fn check(code: i16, detail: Option<&str>, right: &str, doing: impl Display) -> Result<()> {
    use ResponseError::*;
    let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
    let detail = detail.filter(|detail| !detail.is_empty()).map(|detail| format!(" ({detail})")).unwrap_or_default();
    let message = format!("Kafka refused to {doing}: {error}{detail}");
    let remedy = match error {
        OutOfOrderSequenceNumber
        | DuplicateSequenceNumber
        | UnknownProducerId
        | InvalidProducerEpoch
        | ProducerFenced
        | InvalidProducerIdMapping
        | InvalidTxnState
        | TransactionAbortable
        | TransactionCoordinatorFenced => return Err(Error::fenced(message)),
        // Besides damage on the way, old brokers answer this to a null key on a compacted topic.
        CorruptMessage => "give every record of a compacted topic a key; otherwise check the network and the disks",
        ConcurrentTransactions | OperationNotAttempted | BrokerNotAvailable | RebootstrapRequired => {
            return Err(Error::transient(message));
        }
        NotEnoughReplicas | NotEnoughReplicasAfterAppend => {
            return Err(Error::transient(format!("{message}: fewer replicas are in sync than min.insync.replicas"))
                .remedy("start the brokers that are down, or lower the topic's min.insync.replicas"));
        }
        _ if error.is_retriable() => return Err(Error::transient(message)),
        // A broker that is shutting down gives this too, so a restart is worth its cost.
        UnknownServerError => return Err(Error::fenced(message).remedy("see the broker's log")),
        TopicAuthorizationFailed => &format!("ask the cluster's operator for an ACL that allows {right} on that topic"),
        GroupAuthorizationFailed => "ask the cluster's operator for an ACL that allows Read on that group",
        ClusterAuthorizationFailed => {
            &format!("ask the cluster's operator for an ACL that allows {right} on the cluster")
        }
        TransactionalIdAuthorizationFailed => {
            "ask for an ACL that allows Write on the job's transactional ids, or set processing.guarantee=at-least-once"
        }
        MessageTooLarge | RecordListTooLarge => "raise the topic's max.message.bytes, or write smaller records",
        InvalidRecord => "check what the job writes; on a compacted topic every record needs a key",
        InvalidTimestamp => "correct the record's time, or raise the topic's message.timestamp.*.max.ms",
        InvalidTransactionTimeout => "lower task.transaction.timeout.ms to the broker's transaction.max.timeout.ms",
        InvalidReplicationFactor => "set the system's default.stream.replication.factor to what the cluster allows",
        InvalidConfig | PolicyViolation => {
            "set what the cluster asks for, under streams.ID. or the system's default.stream.; or create the topic yourself"
        }
        _ => return Err(Error::permanent(message)),
    };
    Err(Error::permanent(message).remedy(remedy))
}
