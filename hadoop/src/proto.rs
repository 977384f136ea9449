//! The part of `yarn_protos.proto` and `yarn_service_protos.proto` that this crate uses.
//!
//! Field numbers are Hadoop's; names are shortened. A field marked `required` is always sent, even when it is zero,
//! because Java tells an absent field from a zero one. When absent from an answer, it reads as its default.

pub use hadoop_native::proto::common::TokenProto as Token;
use prost::Message;

#[derive(Clone, Copy, PartialEq, Message)]
pub struct ApplicationId {
    #[prost(int32, required, tag = "1")]
    pub id: i32,
    #[prost(int64, required, tag = "2")]
    pub cluster_timestamp: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct AttemptId {
    #[prost(message, required, tag = "1")]
    pub application: ApplicationId,
    #[prost(int32, required, tag = "2")]
    pub attempt: i32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct ContainerId {
    #[prost(message, required, tag = "2")]
    pub attempt: AttemptId,
    #[prost(int64, required, tag = "3")]
    pub id: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Resource {
    #[prost(int64, required, tag = "1")]
    pub memory: i64,
    #[prost(int32, required, tag = "2")]
    pub virtual_cores: i32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Priority {
    #[prost(int32, required, tag = "1")]
    pub priority: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeId {
    #[prost(string, required, tag = "1")]
    pub host: String,
    #[prost(int32, required, tag = "2")]
    pub port: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub struct Url {
    #[prost(string, required, tag = "1")]
    pub scheme: String,
    #[prost(string, optional, tag = "2")]
    pub host: Option<String>,
    #[prost(int32, required, tag = "3")]
    pub port: i32,
    #[prost(string, required, tag = "4")]
    pub file: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocalResource {
    #[prost(message, required, tag = "1")]
    pub url: Url,
    #[prost(int64, required, tag = "2")]
    pub size: i64,
    #[prost(int64, required, tag = "3")]
    pub timestamp: i64,
    #[prost(int32, required, tag = "4")]
    pub kind: i32,
    #[prost(int32, required, tag = "5")]
    pub visibility: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct NamedResource {
    #[prost(string, required, tag = "1")]
    pub key: String,
    #[prost(message, required, tag = "2")]
    pub value: LocalResource,
}

#[derive(Clone, PartialEq, Message)]
pub struct Variable {
    #[prost(string, required, tag = "1")]
    pub key: String,
    #[prost(string, required, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Acl {
    #[prost(int32, required, tag = "1")]
    pub access: i32,
    #[prost(string, required, tag = "2")]
    pub acl: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct LaunchContext {
    #[prost(message, repeated, tag = "1")]
    pub resources: Vec<NamedResource>,
    #[prost(bytes = "vec", required, tag = "2")]
    pub tokens: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub environment: Vec<Variable>,
    #[prost(string, repeated, tag = "5")]
    pub command: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    pub acls: Vec<Acl>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ResourceRequest {
    #[prost(message, required, tag = "1")]
    pub priority: Priority,
    #[prost(string, required, tag = "2")]
    pub location: String,
    #[prost(message, required, tag = "3")]
    pub capability: Resource,
    #[prost(int32, required, tag = "4")]
    pub count: i32,
    #[prost(bool, required, tag = "5")]
    pub relax_locality: bool,
    #[prost(string, optional, tag = "6")]
    pub label: Option<String>,
    #[prost(int64, required, tag = "8")]
    pub request_id: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubmissionContext {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub name: String,
    #[prost(string, optional, tag = "3")]
    pub queue: Option<String>,
    #[prost(message, required, tag = "5")]
    pub launch: LaunchContext,
    #[prost(int32, required, tag = "8")]
    pub max_attempts: i32,
    #[prost(string, required, tag = "10")]
    pub kind: String,
    #[prost(bool, required, tag = "11")]
    pub keep_containers: bool,
    #[prost(int64, required, tag = "13")]
    pub failures_validity_ms: i64,
    #[prost(message, repeated, tag = "17")]
    pub master: Vec<ResourceRequest>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ApplicationReport {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub user: String,
    #[prost(string, required, tag = "3")]
    pub queue: String,
    #[prost(string, required, tag = "4")]
    pub name: String,
    #[prost(string, required, tag = "5")]
    pub host: String,
    #[prost(int32, required, tag = "6")]
    pub rpc_port: i32,
    #[prost(int32, required, tag = "8")]
    pub state: i32,
    #[prost(string, required, tag = "9")]
    pub tracking_url: String,
    #[prost(string, required, tag = "10")]
    pub diagnostics: String,
    #[prost(int64, required, tag = "11")]
    pub start_time: i64,
    #[prost(int64, required, tag = "12")]
    pub finish_time: i64,
    #[prost(int32, required, tag = "13")]
    pub final_status: i32,
    #[prost(message, required, tag = "16")]
    pub attempt: AttemptId,
    #[prost(string, required, tag = "18")]
    pub kind: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Container {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
    #[prost(message, required, tag = "2")]
    pub node: NodeId,
    #[prost(string, required, tag = "3")]
    pub node_http_address: String,
    #[prost(message, optional, tag = "6")]
    pub token: Option<Token>,
    #[prost(int64, optional, tag = "8")]
    pub request_id: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ContainerStatus {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
    #[prost(string, required, tag = "3")]
    pub diagnostics: String,
    #[prost(int32, optional, tag = "4")]
    pub exit_status: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeReport {
    #[prost(message, required, tag = "1")]
    pub id: NodeId,
    #[prost(string, required, tag = "3")]
    pub rack: String,
    #[prost(int32, required, tag = "7")]
    pub state: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeToken {
    #[prost(message, required, tag = "1")]
    pub node: NodeId,
    #[prost(message, required, tag = "2")]
    pub token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub struct NewApplicationResponse {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(message, required, tag = "2")]
    pub maximum: Resource,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubmitRequest {
    #[prost(message, required, tag = "1")]
    pub context: SubmissionContext,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReportRequest {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReportResponse {
    #[prost(message, optional, tag = "1")]
    pub report: Option<ApplicationReport>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ApplicationsRequest {
    #[prost(string, repeated, tag = "1")]
    pub kinds: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ApplicationsResponse {
    #[prost(message, repeated, tag = "1")]
    pub reports: Vec<ApplicationReport>,
}

#[derive(Clone, PartialEq, Message)]
pub struct KillRequest {
    #[prost(message, required, tag = "1")]
    pub id: ApplicationId,
    #[prost(string, required, tag = "2")]
    pub diagnostics: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Completed {
    #[prost(bool, required, tag = "1")]
    pub completed: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodesRequest {
    #[prost(int32, repeated, packed = "false", tag = "1")]
    pub states: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodesResponse {
    #[prost(message, repeated, tag = "1")]
    pub reports: Vec<NodeReport>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegisterRequest {
    #[prost(string, required, tag = "1")]
    pub host: String,
    #[prost(int32, required, tag = "2")]
    pub rpc_port: i32,
    #[prost(string, required, tag = "3")]
    pub tracking_url: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegisterResponse {
    #[prost(message, required, tag = "1")]
    pub maximum: Resource,
    #[prost(message, repeated, tag = "4")]
    pub inherited: Vec<Container>,
    #[prost(message, repeated, tag = "6")]
    pub node_tokens: Vec<NodeToken>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FinishRequest {
    #[prost(string, required, tag = "1")]
    pub diagnostics: String,
    #[prost(int32, required, tag = "3")]
    pub final_status: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Blacklist {
    #[prost(string, repeated, tag = "1")]
    pub additions: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub removals: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AllocateRequest {
    #[prost(message, repeated, tag = "1")]
    pub asks: Vec<ResourceRequest>,
    #[prost(message, repeated, tag = "2")]
    pub releases: Vec<ContainerId>,
    #[prost(message, required, tag = "3")]
    pub blacklist: Blacklist,
    #[prost(int32, required, tag = "4")]
    pub response_id: i32,
    #[prost(float, required, tag = "5")]
    pub progress: f32,
}

#[derive(Clone, PartialEq, Message)]
pub struct PreemptedContainer {
    #[prost(message, required, tag = "1")]
    pub id: ContainerId,
}

#[derive(Clone, PartialEq, Message)]
pub struct StrictContract {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<PreemptedContainer>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Contract {
    #[prost(message, repeated, tag = "2")]
    pub containers: Vec<PreemptedContainer>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Preemption {
    #[prost(message, required, tag = "1")]
    pub strict: StrictContract,
    #[prost(message, required, tag = "2")]
    pub negotiable: Contract,
}

#[derive(Clone, PartialEq, Message)]
pub struct AllocateResponse {
    #[prost(int32, required, tag = "2")]
    pub response_id: i32,
    #[prost(message, repeated, tag = "3")]
    pub allocated: Vec<Container>,
    #[prost(message, repeated, tag = "4")]
    pub completed: Vec<ContainerStatus>,
    #[prost(message, repeated, tag = "6")]
    pub updated_nodes: Vec<NodeReport>,
    #[prost(message, required, tag = "8")]
    pub preempt: Preemption,
    #[prost(message, repeated, tag = "9")]
    pub node_tokens: Vec<NodeToken>,
    #[prost(message, optional, tag = "12")]
    pub master_token: Option<Token>,
    #[prost(message, repeated, tag = "17")]
    pub inherited: Vec<Container>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartRequest {
    #[prost(message, required, tag = "1")]
    pub launch: LaunchContext,
    #[prost(message, required, tag = "2")]
    pub token: Token,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartRequests {
    #[prost(message, repeated, tag = "1")]
    pub requests: Vec<StartRequest>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exception {
    #[prost(string, required, tag = "1")]
    pub message: String,
    #[prost(string, required, tag = "3")]
    pub class: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct FailedRequest {
    #[prost(message, required, tag = "2")]
    pub exception: Exception,
}

#[derive(Clone, PartialEq, Message)]
pub struct StartResponse {
    #[prost(message, repeated, tag = "3")]
    pub failed: Vec<FailedRequest>,
}
